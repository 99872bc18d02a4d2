"""MCAP files. A record is an opcode, a 64-bit length and its content."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from isal.isal_zlib import crc32

from evtools.formats.ros.chunked import Chunk, ChunkedStorage
from evtools.formats.ros.storage import Batch, Topic

MAGIC = b"\x89MCAP0\r\n"

_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = range(2, 7)
_CHUNK_INDEX, _STATISTICS, _FIRST_PRIVATE = 0x08, 0x0B, 0x80
_RECORD = struct.Struct("<BQ")
_ID = struct.Struct("<H")
# After the opcode and length: where the summary starts, and the checksum of all from there on.
_ENDING = struct.Struct("<9xQ8xI8s")
# Two times, the length and checksum of the records, and the length of the compression's name.
_CHUNK_HEADER = struct.Struct("<16xQII")
# The channel, a sequence number and two times.
_MESSAGE_HEADER_BYTES = 22


class McapStorage(ChunkedStorage):
    first_record = len(MAGIC)

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, bytes] = {0: b"no type"}
        super().__init__(path)

    def _read_index(self, file: BinaryIO) -> None:
        file.seek(max(self._n_bytes - _ENDING.size, 0))
        start, crc, magic = _ENDING.unpack(self._take_all(file, _ENDING.size))
        if magic != MAGIC:
            raise EOFError
        if not start:
            return
        file.seek(min(start, self._n_bytes))
        summary = self._take(file, self._n_bytes)
        if crc and crc32(memoryview(summary)[:-12]) != crc:
            raise struct.error("the summary fails its checksum")
        chunks: dict[int, frozenset[int]] = {}
        counts: dict[int, int] = {}
        n_chunks = None
        for opcode, content in _records(memoryview(summary)[: -len(MAGIC)]):
            if opcode == _CHUNK_INDEX:
                offsets = struct.iter_unpack("<HQ", _sized(content, 32))
                chunks[struct.unpack_from("<Q", content, 16)[0]] = frozenset(dict(offsets))
            elif opcode == _STATISTICS:
                (n_chunks,) = struct.unpack_from("<I", content, 22)
                counts = dict(struct.iter_unpack("<HQ", _sized(content, 42)))
            elif opcode in (_SCHEMA, _CHANNEL):
                try:
                    self._learn(opcode, content)
                except KeyError:
                    return
        # Each part of a summary is optional, and one that lacks a part is of no use.
        in_use = {channel for channel, count in counts.items() if count}.union(*chunks.values())
        if not in_use or not in_use <= self._channels.keys():
            return
        self.topics = frozenset(self._channels[channel] for channel in in_use)
        if n_chunks in (None, len(chunks)):
            for position, channels in chunks.items():
                topics = frozenset(self._channels[channel] for channel in channels)
                self._index[position] = topics or self.topics

    def _read_record(self, file: BinaryIO) -> Chunk | None:
        position = file.tell()
        opening = self._take_all(file, _RECORD.size)
        opcode, n_bytes = _RECORD.unpack(opening)
        if opcode in (_SCHEMA, _CHANNEL, _MESSAGE):
            return Chunk(position, opening + self._take_all(file, n_bytes), n_bytes)
        if not opcode:
            raise KeyError(opcode)
        if opcode != _CHUNK:
            self._skip(file, n_bytes + len(MAGIC) * (opcode == _FOOTER))
            return None
        size, crc, n_letters = _CHUNK_HEADER.unpack(self._take_all(file, _CHUNK_HEADER.size))
        compression = self._take_all(file, n_letters).decode(errors="replace")
        (n_stored,) = struct.unpack("<Q", self._take_all(file, 8))
        n_spare = position + _RECORD.size + n_bytes - file.tell() - n_stored
        if n_spare < 0 or (not compression and n_stored != size):
            raise struct.error("a chunk's lengths disagree")
        data = self._take(file, n_stored)
        self._skip(file, n_spare)
        return Chunk(position, data, size if len(data) == n_stored else None, compression, crc)

    def _split(self, records: bytes, batch: Batch) -> None:
        for opcode, content in _records(memoryview(records)):
            if opcode == _MESSAGE:
                topic = self._channels[_ID.unpack_from(content)[0]]
                batch[topic].append(content[_MESSAGE_HEADER_BYTES:])
            elif opcode in (_SCHEMA, _CHANNEL):
                self._learn(opcode, content)
            elif opcode < _FIRST_PRIVATE:
                raise KeyError(opcode)

    def _learn(self, opcode: int, content: memoryview) -> None:
        number, schema = struct.unpack_from("<HH", content)
        if opcode == _SCHEMA:
            self._schemas[number] = _sized(content, 2)
        else:
            name = _sized(content, 4)
            serialization = _sized(content, 8 + len(name))
            self._define(number, Topic.of(name, self._schemas[schema], serialization))


def _records(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    stop, end = 0, len(data)
    while stop < end:
        opcode, n_bytes = _RECORD.unpack_from(data, stop)
        start = stop + _RECORD.size
        stop = start + n_bytes
        if stop > end:
            raise struct.error("a record runs past its chunk")
        yield opcode, data[start:stop]


def _sized(content: memoryview, position: int) -> bytes:
    """A string or a map, which opens with its length."""
    (n_bytes,) = struct.unpack_from("<I", content, position)
    return struct.unpack_from(f"{n_bytes}s", content, position + 4)[0]
