"""EVT3 words.

The order of word kinds is close to random, so a branch per word would mostly be mispredicted.
The scan instead holds the whole decoder state in one 64-bit number, updates it through small
tables, and writes a snapshot of it for each event. A loop that the compiler vectorizes then
splits the snapshots into columns.

State bits: x 0-10, polarity 11, y 12-22, "no row" 23, low time 24-35, high time and wraps 36-63.
"""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.samples import Triggers

_ADDR_Y, _EXPOSURE_ROW, _ADDR_X, _VECT_BASE_X, _VECT_12, _VECT_8, _TIME_LOW = range(7)
_TIME_HIGH = 0x8
_TRIGGER = 0xA

_PAYLOAD = 0xFFF
_MAX_X = 0x7FF
_POLARITY = 0x800
_Y_SHIFT, _TIME_SHIFT, _HIGH_SHIFT = 12, 24, 36
_NO_ROW = 1 << 23
_NO_BASE = -1
_WRAP_FALL = 2048

# By kind of word: the state bits it keeps, its payload mask, the factor that moves the payload
# into place, whether it is an event, and a mask that is set for the kinds that need a branch.
_KEEP, _MASK, _PLACE, _EMITS, _RARE = np.zeros((5, 16), np.int64)
_KEEP[:] = -1
for _kind, _mask, _shift in (
    (_ADDR_X, _PAYLOAD, 0),
    (_ADDR_Y, 0x7FF, _Y_SHIFT),
    (_TIME_LOW, _PAYLOAD, _TIME_SHIFT),
):
    _KEEP[_kind], _MASK[_kind], _PLACE[_kind] = ~(_PAYLOAD << _shift), _mask, 1 << _shift
_EMITS[_ADDR_X] = 1
_RARE[[_EXPOSURE_ROW, _VECT_BASE_X, _VECT_12, _VECT_8, _TIME_HIGH, _TRIGGER]] = -1


class Evt3Decoder:
    word_type = "<u2"

    def __init__(self) -> None:
        # The state, the last TIME_HIGH word, and the vector's base x and polarity bit.
        self._carried: Array | None = None
        self._snapshots = np.empty((2, 0), np.int64)

    def decode(self, words: Array) -> tuple[Events, Triggers | None]:
        if self._carried is None:
            # Words before the first TIME_HIGH have no time.
            highs = np.flatnonzero(words >> 12 == _TIME_HIGH)
            if not len(highs):
                return Events.empty(), None
            words = words[highs[0] :]
            self._carried = np.array([_NO_ROW, _TIME_HIGH << 12, _NO_BASE, 0], np.int64)
        if self._snapshots.shape[1] < 12 * len(words):
            self._snapshots = np.empty((2, 12 * len(words)), np.int64)
        snapshots, trigger_snapshots = self._snapshots
        n_events, n_triggers = _scan(words, self._carried, snapshots, trigger_snapshots)
        events = Events.empty(n_events)
        if _split(snapshots, events.t, events.x, events.y, events.p) & _NO_ROW:
            events = events[snapshots[:n_events] & _NO_ROW == 0]
        if not n_triggers:
            return events, None
        found = trigger_snapshots[:n_triggers]
        t = found.view(np.uint64) >> _TIME_SHIFT
        return events, Triggers.from_edges(t, found & 1, found >> 8 & 0xF)


@njit(cache=True, nogil=True)
def _scan(words: Array, carried: Array, events: Array, triggers: Array) -> tuple[int, int]:
    state, high_word, base_x, vector_polarity = carried[0], carried[1], carried[2], carried[3]
    n_events = np.uint64(0)
    n_triggers = 0
    for index in range(len(words)):
        word = np.int64(words[index])
        kind = word >> 12
        state = (state & _KEEP[kind]) | (word & _MASK[kind]) * _PLACE[kind]
        # Every state is written, and only an event's slot is kept.
        events[n_events] = state
        n_events += np.uint64(_EMITS[kind])
        # Sensors repeat TIME_HIGH all the time, and a repeat changes nothing.
        if not (word ^ high_word) & _RARE[kind]:
            continue
        if _VECT_12 <= kind <= _VECT_8:
            if base_x == _NO_BASE:
                continue
            width = 12 if kind == _VECT_12 else 8
            mask = word & ((1 << width) - 1)
            without_x = (state & ~_PAYLOAD) | vector_polarity
            for bit in range(12):
                # Capped, so that a damaged word lands outside the sensor and not back inside it.
                events[n_events] = without_x | min(base_x + bit, _MAX_X)
                n_events += np.uint64(mask >> bit & 1)
            base_x += width
        elif kind == _VECT_BASE_X:
            base_x, vector_polarity = word & _MAX_X, word & _POLARITY
        elif kind == _TIME_HIGH:
            rise = word - high_word
            if rise <= -_WRAP_FALL:
                rise += _PAYLOAD + 1
            high_word = word
            state = (state & ~(_PAYLOAD << _TIME_SHIFT)) + (rise << _HIGH_SHIFT)
        elif kind == _TRIGGER:
            triggers[n_triggers] = (state & ~_PAYLOAD) | (word & _PAYLOAD)
            n_triggers += 1
        else:
            state |= _NO_ROW
    carried[0], carried[1], carried[2], carried[3] = state, high_word, base_x, vector_polarity
    return int(n_events), n_triggers


@njit(cache=True, nogil=True)
def _split(snapshots: Array, t: Array, x: Array, y: Array, p: Array) -> int:
    """Fill the columns, and return every bit that was set in any snapshot."""
    seen = 0
    for index in range(len(t)):
        state = snapshots[index]
        seen |= state
        t[index] = np.uint64(state) >> np.uint64(_TIME_SHIFT)
        x[index] = state & _MAX_X
        y[index] = state >> _Y_SHIFT & 0x7FF
        p[index] = (state >> 10 & 2) - 1
    return seen
