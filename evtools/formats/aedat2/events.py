"""Change events from big-endian records of an address and a time."""

from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.reader import Surveyed
from evtools.formats.aedat2.layout import Layout
from evtools.formats.clock import CLOCK_RANGE_US, Unwrapper
from evtools.formats.room import filled

# Small enough that the swapped words never leave the fastest cache.
_TILE_RECORDS = 1024


def decode(words: Array, layout: Layout, device: int, clock: Unwrapper) -> tuple[Surveyed, bool]:
    """The device's events, and whether the clock may wrap here, which makes their times wrong."""
    room = Events.empty(len(words) // 2)
    settings = layout.kind_mask, layout.event_kinds[device], *layout.fields, *layout.size
    n_found, in_order, x_max, y_max, span_us = _scan(
        words, *settings, clock.stored_us, clock.wrapped_us, room.t, room.x, room.y, room.p
    )
    found = Surveyed(filled(room, n_found), in_order, (x_max + 1, y_max + 1))
    return found, span_us >= CLOCK_RANGE_US // 2


@njit(cache=True, nogil=True)
def _swapped(word: Any) -> Any:
    return np.uint32(word << 24 | (word & 0xFF00) << 8 | word >> 8 & 0xFF00 | word >> 24)


@njit(cache=True, nogil=True)
def _mirror(addresses: Array, shift: int, mask: int, side: int, column: Array) -> int:
    """Fill a column with a field that counts from the far side, and return its top value."""
    # A product and a fixed shift stay in 32 bits, so the compiler picks wide vectors.
    factor, top = np.uint32(1 << 22 - shift), np.uint16(0)
    for index in range(len(addresses)):
        # A field past the sensor's edge wraps to a coordinate that is far outside it.
        column[index] = side - 1 - (np.uint32(addresses[index] * factor) >> 22 & mask)
    for index in range(len(addresses)):
        top = max(top, column[index])
    return int(top)


@njit(cache=True, nogil=True)
def _scan(
    words: Array,
    kind_mask: int,
    kind: int,
    x_shift: int,
    x_mask: int,
    y_shift: int,
    y_mask: int,
    polarity_bit: int,
    on_value: int,
    width: int,
    height: int,
    previous_us: int,
    wrapped_us: int,
    t: Array,
    x: Array,
    y: Array,
    p: Array,
) -> tuple[int, bool, int, int, int]:
    """Fill the columns; return their length and order, the top x and y, and the times' span."""
    addresses, times = np.empty(_TILE_RECORDS, np.uint32), np.empty(_TILE_RECORDS, np.uint32)
    earliest = latest = np.uint32(previous_us)
    n_found, in_order, x_max, y_max = 0, True, 0, 0
    for start in range(0, len(words), 2 * _TILE_RECORDS):
        tile = words[start : start + 2 * _TILE_RECORDS]
        n_picked, strays = len(tile) // 2, np.uint32(0)
        for index in range(n_picked):
            address, stored = _swapped(tile[2 * index]), _swapped(tile[2 * index + 1])
            addresses[index], times[index] = address, stored
            earliest, latest = min(earliest, stored), max(latest, stored)
            strays = np.uint32(strays | address ^ kind)
        if strays & kind_mask:
            slot = np.uint64(0)
            for index in range(n_picked):
                # Every record is written, and only an event's slot is kept.
                address = addresses[index]
                addresses[slot], times[slot] = address, times[index]
                slot += np.uint64(address & kind_mask == kind)
            n_picked = int(np.int64(slot))
        if not n_picked:
            continue
        tile_t, tile_p, picked = t[n_found:], p[n_found:], addresses[:n_picked]
        for index in range(n_picked):
            tile_t[index] = wrapped_us + times[index]
        n_falls = np.uint32(n_found > 0 and tile_t[0] < t[n_found - 1])
        for index in range(n_picked - 1):
            n_falls = np.uint32(n_falls + (times[index + 1] < times[index]))
        for index in range(n_picked):
            is_on = np.uint32(picked[index] & polarity_bit) == np.uint32(on_value)
            tile_p[index] = 1 if is_on else -1
        x_max = max(x_max, _mirror(picked, x_shift, x_mask, width, x[n_found:]))
        y_max = max(y_max, _mirror(picked, y_shift, y_mask, height, y[n_found:]))
        n_found, in_order = n_found + n_picked, in_order and not n_falls
    return n_found, in_order, x_max, y_max, int(latest - earliest)
