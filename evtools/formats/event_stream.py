"""Event Stream 2: a lead byte with a step in time, then x and y. Some lead bytes stand alone."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.reader import Device, Hints, Reader, Request, Surveyed
from evtools.core.source import Source
from evtools.formats.blocks import byte_blocks
from evtools.formats.room import filled

_HEADER = struct.Struct("<12xB2xBHH")
_TYPE_AT = 15
_DVS, _ATIS = 1, 2
_OTHER_TYPES = {
    0: "a generic Event Stream, whose events are bytes with no pixel",
    3: "an Event Stream for a display, whose events are commands",
    4: "a colour Event Stream, whose events are RGB values",
}
_EVENT_BYTES = 5
# Five zeros are a valid event, but no camera repeats one for this long.
_MIN_HOLE_BYTES = 512


class EventStreamReader(Reader):
    format = "es"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        head = source.head(_HEADER.size)
        version, code, width, height = _HEADER.unpack(head.ljust(_HEADER.size, b"\0"))
        if version != 2:
            raise InputError(f"is an Event Stream of version {version}, and evtools reads only 2")
        if len(head) > _TYPE_AT and code not in (_DVS, _ATIS):
            what = _OTHER_TYPES.get(code, f"an Event Stream of the unknown type {code}")
            raise InputError(f"holds no change events: it is {what}. Use a DVS or ATIS stream")
        if len(head) < _HEADER.size:
            raise InputError("is cut short inside its header, before any event")
        self._is_atis = code == _ATIS
        # Rows count from the bottom, so a height that is missing must come from the user.
        self._height = hints.size[1] if hints.size and not height else height
        self.devices = [Device((width, height), (), {"type": "ATIS" if self._is_atis else "DVS"})]

    def may_hold(self, kind: type) -> bool:
        return kind is Events

    def unread(self) -> list[str]:
        return ["ATIS exposure measurements"] * self._is_atis

    def packets(self, request: Request) -> Iterator[Surveyed]:
        if Events not in request.kinds:
            return
        rest, offset, t_us = np.empty(0, np.uint8), _HEADER.size, 0
        blocks = byte_blocks(self.source, request, offset)
        for block in blocks:
            data = np.concatenate([rest, block]) if len(rest) else block
            events, n_read, t_us = self._decode(data, t_us, stop_at_zeros=True)
            yield events
            rest, offset = data[n_read:], offset + n_read
            if len(rest) < _MIN_HOLE_BYTES:
                continue
            if rest.any() or any(later.any() for later in blocks):
                raise InputError(
                    f"has a run of zero bytes at byte {offset:,}, and every later time depends on "
                    f"what was there. A copy of the first {offset:,} bytes reads up to there"
                )
            request.damage(f"ends in zero bytes, as after a crash, from byte {offset:,} on")
            return
        n_read = 0
        if len(rest) >= _EVENT_BYTES:
            events, n_read, _ = self._decode(rest, t_us, stop_at_zeros=False)
            yield events
        if n_read < len(rest) and not self.source.ended_early:
            request.damage(f"is cut short inside an event, after byte {offset + n_read:,}")

    def _decode(self, data: Array, t_us: int, stop_at_zeros: bool) -> tuple[Surveyed, int, int]:
        room = Events.empty(len(data) // _EVENT_BYTES + 1)
        n_found, n_read, t_us = _scan(
            data, self._is_atis, self._height, t_us, stop_at_zeros, *room.columns().values()
        )
        events = filled(room, n_found)
        return Surveyed(events, True, events.extent()), n_read, t_us


@njit(cache=True, nogil=True)
def _scan(
    data: Array,
    is_atis: bool,
    height: int,
    t_us: int,
    stop_at_zeros: bool,
    t: Array,
    x: Array,
    y: Array,
    p: Array,
) -> tuple[int, int, int]:
    """Fill the columns; return their length, the bytes read and the time reached."""
    # Below the step come the polarity and, in ATIS, a flag for exposure measurements.
    n_flags, exposure_flag = (2, 1) if is_atis else (1, 0)
    flags, full_step = (1 << n_flags) - 1, 0xFF >> n_flags
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    at, n_found, end = np.uint64(0), np.uint64(0), np.uint64(len(data))
    while at < end:
        lead: Any = np.int64(data[at])
        step = lead >> n_flags
        if step == full_step:
            # The flags of a lone byte count full steps. With none, it is a reset marker.
            t_us += full_step * (lead & flags)
            at += one
            continue
        if at + four >= end:
            break
        column = np.int64(data[at + one]) | np.int64(data[at + two]) << 8
        row = np.int64(data[at + three]) | np.int64(data[at + four]) << 8
        if (lead | column | row) == 0 and stop_at_zeros and _opens_hole(data, np.int64(at)):
            break
        t_us += step
        # Every record is written, and only a change event's slot is kept.
        t[n_found], x[n_found], y[n_found] = t_us, column, height - 1 - row
        p[n_found] = (lead << 2 >> n_flags & 2) - 1
        n_found += np.uint64(lead & exposure_flag == 0)
        at += np.uint64(_EVENT_BYTES)
    return int(n_found), int(at), t_us


@njit(cache=True, nogil=True)
def _opens_hole(data: Array, start: int) -> bool:
    """Whether the zeros from here on are a hole, or may become one in the next block."""
    return not data[start : start + _MIN_HOLE_BYTES].any()
