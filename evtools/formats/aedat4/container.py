"""Walking the packets of an AEDAT 4 file, and finding the way on after damage.

A packet's length is believed if another packet or the data table follows it.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.formats.aedat4.header import Header
from evtools.formats.aedat4.schema import MAX_PACKET_BYTES, PACKET_HEADER

SLACK_BYTES = 64
"""A run's data goes on for this long after its last payload, for a kernel's wide reads."""

_HEADER_BYTES = PACKET_HEADER.size
# A packet is told by its header and the first four bytes of its payload.
_OPENING_BYTES = _HEADER_BYTES + 4
_MAGICS = {"lz4": 0x184D2204, "zstd": 0xFD2FB528}
# Reading this much costs about as much as a seek.
_STEP_BYTES = 20_000
_SEARCH_BYTES = 2**16
_BATCH_PACKETS = 2**12
_NO_END = 2**62
# A packet of events often ends in a few zeros of its own, and a crash leaves many.
_OWN_ZEROS, _MIN_CRASH_ZEROS = 12, 64


class Run(NamedTuple):
    """Successive packets of one stream, by their positions in the file and payloads in `data`."""

    stream_id: int
    data: Array
    positions: Array
    starts: Array
    stops: Array
    is_cut: bool = False

    def payloads(self) -> list[memoryview]:
        data, spans = self.data.data, zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return [data[start:stop] for start, stop in spans]

    def after(self, n_packets: int) -> Run:
        rest = slice(n_packets, None)
        return self._replace(
            positions=self.positions[rest], starts=self.starts[rest], stops=self.stops[rest]
        )


class Batch(NamedTuple):
    """`damage` follows the runs."""

    runs: list[Run]
    damage: list[str]


def follow_packets(
    words: Array,
    offset: int,
    stop: int,
    shift: int,
    magic: int,
    known_ids: Any,
    found: Array,
    n_found: int,
) -> tuple[int, int]:
    """Add the packets in a row that open before `stop`; return their total and the next offset.

    `words` has the uint32 at every byte, and `shift` leads from there to the file. A packet is a
    column of `found`: its stream, its position, and its payload's start and stop. This runs
    compiled for a long file, and as it is for a short one.
    """
    while offset < stop and n_found < found.shape[1]:
        stream_id, length = int(words[offset]), int(words[offset + 4])
        # A payload that is not compressed opens with its own length.
        opens_well = int(words[offset + 8]) == (magic if magic else length - 4)
        if not (opens_well and 4 < length <= MAX_PACKET_BYTES and stream_id in known_ids):
            break
        found[0, n_found], found[1, n_found] = stream_id, offset + shift
        found[2, n_found] = offset = offset + _HEADER_BYTES
        found[3, n_found] = offset = offset + length
        n_found += 1
    return n_found, offset


class _Rewindable:
    """Lets a stream seek back as far as the position last given to `forget`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._held = bytearray()
        self._first = self._position = 0

    def forget(self, position: int) -> None:
        n_bytes = min(position - self._first, len(self._held))
        del self._held[:n_bytes]
        self._first += n_bytes

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, n_bytes: int) -> bytearray:
        start = self._position - self._first
        while len(self._held) < start + n_bytes and (more := self._file.read(_SEARCH_BYTES)):
            self._held += more
        return self._held[start : start + n_bytes]

    def readinto(self, target: memoryview) -> int:
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)


