"""CSV with whole microseconds, and a header that carries the sensor's size as faery's does."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numba import njit

from evtools.core.columns import Array, rebatch
from evtools.core.events import Events
from evtools.core.parallel import ordered_map
from evtools.core.track import Track

_BATCH_ROWS = 2**16
_MAX_ROW_BYTES = len("-9223372036854775808,65535,65535,1\n")
_COMMA, _MINUS, _NEWLINE, _ZERO = b",-\n0"
_WORD = 8
_TIME_WORDS = 3


def write(file: BinaryIO, tracks: Sequence[Track]) -> None:
    (track,) = tracks
    size = track.size()
    file.write((f"t,x@{size[0]},y@{size[1]},on\n" if size else "t,x,y,on\n").encode())
    cells = [f"{number},".encode() for number in range(max(size or [0]))]
    spellings = np.array(cells, f"S{_WORD}").view(np.uint64)
    lengths = np.array(list(map(len, cells)), np.uint64)

    def spell(events: Events) -> Array:
        text = np.empty(len(events) * _MAX_ROW_BYTES + _TIME_WORDS * _WORD, np.uint8)
        # Cells are stored a whole word at a time, and the next cell overwrites the excess.
        words = np.ndarray(len(text) - _WORD + 1, np.uint64, text, strides=(1,))
        columns = events.t, spellings[events.x], lengths[events.x]
        return text[
            : _spell(*columns, spellings[events.y], lengths[events.y], events.p, text, words)
        ]

    for text in ordered_map(spell, rebatch(track.events(), _BATCH_ROWS), track.threads):
        file.write(text.data)


@njit(cache=True, nogil=True)
def _spell(
    t: Array,
    x: Array,
    x_lengths: Array,
    y: Array,
    y_lengths: Array,
    p: Array,
    text: Array,
    words: Array,
) -> int:
    # All but a time's last two digits rarely change, and are spelled only when they do.
    stem = np.zeros(_TIME_WORDS * _WORD, np.uint8)
    stem_words = stem.view(np.uint64)
    hundreds, stem_length = -1, np.uint64(0)
    at: Any = np.uint64(0)
    for row in range(len(t)):
        if t[row] < 100:
            at = _spell_whole(t[row], text, at)
        else:
            if t[row] // 100 != hundreds:
                hundreds = t[row] // 100
                stem_length = _spell_whole(hundreds, stem, np.uint64(0))
            for word in range(_TIME_WORDS):
                words[at + np.uint64(word * _WORD)] = stem_words[word]
            at += stem_length
            tens, ones = divmod(t[row] - 100 * hundreds, 10)
            text[at], text[at + np.uint64(1)] = _ZERO + tens, _ZERO + ones
            at += np.uint64(2)
        text[at] = _COMMA
        at += np.uint64(1)
        words[at] = x[row]
        at += x_lengths[row]
        words[at] = y[row]
        at += y_lengths[row]
        text[at], text[at + np.uint64(1)] = _ZERO + (p[row] > 0), _NEWLINE
        at += np.uint64(2)
    return int(at)


@njit(inline="always")
def _spell_whole(number: Any, text: Array, at: Any) -> Any:
    if number < 0:
        text[at] = _MINUS
        at += np.uint64(1)
    rest, n_digits = abs(number), 1
    while rest >= 10:
        rest, n_digits = rest // 10, n_digits + 1
    rest = abs(number)
    for place in range(n_digits - 1, -1, -1):
        text[at + np.uint64(place)] = _ZERO + rest % 10
        rest //= 10
    return at + np.uint64(n_digits)
