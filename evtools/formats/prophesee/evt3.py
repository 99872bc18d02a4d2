"""EVT3 words.

The order of word kinds is close to random, so a branch per word would mostly be mispredicted.
The scan instead holds the whole decoder state in one 64-bit number, updates it through a small
table, and writes a snapshot of it for each event. A loop that the compiler vectorizes then
splits the snapshots into columns.

State bits: x 0-10, polarity 11, y 12-22, "no row" 24, low time 25-36, high time and wraps 37-63.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.samples import Triggers
from evtools.formats.prophesee.words import from_first_time_high

_ADDR_Y, _EXPOSURE_ROW, _ADDR_X, _VECT_BASE_X, _VECT_12, _VECT_8, _TIME_LOW = range(7)
_TIME_HIGH = 0x8
_TRIGGER = 0xA

_PAYLOAD = 0xFFF
_MAX_X = 0x7FF
_POLARITY = 0x800
_Y_SHIFT, _TIME_SHIFT, _HIGH_SHIFT = 12, 25, 37
_NO_ROW = 1 << 24
_NO_BASE = -1
_WRAP_FALL = 2048

_TO_EVERY_FIELD = 1 | 1 << _Y_SHIFT | 1 << _TIME_SHIFT

_TILE_WORDS = 64

# The state bits that each kind of word replaces.
_FIELD = np.zeros(16, np.int64)
_FIELD[_ADDR_X] = _PAYLOAD
_FIELD[_ADDR_Y] = _PAYLOAD << _Y_SHIFT | _NO_ROW
_FIELD[_TIME_LOW] = _PAYLOAD << _TIME_SHIFT


def decode_evt3(blocks: Iterable[Array]) -> Iterator[Events | Triggers]:
    # The state, the last TIME_HIGH word, and the vector's base x and polarity bit.
    carried = np.array([_NO_ROW, _TIME_HIGH << 12, _NO_BASE, 0], np.int64)
    snapshots = trigger_snapshots = np.empty(0, np.int64)
    for words in from_first_time_high(blocks):
        if len(trigger_snapshots) < len(words):
            snapshots, trigger_snapshots = (np.empty(n * len(words), np.int64) for n in (12, 1))
        n_events, n_triggers = _scan(words, carried, snapshots, trigger_snapshots)
        if n_triggers:
            found = trigger_snapshots[:n_triggers]
            t = found.view(np.uint64) >> _TIME_SHIFT
            yield Triggers.from_edges(t, found & 1, found >> 8 & 0xF)
        events = Events.empty(n_events)
        if _split(snapshots, events.t, events.x, events.y, events.p) & _NO_ROW:
            events = events[snapshots[:n_events] & _NO_ROW == 0]
        yield events


@njit(inline="always")
def _step(word: Any, state: Any, events: Array, n_events: Any) -> tuple[Any, Any]:
    field = _FIELD[word >> 12]
    state = (state & ~field) | ((word & _PAYLOAD) * _TO_EVERY_FIELD & field)
    # Every state is written, and only an event's slot is kept.
    events[n_events] = state
    return state, n_events + np.uint64(field & 1)


@njit(inline="always")
def _needs_more(word: Any, high_word: Any) -> Any:
    """Whether `_step` is not enough. Sensors repeat TIME_HIGH, and a repeat changes nothing."""
    kind = np.uint16(word >> 12)
    is_vector = np.uint16(kind - _VECT_BASE_X) <= _VECT_8 - _VECT_BASE_X
    is_new_high = (kind == _TIME_HIGH) & (word != np.uint16(high_word))
    return is_vector | is_new_high | (kind == _TRIGGER) | (kind == _EXPOSURE_ROW)


@njit(cache=True, nogil=True)
def _scan(words: Array, carried: Array, events: Array, triggers: Array) -> tuple[int, int]:
    state, high_word, base_x, vector_polarity = carried[0], carried[1], carried[2], carried[3]
    n_events = np.uint64(0)
    n_triggers = 0
    for start in range(0, len(words), _TILE_WORDS):
        plain = start + _TILE_WORDS <= len(words)
        if plain:
            for offset in range(_TILE_WORDS):
                plain &= not _needs_more(words[np.uint64(start + offset)], high_word)
        if plain:
            for offset in range(_TILE_WORDS):
                word = np.int64(words[np.uint64(start + offset)])
                state, n_events = _step(word, state, events, n_events)
            continue
        for index in range(start, min(start + _TILE_WORDS, len(words))):
            word = np.int64(words[np.uint64(index)])
            state, n_events = _step(word, state, events, n_events)
            if not _needs_more(word, high_word):
                continue
            kind = word >> 12
            if kind == _VECT_BASE_X:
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
            elif kind == _EXPOSURE_ROW:
                state |= _NO_ROW
            elif base_x != _NO_BASE:
                width = 12 if kind == _VECT_12 else 8
                mask = word & ((1 << width) - 1)
                without_x = (state & ~_PAYLOAD) | vector_polarity
                for bit in range(12):
                    # Capped, so that a damaged word lands outside the sensor, not back inside it.
                    events[n_events] = without_x | min(base_x + bit, _MAX_X)
                    n_events += np.uint64(mask >> bit & 1)
                base_x += width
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
