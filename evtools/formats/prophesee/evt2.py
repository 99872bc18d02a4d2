"""EVT2 and EVT2.1 words.

Decoding takes two steps. A scan with no branch on the common words stamps each event word
with its high time, and a loop that the compiler vectorizes splits those into columns.
"""

from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.samples import Triggers

_TIME_HIGH = 0x8
_TRIGGER = 0xA
_HIGH_RANGE = 2**28
# The clock has wrapped when the high time falls to within 10 ms of its whole range.
_WRAP_FALL = _HIGH_RANGE - 1 - 10_000 // 64
# A stamped word keeps its low 29 bits; the high time and its wraps sit above them.
_STAMP_SHIFT = 29
_MAX_X = 0x7FF


class Evt2Decoder:
    word_type = "<u4"

    def __init__(self) -> None:
        self._started = False
        self._high_and_wraps = np.zeros(2, np.int64)
        self._stamped = np.empty((2, 0), np.int64)

    def decode(self, words: Array) -> tuple[Events, Triggers | None]:
        if not self._started:
            # Words before the first TIME_HIGH have no time.
            highs = np.flatnonzero(words >> 28 == _TIME_HIGH)
            self._started = len(highs) > 0
            words = words[highs[0] if self._started else len(words) :]
        if self._stamped.shape[1] < len(words):
            self._stamped = np.empty((2, len(words)), np.int64)
        stamped, stamped_triggers = self._stamped
        n_events, n_triggers = _scan(words, self._high_and_wraps, stamped, stamped_triggers)
        events = Events.empty(n_events)
        _split(stamped, events.t, events.x, events.y, events.p)
        if not n_triggers:
            return events, None
        found = stamped_triggers[:n_triggers]
        t = (found >> _STAMP_SHIFT << 6) | (found >> 22 & 0x3F)
        return events, Triggers.from_edges(t, found & 1, found >> 8 & 0x1F)


class Evt21Decoder:
    """Rewrites each word and its mask as EVT2 words, and decodes those."""

    word_type = "<u8"

    def __init__(self, legacy: bool) -> None:
        self._word_half = 0 if legacy else 1
        self._evt2 = Evt2Decoder()
        self._expanded = np.empty(0, np.uint32)

    def decode(self, words: Array) -> tuple[Events, Triggers | None]:
        if len(self._expanded) < 32 * len(words):
            self._expanded = np.empty(32 * len(words), np.uint32)
        n_words = _expand(words.view("<u4"), self._word_half, self._expanded)
        return self._evt2.decode(self._expanded[:n_words])


@njit(cache=True, nogil=True)
def _scan(words: Array, high_and_wraps: Array, events: Array, triggers: Array) -> tuple[int, int]:
    high, wrapped = high_and_wraps[0], high_and_wraps[1]
    n_events = np.uint64(0)
    n_triggers = 0
    for index in range(len(words)):
        word = np.int64(words[index])
        kind = word >> 28
        stamp = (wrapped + high) << _STAMP_SHIFT
        # Every word is written, and only an event's slot is kept.
        events[n_events] = stamp | word
        n_events += np.uint64(kind < 2)
        rise = ((word & (_HIGH_RANGE - 1)) - high) * (kind == _TIME_HIGH)
        high += rise
        if rise <= -_WRAP_FALL or kind == _TRIGGER:
            if kind == _TRIGGER:
                triggers[n_triggers] = stamp | (word & (_HIGH_RANGE - 1))
                n_triggers += 1
            else:
                wrapped += _HIGH_RANGE
    high_and_wraps[0], high_and_wraps[1] = high, wrapped
    return int(n_events), n_triggers


@njit(cache=True, nogil=True)
def _split(stamped: Array, t: Array, x: Array, y: Array, p: Array) -> None:
    for index in range(len(t)):
        word = stamped[index]
        t[index] = (word >> _STAMP_SHIFT << 6) | (word >> 22 & 0x3F)
        x[index] = word >> 11 & _MAX_X
        y[index] = word & 0x7FF
        p[index] = (word >> 27 & 2) - 1


@njit(cache=True, nogil=True)
def _expand(halves: Array, word_half: int, expanded: Array) -> int:
    n_words = 0
    for index in range(0, len(halves), 2):
        word = np.int64(halves[index + word_half])
        if word >> 28 >= 2:
            expanded[n_words] = word
            n_words += 1
            continue
        mask: Any = np.int64(halves[index + 1 - word_half])
        x: Any = word >> 11 & _MAX_X
        without_x = word & ~(_MAX_X << 11)
        while mask:
            # Capped, so that a damaged word lands outside the sensor and not back inside it.
            expanded[n_words] = without_x | min(x, _MAX_X) << 11
            n_words += mask & 1
            mask >>= 1
            x += 1
    return n_words
