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
_HEADER_BYTES = PACKET_HEADER.size
_MAGICS = {"lz4": 0x184D2204, "zstd": 0xFD2FB528}
_MIN_AHEAD_BYTES, _MAX_AHEAD_BYTES = 24_000, 2**18
_SEARCH_BYTES = 2**16
# A longer payload is not read before its length is believed.
_TRUSTED_BYTES = 2**24
# A packet of events often ends in a few zeros of its own, and a crash leaves many.
_OWN_ZEROS, _MIN_CRASH_ZEROS = 12, 64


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
        self._sign_offset = _HEADER_BYTES + (0 if self._magic else 8)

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
        window, wanted = self._window, self._wanted
        taken: list[tuple[int, int, memoryview]] = []
        # What is passed over counts a little, since a payload keeps its whole window alive.
        cost, far = 0, position + 16 * batch_bytes
        last = following = window.floor = position
        for stream_id, last, following in self._chain(position):
            if cost >= batch_bytes or last >= far:
                return _batch(taken), last, True
            window.floor = last
            if stream_id in wanted:
                length = following - last - _HEADER_BYTES
                if length > _TRUSTED_BYTES and not self._may_end_at(following):
                    return _batch(taken), last, False
                taken.append((stream_id, last, window.read(last + _HEADER_BYTES, length)))
                cost += length + 64
        if following == self._end:
            return _batch(taken), following, True
        return _batch([each for each in taken if each[1] != last]), last, False

    def _past_doubt(self, batch: Batch, position: int) -> int | None:
        """Take what can be had of a packet that no other follows, and find the next."""
        stop = following = position
        if packet := next(self._chain(position), None):
            stream_id, _, following = packet
            start = position + _HEADER_BYTES
            stop = self._find(start, following)
            if stream_id in self._wanted:
                payload = self._read(start, stop - start)
                if self._kinds[stream_id] is Events:
                    payload = self._before_crash_zeros(payload, stop)
                stop = start + len(payload)
                batch.runs[stream_id] = Run([position], [payload], is_cut=stop < following)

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
        if resumed - stop >= _OPENING.size:
            batch.damage.append(f"ends in {what}, as after a crash, from byte {stop:,} on")
        elif resumed != following or self._end:
            batch.damage.append(f"is cut short after byte {resumed:,}")
        return None

    def _before_crash_zeros(self, payload: memoryview, stop: int) -> memoryview:
        n_kept = len(bytes(payload).rstrip(b"\0"))
        is_crash = len(payload) - n_kept > _OWN_ZEROS
        around = self._read(stop - len(payload) + n_kept, _MIN_CRASH_ZEROS)
        return payload[:n_kept] if is_crash and around == bytes(_MIN_CRASH_ZEROS) else payload

    def _find(self, start: int, stop: int) -> int:
        """The first packet, data table or end of the file in a range, or else `stop`."""
        if self._end is not None and start <= self._end < stop:
            stop = self._end
        for first in range(start, stop, _SEARCH_BYTES):
            length = min(_SEARCH_BYTES, stop - first)
            data = self._read(first, length + self._sign_offset + 3)
            for sign in re.finditer(self._signs, data[self._sign_offset :]):
                if self._may_end_at(first + sign.start()):
                    return first + sign.start()
            if len(data) < length:
                return first + len(data)
        return stop

    def _may_end_at(self, position: int) -> bool:
        return position == self._end or any(self._chain(position))

    def _chain(self, position: int) -> Iterator[tuple[int, int, int]]:
        """The stream, position and end of each packet in a row, for as long as they make sense."""
        magic, known, end, unpack = self._magic, self._kinds, self._end, _OPENING.unpack_from
        data, first, last = memoryview(b""), 0, -1
        while position != end:
            if position > last:
                if len(self._read(position, _OPENING.size)) < _OPENING.size:
                    return
                data, first = self._window.data, self._window.first
                last = first + len(data) - _OPENING.size
            stream_id, length, opening = unpack(data, position - first)
            # A payload that is not compressed opens with its own length.
            if opening != (magic or length - 4) or stream_id not in known:
                return
            if not 4 < length <= MAX_PACKET_BYTES:
                return
            following = position + _HEADER_BYTES + length
            yield stream_id, position, following
            position = following


def _batch(packets: list[tuple[int, int, memoryview]]) -> Batch:
    batch = Batch()
    for stream_id, position, payload in packets:
        run = batch.runs[stream_id]
        run.positions.append(position)
        run.payloads.append(payload)
    return batch
