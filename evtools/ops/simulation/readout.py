"""The keys of noise, and from keys in any order to events in time order."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events

# As in crossings.py: numba's cache would miss a change to a constant in another file.
_X_SHIFT, _Y_SHIFT, _TIME_SHIFT = 1, 15, 29
_SIDE_MASK = 2**14 - 1
MAX_SPAN_US = 2**32
_MAX_DIGIT_BITS = 11


def shuffled_places(shape: tuple[int, int], random: np.random.Generator) -> Array:
    """Each pixel's key for an ON event at time 0."""
    y, x = np.indices(shape, np.int32, sparse=True)
    return random.permutation(((y << _Y_SHIFT) | (x << _X_SHIFT) | 1).ravel())


@njit(cache=True, nogil=True)
def leak_keys(places: Array, per_us: float, since_us: int, duration_us: int) -> Array:
    """The pixels take turns, so that each leaks at a steady rate and at its own phase."""
    first = int(since_us * per_us)
    keys = np.empty(int((since_us + duration_us) * per_us) - first, np.int64)
    for number in range(len(keys)):
        t_us = min(max(round((first + number + 1) / per_us - since_us), 0), duration_us)
        keys[number] = (t_us << _TIME_SHIFT) | places[(first + number) % len(places)]
    return keys


@njit(cache=True, nogil=True)
def shot_keys(draws: Array, height: int, width: int, duration_us: int) -> Array:
    """An event at any time and place for each row of three numbers from 0 up to 1."""
    keys = np.empty(len(draws), np.int64)
    for number in range(len(keys)):
        t_us, y = int(draws[number, 0] * duration_us), int(draws[number, 1] * height)
        # Its lowest bit is the polarity.
        x_and_p = int(draws[number, 2] * (width << _X_SHIFT))
        keys[number] = (t_us << _TIME_SHIFT) | (y << _Y_SHIFT) | x_and_p
    return keys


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
