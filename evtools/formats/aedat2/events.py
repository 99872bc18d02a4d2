"""Change events from big-endian records of an address and a time."""

from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.reader import Surveyed
from evtools.formats.aedat2.layout import Layout


def survey(records: Array, layout: Layout, device: int) -> tuple[int, int]:
    """The number of the device's events, and how far apart the records' times lie."""
    return _survey(records.view("<u4"), layout.kind_mask, layout.event_kinds[device])


def decode(records: Array, n_events: int, layout: Layout, device: int, wrapped_us: int) -> Surveyed:
    """The device's events, `n_events` as surveyed, with `wrapped_us` added to their times."""
    if n_events < len(records):
        # Compared as stored, which spares each record its swap.
        kinds = np.array([layout.kind_mask, layout.event_kinds[device]], ">u4").view("<u4")
        records = _pick(records.view("<u8"), n_events, *kinds)
    events = Events.empty(n_events)
    in_order, x_max, y_max = _split(
        records.view("<u4"), *layout.fields, *layout.size, wrapped_us, *events.columns().values()
    )
    return Surveyed(events, in_order, (x_max + 1, y_max + 1))


@njit(cache=True, nogil=True)
def _swapped(word: Any) -> Any:
    return np.uint32(word << 24 | (word & 0xFF00) << 8 | word >> 8 & 0xFF00 | word >> 24)


@njit(cache=True, nogil=True)
def _survey(words: Array, kind_mask: int, kind: int) -> tuple[int, int]:
    mask, wanted = _swapped(kind_mask), _swapped(kind)
    n_events, earliest, latest = np.uint32(0), np.uint32(0xFFFFFFFF), np.uint32(0)
    for index in range(len(words) // 2):
        n_events = np.uint32(n_events + (np.uint32(words[2 * index] & mask) == wanted))
        stored = _swapped(words[2 * index + 1])
        earliest, latest = min(earliest, stored), max(latest, stored)
    return int(n_events), int(latest - earliest)


@njit(cache=True, nogil=True)
def _pick(records: Array, n_events: int, kind_mask: int, kind: int) -> Array:
    picked = np.empty(n_events + 1, np.uint64)
    n_picked = np.uint64(0)
    for index in range(len(records)):
        # Every record is written, and only an event's slot is kept.
        picked[n_picked] = records[index]
        n_picked += np.uint64(records[index] & kind_mask == kind)
    return picked[:n_events]


@njit(cache=True, nogil=True)
def _split(
    words: Array,
    x_shift: int,
    x_mask: int,
    y_shift: int,
    y_mask: int,
    polarity_bit: int,
    on_value: int,
    width: int,
    height: int,
    wrapped_us: int,
    t: Array,
    x: Array,
    y: Array,
    p: Array,
) -> tuple[bool, int, int]:
    """Fill the columns; return whether they are in order, and the top x and y."""
    steps, x_max, y_max = 0, np.uint16(0), np.uint16(0)
    for index in range(len(t)):
        t[index] = wrapped_us + _swapped(words[2 * index + 1])
    for index in range(len(t) - 1):
        steps |= t[index + 1] - t[index]
    for index in range(len(t)):
        address = _swapped(words[2 * index])
        # A field past the sensor's edge wraps to a coordinate that is far outside it.
        column = np.uint16(width - 1 - (np.uint32(address >> (x_shift & 31)) & x_mask))
        row = np.uint16(height - 1 - (np.uint32(address >> (y_shift & 31)) & y_mask))
        x[index], y[index] = column, row
        x_max, y_max = max(x_max, column), max(y_max, row)
        p[index] = 1 if np.uint32(address & polarity_bit) == np.uint32(on_value) else -1
    return steps >= 0, int(x_max), int(y_max)
