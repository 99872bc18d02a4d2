"""Events and marks as EVT2 or EVT3 words.

Each batch opens with the whole time and the row, so that batches encode apart from one another.
A mark goes before the events of its own time. As in the decoders, a word that may be needed is
always written, and its slot is kept only if it is.
"""

from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events

_EVT2_TIME_HIGH = 0x8 << 28
_ADDR_X, _VECT_BASE_X, _VECT_12, _VECT_8, _TIME_LOW, _TIME_HIGH = (
    kind << 12 for kind in (0x2, 0x3, 0x4, 0x5, 0x6, 0x8)
)
# OpenEB reads vectors only as VECT_12, VECT_12, VECT_8, with all 32 pixels on the sensor.
_VECTOR_PIXELS = 32
# With its base a vector takes four words, and so pays from five events on.
_MIN_VECTOR_EVENTS = 5
_TILE_EVENTS = 1024
# Events under one TIME_HIGH are copied as vectors, this many at a time.
_GROUP_EVENTS = 16


def encode_evt2(events: Events, mark_t: Array, mark_words: Array, width: int) -> Array:
    words = np.empty(2 * (len(events) + len(mark_t)), np.uint32)
    return words[: _evt2(events.t, events.x, events.y, events.p, mark_t, mark_words, words)]


def encode_evt3(events: Events, mark_t: Array, mark_words: Array, width: int) -> Array:
    words = np.empty(4 * (len(events) + len(mark_t)) + 4, np.uint16)
    return words[: _evt3(events.t, events.x, events.y, events.p, mark_t, mark_words, width, words)]


@njit(cache=True, nogil=True)
def _evt2(
    t: Array, x: Array, y: Array, p: Array, mark_t: Array, mark_words: Array, words: Array
) -> int:
    lows = np.empty(_TILE_EVENTS, np.uint32)
    n_words: Any = np.uint64(0)
    high, first = -1, 0
    for mark in range(len(mark_t) + 1):
        stop = np.searchsorted(t, mark_t[mark]) if mark < len(mark_t) else len(t)
        for tile in range(first, stop, _TILE_EVENTS):
            length = min(_TILE_EVENTS, stop - tile)
            for offset in range(length):
                index = np.uint64(tile + offset)
                place = np.uint32(np.uint32(x[index]) << 11 | y[index])
                low = np.uint32(np.uint32(t[index]) << 22 & 0x3F << 22)
                lows[offset] = np.uint32(p[index] > 0) << 28 | low | place
            for group in range(0, length, _GROUP_EVENTS):
                end = min(group + _GROUP_EVENTS, length)
                # A long run of words that are 0 would read as the hole that a crash leaves.
                high = high if lows[np.uint64(group)] else -1
                if end - group == _GROUP_EVENTS and t[np.uint64(tile + end - 1)] >> 6 == high:
                    for offset in range(_GROUP_EVENTS):
                        words[n_words + np.uint64(offset)] = lows[np.uint64(group + offset)]
                    n_words += np.uint64(_GROUP_EVENTS)
                    continue
                for offset in range(group, end):
                    before, high = high, t[np.uint64(tile + offset)] >> 6
                    n_words = _put(_high_word(high), high != before, words, n_words)
                    n_words = _put(lows[np.uint64(offset)], True, words, n_words)
        first = stop
        if mark < len(mark_t):
            high, word = mark_t[mark] >> 6, mark_words[mark] | (mark_t[mark] & 0x3F) << 22
            n_words = _put(_high_word(high), True, words, n_words)
            n_words = _put(word, word >> 28 != 0x8, words, n_words)
    return int(n_words)


@njit(inline="always")
def _high_word(high: Any) -> Any:
    return _EVT2_TIME_HIGH | high & 0xFFFFFFF


@njit(inline="always")
def _put(word: Any, is_needed: Any, words: Array, n_words: Any) -> Any:
    words[n_words] = word
    return n_words + np.uint64(is_needed)


@njit(inline="always")
def _put_time(now: Any, before: Any, words: Array, n_words: Any) -> Any:
    if (now ^ before) >> 12:
        n_words = _put(_TIME_HIGH | now >> 12 & 0xFFF, True, words, n_words)
    return _put(_TIME_LOW | now & 0xFFF, now != before, words, n_words)


@njit(cache=True, nogil=True)
def _vector_gaps(t: Array, x: Array, y: Array, p: Array, width: int) -> tuple[Array, Array]:
    """Each event's distance to the next, if a vector can hold both, and where a vector pays."""
    gaps = np.full(len(t) + _MIN_VECTOR_EVENTS, _VECTOR_PIXELS, np.uint8)
    for index in range(len(t) - 1 if width >= _VECTOR_PIXELS else 0):
        gap = np.uint16(x[index + 1] - x[index] - 1)
        alike = (t[index + 1] == t[index]) & (y[index + 1] == y[index]) & (p[index + 1] == p[index])
        gaps[index] = gap + 1 if alike & (gap < _VECTOR_PIXELS) else _VECTOR_PIXELS
    pays = np.empty(len(t), np.bool_)
    for index in range(len(t)):
        span = np.uint8(gaps[index] + gaps[index + 1] + gaps[index + 2] + gaps[index + 3])
        pays[index] = span < _VECTOR_PIXELS
    return gaps, pays


@njit(cache=True, nogil=True)
def _evt3(
    t: Array,
    x: Array,
    y: Array,
    p: Array,
    mark_t: Array,
    mark_words: Array,
    width: int,
    words: Array,
) -> int:
    gaps, pays = _vector_gaps(t, x, y, p, width)
    n_words: Any = np.uint64(0)
    index: Any = np.uint64(0)
    before, row = -1, np.uint16(0xFFFF)
    for mark in range(len(mark_t) + 1):
        stop = np.uint64(np.searchsorted(t, mark_t[mark]) if mark < len(mark_t) else len(t))
        while index < stop:
            now, new_row, column = t[index], y[index], np.int64(x[index])
            polarity = np.int64(p[index] > 0) << 11
            n_words = _put_time(now, before, words, n_words)
            n_words = _put(new_row, new_row != row, words, n_words)
            before, row = now, new_row
            if not pays[index]:
                n_words = _put(_ADDR_X | polarity | column, True, words, n_words)
                index += np.uint64(1)
                continue
            base: Any = min(column, width - _VECTOR_PIXELS)
            bit, mask = column - base, 0
            while bit < _VECTOR_PIXELS:
                mask |= 1 << bit
                bit += gaps[index]
                index += np.uint64(1)
            n_words = _put(_VECT_BASE_X | polarity | base, True, words, n_words)
            n_words = _put(_VECT_12 | mask & 0xFFF, True, words, n_words)
            n_words = _put(_VECT_12 | mask >> 12 & 0xFFF, True, words, n_words)
            n_words = _put(_VECT_8 | mask >> 24, True, words, n_words)
        if mark < len(mark_t):
            n_words = _put_time(mark_t[mark], before, words, n_words)
            n_words = _put(mark_words[mark], mark_words[mark] >> 12 != 0x8, words, n_words)
            before = mark_t[mark]
    return int(n_words)