class Walk:
    """One pass over the packets. `is_long` tells at a position whether kernels pay."""

    def __init__(
        self,
        file: BinaryIO,
        can_seek: bool,
        header: Header,
        wanted: Collection[int],
        is_long: Callable[[int], bool],
    ) -> None:
        self._file: Any = file if can_seek else _Rewindable(file)
        self._forget = getattr(self._file, "forget", lambda position: None)
        self._start, self._end = header.packets_start, min(header.packets_end or _NO_END, _NO_END)
        self._kinds = {stream.id: stream.kind for stream in header.streams}
        self._wanted = wanted
        self._is_long = is_long
        self._magic = _MAGICS.get(header.compression, 0)
        # What a search for a packet looks for, and how far into the packet that is.
        names = [stream.identifier.encode()[:4].ljust(4) for stream in header.streams]
        signs = [self._magic.to_bytes(4, "little")] if self._magic else names
        self._signs = b"|".join(map(re.escape, signs))
        self._sign_offset = _HEADER_BYTES + (0 if self._magic else 8)

    def batches(self, batch_bytes: int) -> Iterator[Batch]:
        position: int | None = self._start
        while position is not None and position != self._end:
            self._forget(position)
            runs, following = self._sound_packets(position, batch_bytes)
            batch = Batch(runs, [])
            position = following if following > position else self._past_doubt(batch, position)
            yield batch

    def _sound_packets(self, position: int, batch_bytes: int) -> tuple[list[Run], int]:
        """Some of the packets from a position on whose lengths are believed, and their end."""
        first = self._packet_at(position)
        if first is None or not self._may_end_at(first[1]):
            return [], position
        # A packet that runs on past the stated end shows that the header is wrong.
        self._end = self._end if first[1] <= self._end else _NO_END
        room = max(batch_bytes, first[1] - position if first[0] in self._wanted else 0)
        data = np.empty(room + 2 * _OPENING_BYTES + SLACK_BYTES, np.uint8)
        found, is_last_read = self._fill(data[:-SLACK_BYTES], position)
        if not len(found.T):
            return [], position
        _, last, start, stop = found[:, -1].tolist()
        # The last packet waits for the next batch, which sees what follows it.
        is_end = last + _HEADER_BYTES + stop - start == self._end
        if not (is_end and is_last_read and self._may_end_at(self._end)):
            found, is_end = found[:, :-1], False
        runs = [Run(n, data, *found[1:].compress(found[0] == n, axis=1)) for n in self._wanted]
        return [run for run in runs if len(run.positions)], self._end if is_end else last

    def _fill(self, data: Array, position: int) -> tuple[Array, bool]:
        """Read the file as it comes, less the long packets that are not wanted, and list it."""
        follow: Any = follow_packets
        known_ids: Any = self._kinds
        if self._is_long(position):
            from evtools.formats.aedat4.kernels import follow_packets as follow

            known_ids = np.array([n for n in known_ids if 0 <= n < 2**32], np.int64)
        view, words, found = data.data, _words(data), np.empty((4, _BATCH_PACKETS), np.int64)
        n_found = offset = filled = 0
        shift, ahead, last_offset = position, _STEP_BYTES, len(data) - _OPENING_BYTES
        while offset <= last_offset:
            self._file.seek(filled + shift)
            filled += self._file.readinto(view[filled : offset + ahead])
            stop, n_before = min(filled - _OPENING_BYTES + 1, self._end - shift), n_found
            n_found, offset = follow(
                words, offset, stop, shift, self._magic, known_ids, found, n_found
            )
            if n_found == n_before:
                break
            stream_id, position, start, _ = found[:, n_found - 1].tolist()
            self._forget(position)
            ahead = min(2 * ahead, len(data) + _STEP_BYTES)
            if stream_id not in self._wanted and offset > min(filled + _STEP_BYTES, last_offset):
                shift += offset - start
                offset, filled, ahead = start, start, _STEP_BYTES
        return found[:, :n_found], offset <= filled

    def _past_doubt(self, batch: Batch, position: int) -> int | None:
        """Take what can be had of a packet that no other follows, and find the next."""
        stop = following = position
        if packet := self._packet_at(position):
            stream_id, following = packet
            start = position + _HEADER_BYTES
            stop = self._find(start, following)
            if stream_id in self._wanted:
                payload = self._read(start, stop - start)
                if self._kinds[stream_id] is Events:
                    stop = self._before_crash_zeros(payload, start)
                data = np.frombuffer(bytearray(payload) + bytes(SLACK_BYTES), np.uint8)
                columns = np.array([[position], [0], [stop - start]])
                batch.runs.append(Run(stream_id, data, *columns)._replace(is_cut=stop < following))

        resumed, is_zeros = stop, True
        while True:
            self._forget(resumed)
            gap = self._read(resumed, self._find(resumed, resumed + _SEARCH_BYTES) - resumed)
            resumed, is_zeros = resumed + len(gap), is_zeros and gap == bytes(len(gap))
            if len(gap) < _SEARCH_BYTES:
                break
        what = f"{resumed - stop:,} {'zero' if is_zeros else 'damaged'} bytes"
        if self._read(resumed, 1) or resumed == self._end:
            batch.damage.append(
                f"has {what} at byte {stop:,}, which are left out"
                if resumed > stop
                else f"has a packet at byte {position:,} that is shorter than it states"
            )
            return resumed
        if resumed - stop >= _OPENING_BYTES:
            batch.damage.append(f"ends in {what}, as after a crash, from byte {stop:,} on")
        elif resumed != following or self._end != _NO_END:
            batch.damage.append(f"is cut short after byte {resumed:,}")
        return None

    def _before_crash_zeros(self, payload: bytes, start: int) -> int:
        """Where a payload ends, or else where the zeros start that have taken its end."""
        n_kept = len(payload.rstrip(b"\0"))
        is_crash = self._read(start + n_kept, _MIN_CRASH_ZEROS) == bytes(_MIN_CRASH_ZEROS)
        return start + (n_kept if is_crash and len(payload) - n_kept > _OWN_ZEROS else len(payload))

    def _find(self, start: int, stop: int) -> int:
        """The first packet, data table or end of the file in a range, or else `stop`."""
        if start <= self._end < stop:
            stop = self._end
        for first in range(start, stop, _SEARCH_BYTES):
            length = min(_SEARCH_BYTES, stop - first)
            data = self._read(first, length + self._sign_offset + 3)
            for sign in re.finditer(self._signs, data[self._sign_offset :]):
                if self._packet_at(first + sign.start()):
                    return first + sign.start()
            if len(data) < length:
                return first + len(data)
        return stop

    def _may_end_at(self, position: int) -> bool:
        is_table = position == self._end
        return bool(self._read(position - 1, 1) if is_table else self._packet_at(position))

    def _packet_at(self, position: int) -> tuple[int, int] | None:
        """The stream and the end of the packet at a position, if there is one."""
        opening, found = self._read(position, _OPENING_BYTES), np.empty((4, 1), np.int64)
        if len(opening) < _OPENING_BYTES:
            return None
        n_found, end = follow_packets(_words(opening), 0, 1, 0, self._magic, self._kinds, found, 0)
        return (int(found[0, 0]), position + end) if n_found else None

    def _read(self, position: int, n_bytes: int) -> bytes:
        self._file.seek(position)
        return self._file.read(n_bytes)


def _words(data: Array | bytes) -> Array:
    return np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
