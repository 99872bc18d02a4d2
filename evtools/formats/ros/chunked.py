"""What ROS 1 bags and MCAP files share: records, grouped in chunks, and an index at the end.

The index only saves work. A file without one, as a killed recorder leaves, is read from its start.
Damage is raised as `struct.error`, and a cut as `EOFError`.
"""

import struct
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Generator, Iterator
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

from isal.isal_zlib import crc32

from evtools.core.errors import LimitError
from evtools.core.parallel import ordered_map
from evtools.formats.ros.compression import MAX_CHUNK_BYTES, check_length, decompress
from evtools.formats.ros.storage import MAX_TOPICS, Batch, Scan, Storage, Topic


class Chunk(NamedTuple):
    """A run of records. `n_bytes` is their length once decompressed, and None if they are cut."""

    position: int
    data: bytes
    n_bytes: int | None
    compression: str = ""
    crc: int = 0


class ChunkedStorage(Storage):
    first_record: int

    def __init__(self, path: Path) -> None:
        self._path = path
        self._n_bytes = path.stat().st_size
        self._channels: dict[int, Topic] = {}
        self._index: dict[int, frozenset[Topic]] = {}
        """The topics of each chunk, by its position."""
        self._index_fault = ""
        self.topics = None
        try:
            with path.open("rb") as file:
                self._read_index(file)
        except EOFError:
            self._index_fault = "is cut short before its end, as when a recorder is killed"
        except struct.error, KeyError:
            self._index_fault = "has a damaged index, and is read without it"
        if self._index_fault:
            self._channels, self._index, self.topics = {}, {}, None

    @abstractmethod
    def _read_index(self, file: BinaryIO) -> None:
        """Fill in `_channels`, `_index` and `topics`, as far as the file states them."""

    @abstractmethod
    def _read_record(self, file: BinaryIO) -> Chunk | None:
        """The next record, as a chunk if it may hold a message or define a channel."""

    @abstractmethod
    def _split(self, records: bytes, batch: Batch) -> None:
        """Add each message to its topic's list, and learn the channels that are defined."""

    def _define(self, channel: int, topic: Topic) -> None:
        self._channels.setdefault(channel, topic)
        if len(self._channels) > MAX_TOPICS:
            raise LimitError(f"has more topics than the limit of {MAX_TOPICS:,}")

    def _take(self, file: BinaryIO, n_bytes: int) -> bytes:
        """As many of the next bytes as there are."""
        return file.read(check_length(max(min(n_bytes, self._n_bytes - file.tell()), 0)))

    def _take_all(self, file: BinaryIO, n_bytes: int) -> bytes:
        if file.tell() + n_bytes > self._n_bytes:
            raise EOFError
        return file.read(check_length(n_bytes))

    def _skip(self, file: BinaryIO, n_bytes: int) -> None:
        if file.tell() + n_bytes > self._n_bytes:
            raise EOFError
        file.seek(n_bytes, 1)

    def batches(self, scan: Scan) -> Generator[Batch]:
        batch: Batch = defaultdict(list)
        n_held = 0
        for chunk, records in self._unpacked(scan):
            try:
                if isinstance(records, struct.error):
                    raise records
                n_held += len(records)
                self._split(records, batch)
            except (struct.error, KeyError) as error:
                if chunk.n_bytes is not None:
                    cause = "a record makes no sense" if isinstance(error, KeyError) else error
                    scan.damage(f"lost messages to damage after byte {chunk.position:,} ({cause})")
            if n_held >= scan.batch_bytes:
                scan.advance(chunk.position / self._n_bytes)
                yield {topic: batch[topic] for topic in batch if scan.wants(topic)}
                batch, n_held = defaultdict(list), 0
        yield {topic: batch[topic] for topic in batch if scan.wants(topic)}

    def _unpacked(self, scan: Scan) -> Iterator[tuple[Chunk, bytes | struct.error]]:
        with self._path.open("rb") as file:
            chunks = self._indexed(file, scan) if self._index else self._walked(file, scan)
            for compression, run in groupby(chunks, lambda chunk: chunk.compression):
                yield from ordered_map(_unpack, run, scan.threads if compression else 1)

    def _indexed(self, file: BinaryIO, scan: Scan) -> Iterator[Chunk]:
        for position, topics in sorted(self._index.items()):
            if not any(map(scan.wants, topics)):
                continue
            file.seek(min(position, self._n_bytes))
            try:
                chunk = self._read_record(file)
            except EOFError, struct.error, KeyError:
                chunk = None
            if chunk and chunk.n_bytes is not None:
                yield chunk
            else:
                scan.damage(f"has a damaged chunk at byte {position:,}, which is left out")

    def _walked(self, file: BinaryIO, scan: Scan) -> Iterator[Chunk]:
        fault = self._index_fault
        position = file.seek(self.first_record)
        try:
            while position < self._n_bytes:
                if chunk := self._read_record(file):
                    yield chunk
                    if chunk.n_bytes is None:
                        raise EOFError
                position = file.tell()
        except EOFError:
            fault = f"is cut short inside a record, after byte {self._n_bytes:,}"
        except struct.error, KeyError:
            fault = f"is damaged at byte {position:,}, and cannot be read past it"
        if fault:
            scan.damage(fault)


def _unpack(chunk: Chunk) -> tuple[Chunk, bytes | struct.error]:
    records = chunk.data
    is_whole = chunk.n_bytes is not None
    try:
        if chunk.compression:
            at_most = MAX_CHUNK_BYTES if chunk.n_bytes is None else chunk.n_bytes
            records = decompress(records, chunk.compression, at_most)
            if is_whole and len(records) != chunk.n_bytes:
                raise struct.error("a chunk does not have its stated length")
        if is_whole and chunk.crc and crc32(records) != chunk.crc:
            raise struct.error("a chunk fails its checksum")
    except struct.error as error:
        return chunk, error
    return chunk, records
