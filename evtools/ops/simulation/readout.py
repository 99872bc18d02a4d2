"""From keys in any order to events in time order."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events

# As in crossings.py: numba's cache would miss a change to a constant in another file.
_X_SHIFT, _Y_SHIFT, _TIME_SHIFT = 1, 15, 29
_SIDE_MASK = 2**14 - 1
MAX_SPAN_US = 2**32
_MAX_DIGIT_BITS = 11


def keys_of(t_us: Array, pixel: Array, is_on: Array | bool, width: int) -> Array:
    y, x = np.divmod(pixel.astype(np.int64), width)
    return (t_us << _TIME_SHIFT) | (y << _Y_SHIFT) | (x << _X_SHIFT) | is_on


def repeats_a_pixel(keys: Array) -> bool:
    """Of keys that come pixel by pixel."""
    return not np.diff(keys % 2**_TIME_SHIFT).all()


def read_out(keys: Array, start_us: int, duration_us: int) -> Events:
    """Keys of one time keep their order. `keys` is used up."""
    n_bits = max(duration_us.bit_length(), 1)
    n_passes = -(-n_bits // _MAX_DIGIT_BITS)
    events = Events.empty(len(keys))
    ordered = _radix_sorted(keys, np.empty_like(keys), n_passes, -(-n_bits // n_passes))
    _unpack(ordered, start_us, events.t, events.x, events.y, events.p)
    return events


@njit(cache=True, nogil=True)
def _radix_sorted(keys: Array, spare: Array, n_passes: int, digit_bits: int) -> Array:
    mask = (1 << digit_bits) - 1
    for shift in range(_TIME_SHIFT, _TIME_SHIFT + n_passes * digit_bits, digit_bits):
        counts = np.zeros(mask + 1, np.uint64)
        for key in keys:
            counts[np.uint64((key >> shift) & mask)] += np.uint64(1)
        places = counts.cumsum() - counts
        for key in keys:
            digit = np.uint64((key >> shift) & mask)
            spare[places[digit]] = key
            places[digit] += np.uint64(1)
        keys, spare = spare, keys
    return keys


@njit(cache=True, nogil=True)
def _unpack(keys: Array, start_us: int, t: Array, x: Array, y: Array, p: Array) -> None:
    for row in range(len(keys)):
        key = keys[row]
        t[row] = start_us + (key >> _TIME_SHIFT)
        x[row] = (key >> _X_SHIFT) & _SIDE_MASK
        y[row] = (key >> _Y_SHIFT) & _SIDE_MASK
        p[row] = 2 * (key & 1) - 1
