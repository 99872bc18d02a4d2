"""Walking the packets of an AEDAT 4 file, and finding the way on after damage.

A packet's length is believed if another packet or the data table follows it.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from evtools.core.events import Events
from evtools.formats.aedat4.header import Header
from evtools.formats.aedat4.schema import MAX_PACKET_BYTES, PACKET_HEADER

# A packet's header, and the first four bytes of its payload.
_OPENING = struct.Struct(PACKET_HEADER.format + "I")
_OPENING_BYTES = _OPENING.size
_MAGICS = {"lz4": 0x184D2204, "zstd": 0xFD2FB528}
_MIN_AHEAD_BYTES, _MAX_AHEAD_BYTES = 2**15, 2**18
_SEARCH_BYTES = 2**16
# A longer payload is not read before its length is believed.
_TRUSTED_BYTES = 2**24
# A packet of events can end in this many zeros of its own.
_OWN_ZEROS = 12


@dataclass
class Run:
    """Successive packets of one stream. The one packet of a cut run lacks its end."""

    positions: list[int] = field(default_factory=list)
    payloads: list[memoryview] = field(default_factory=list)
    is_cut: bool = False


@dataclass
class Batch:
    """Runs by stream, and the damage that follows them."""

    runs: dict[int, Run] = field(default_factory=lambda: defaultdict(Run))
    damage: list[str] = field(default_factory=list)


class _Window:
    """The bytes from `first` on that were last read. A stream keeps all from `floor` on."""

    def __init__(self, file: BinaryIO, can_seek: bool) -> None:
        self._file, self._can_seek = file, can_seek
        self.data = memoryview(b"")
        self.first = self.floor = self._jumped_to = 0

    def read(self, position: int, n_bytes: int) -> memoryview:
        stop = self.first + len(self.data)
        if position < self.first or position + n_bytes > stop:
            if self._can_seek:
                # Reading ahead grows with each read in a row, so most of a frame is skipped.
                self._jumped_to = self._jumped_to if self.first <= position <= stop else position
                ahead = min(_MIN_AHEAD_BYTES + max(position - self._jumped_to, 0), _MAX_AHEAD_BYTES)
                self.first = self._file.seek(position)
                self.data = memoryview(self._file.read(n_bytes + ahead))
            elif more := self._file.read(position + n_bytes - stop + _MAX_AHEAD_BYTES):
                first = min(self.floor, stop)
                self.first, self.data = (
                    first,
                    memoryview(b"".join([self.data[first - self.first :], more])),
                )
        return self.data[position - self.first : position - self.first + n_bytes]


class Walk:
    """One pass over the packets."""

    def __init__(
        self, file: BinaryIO, can_seek: bool, header: Header, wanted: Collection[int]
    ) -> None:
        self._window = _Window(file, can_seek)
        self._read = self._window.read
        self._start, self._end = header.packets_start, header.packets_end
        self._kinds = {stream.id: stream.kind for stream in header.streams}
        self._wanted = wanted
        self._magic = _MAGICS.get(header.compression)
        # What a search for a packet looks for, and how far into the packet that is.
        names = [stream.identifier.encode()[:4].ljust(4) for stream in header.streams]
        signs = [self._magic.to_bytes(4, "little")] if self._magic else names
        self._signs = b"|".join(map(re.escape, signs))
        self._sign_offset = PACKET_HEADER.size + (0 if self._magic else 8)

    def batches(self, batch_bytes: int) -> Iterator[Batch]:
        position: int | None = self._start
        while position is not None and position != self._end:
            batch, position, is_clear = self._sound_packets(position, batch_bytes)
            yield batch
            if not is_clear:
                batch = Batch()
                position = self._past_doubt(batch, position)
                yield batch

    def _sound_packets(self, position: int, batch_bytes: int) -> tuple[Batch, int, bool]:
        """A batch, the position after it, and whether all is in order there."""
        batch, cost = Batch(), 0
        opening = self._opening(position)
        while opening:
            self._window.floor = position
            stream_id, length = opening
            start = position + PACKET_HEADER.size
            is_wanted = stream_id in self._wanted
            payload = self._read(start, length) if is_wanted and length < _TRUSTED_BYTES else None
            following = start + length
            opening = self._opening(following)
            if not opening and following != self._end:
                break
            if is_wanted:
                run = batch.runs[stream_id]
                run.positions.append(position)
                run.payloads.append(payload or self._read(start, length))
            position = following
            # What is passed over counts a little, since a payload keeps its whole window alive.
            cost += length + 64 if is_wanted else length // 16
            if cost >= batch_bytes or position == self._end:
                return batch, position, True
        return batch, position, False

    def _past_doubt(self, batch: Batch, position: int) -> int | None:
        """Take what can be had of a packet that no other follows, and find the next."""
        stop = following = position
        if opening := self._opening(position):
            stream_id, length = opening
            start = position + PACKET_HEADER.size
            following = start + length
            stop = self._find(start, following)
            if stream_id in self._wanted:
                payload = bytes(self._read(start, stop - start))
                if self._kinds[stream_id] is Events and payload.endswith(bytes(_OWN_ZEROS + 1)):
                    payload = payload.rstrip(b"\0")
                    stop = start + len(payload)
                batch.runs[stream_id] = Run(
                    [position], [memoryview(payload)], len(payload) < length
                )

        resumed, is_zeros = stop, True
        while True:
            self._window.floor = resumed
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
        elif resumed != following or self._end:
            batch.damage.append(f"is cut short after byte {resumed:,}")
        return None

    def _find(self, start: int, stop: int) -> int:
        """The first packet, data table or end of the file in a range, or else `stop`."""
        if self._end is not None and start <= self._end < stop:
            stop = self._end
        for first in range(start, stop, _SEARCH_BYTES):
            length = min(_SEARCH_BYTES, stop - first)
            data = self._read(first, length + self._sign_offset + 3)
            for sign in re.finditer(self._signs, data[self._sign_offset :]):
                if self._opening(first + sign.start()):
                    return first + sign.start()
            if len(data) < length:
                return first + len(data)
        return stop

    def _opening(self, position: int) -> tuple[int, int] | None:
        """The stream and the length of the packet at a position, if there is one."""
        data, offset = self._window.data, position - self._window.first
        if not 0 <= offset <= len(data) - _OPENING_BYTES:
            data, offset = self._read(position, _OPENING_BYTES), 0
            if len(data) < _OPENING_BYTES:
                return None
        stream_id, length, first = _OPENING.unpack_from(data, offset)
        # A payload that is not compressed opens with its own length.
        if first == (self._magic or length - 4) and stream_id in self._kinds:
            return (stream_id, length) if 4 < length <= MAX_PACKET_BYTES else None
        return None
