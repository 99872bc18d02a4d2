"""The 16-bit words of `libcaer_cmp`. They resemble EVT3, and are decoded in the same two steps.

State bits: y 0-10, polarity 11, x 12-22, low time 24-35, high time 36-47.
"""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events

_TIME_HIGH, _TIME_LOW, _ADDR_X, _ADDR_Y, _VECT_BASE_Y, _VECT_8 = range(6)
_PAYLOAD, _MAX_Y, _POLARITY = 0xFFF, 0x7FF, 0x800
_X_SHIFT, _TIME_SHIFT, _HIGH_SHIFT, _BASE_SHIFT = 12, 24, 36, 48
_TO_EVERY_FIELD = sum(1 << shift for shift in range(0, _BASE_SHIFT + 1, 12))
_TIME = 0xFFFFFF

# The state bits that each kind of word replaces. Bits 48-59 are the vector's base y and polarity.
_FIELD = np.zeros(16, np.int64)
_FIELD[_ADDR_Y] = _PAYLOAD
_FIELD[_ADDR_X] = _MAX_Y << _X_SHIFT
_FIELD[_TIME_LOW] = _PAYLOAD << _TIME_SHIFT
_FIELD[_TIME_HIGH] = _PAYLOAD << _HIGH_SHIFT
_FIELD[_VECT_BASE_Y] = _PAYLOAD << _BASE_SHIFT


class Decoder:
    """Takes the words of successive messages, with each message's length and time base."""

    def __init__(self) -> None:
        self._state = 0
        self._snapshots = np.empty(0, np.int64)

    def __call__(self, words: Array, counts: Array, bases_us: Array) -> Events:
        if len(self._snapshots) < 8 * len(words):
            self._snapshots = np.empty(9 * len(words), np.int64)
        stops = counts.cumsum()
        self._state = _scan(words, stops, self._state, self._snapshots)
        events = Events.empty(stops[-1])
        _split(self._snapshots, stops, bases_us, events.t, events.x, events.y, events.p)
        return events


@njit(cache=True, nogil=True)
def _scan(words: Array, stops: Array, state: int, events: Array) -> int:
    """`stops` ends each message: in words before the call, and in events after it."""
    n_events = np.uint64(0)
    start = 0
    for message, stop in enumerate(stops):
        state &= ~(_TIME << _TIME_SHIFT)
        for index in range(start, stop):
            word = np.int64(words[np.uint64(index)])
            field = _FIELD[word >> 12]
            state = (state & ~field) | ((word & _PAYLOAD) * _TO_EVERY_FIELD & field)
            # Every state is written, and only an event's slot is kept.
            events[n_events] = state
            n_events += np.uint64(field & 1)
            if word >> 12 == _VECT_8:
                base_y = state >> _BASE_SHIFT & _MAX_Y
                without_y = (state & ~_PAYLOAD) | (state >> _BASE_SHIFT & _POLARITY)
                for bit in range(8):
                    # Capped, so that a damaged word lands outside the sensor, not back inside it.
                    events[n_events] = without_y | min(base_y + bit, _MAX_Y)
                    n_events += np.uint64(word >> bit & 1)
                state += min(8, _MAX_Y - base_y) << _BASE_SHIFT
        start, stops[message] = stop, n_events
    return state


@njit(cache=True, nogil=True)
def _split(
    snapshots: Array, stops: Array, bases_us: Array, t: Array, x: Array, y: Array, p: Array
) -> None:
    start = 0
    for message, stop in enumerate(stops):
        base_us = bases_us[message]
        for index in range(np.uint64(start), np.uint64(stop)):
            state = snapshots[index]
            t[index] = base_us + (state >> _TIME_SHIFT & _TIME)
            x[index] = state >> _X_SHIFT & _MAX_Y
            y[index] = state & _MAX_Y
            p[index] = (state >> 10 & 2) - 1
        start = stop
