"""EVT2 and EVT2.1 words.

A scan with no branches pairs each event word with the TIME_HIGH before it, and loops that the
compiler vectorizes split the pairs into columns. Triggers and clock wraps are rare, and cost
nothing in a block that has none.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.parallel import ordered_map
from evtools.core.reader import Surveyed
from evtools.core.samples import Triggers
from evtools.formats.prophesee.words import from_first_time_high

_EVENT_KINDS = (0x0, 0x2)
_TRIGGER_KINDS = (0xA, 0xB)
_TIME_HIGH = 0x8
_HIGH_MASK = 2**28 - 1
_CLOCK_RANGE_US = 2**34
# The clock has wrapped when the high time falls to within 10 ms of its whole range.
_WRAP_FALL = _HIGH_MASK - 10_000 // 64
_MAX_X = 0x7FF
# Small enough that the pairs never leave the fastest cache.
_TILE_WORDS = 1024
_GROUP_WORDS = 32
# The most words that EVT2.1 is expanded to at once.
_EXPANDED_WORDS = 2**19
_MASK_TILE_WORDS = 128


class _Run(NamedTuple):
    """Words with no clock wrap among them, and the time that they start from."""

    words: Array
    high: int
    wrapped_us: int
    has_triggers: bool


def decode_evt2(blocks: Iterable[Array], threads: int = 1) -> Iterator[Surveyed | Triggers]:
    return chain.from_iterable(ordered_map(_decode, _runs(blocks), threads))


def decode_evt21(
    blocks: Iterable[Array], legacy: bool, threads: int = 1
) -> Iterator[Surveyed | Triggers]:
    """Rewrites each word and its mask as EVT2 words, and decodes those."""

    def expanded() -> Iterator[Array]:
        room, n_words = np.empty(_EXPANDED_WORDS, np.uint32), 0
        for words in blocks:
            while len(words):
                n_read, n_words = _expand(words, legacy, room, n_words)
                if len(words := words[n_read:]):
                    yield room[:n_words]
                    room, n_words = np.empty(_EXPANDED_WORDS, np.uint32), 0
        yield room[:n_words]

    return decode_evt2(expanded(), threads)


def _decode(run: _Run) -> list[Surveyed | Triggers]:
    events = _pick(run, _EVENT_KINDS)
    if not run.has_triggers:
        return [events]
    # Read as an event, a trigger has its level and the low bits of its channel in y.
    found = _pick(run, _TRIGGER_KINDS).events
    return [Triggers.from_edges(found.t, found.y & 1, (found.y >> 8 | found.x << 3) & 0x1F), events]


def _runs(blocks: Iterable[Array]) -> Iterator[_Run]:
    high = wrapped_us = 0
    for words in from_first_time_high(blocks):
        has_triggers, top_high, last_high = _survey(words, high)
        parts = _cut_at_wraps(words, high) if top_high >= _WRAP_FALL else [words]
        for number, part in enumerate(parts):
            # A part after a wrap opens with its own TIME_HIGH.
            wrapped_us += _CLOCK_RANGE_US * (number > 0)
            yield _Run(part, high, wrapped_us, has_triggers)
        high = last_high


def _cut_at_wraps(words: Array, previous_high: int) -> list[Array]:
    positions = np.flatnonzero(words >> 28 == _TIME_HIGH)
    rises = np.diff(words[positions].astype(np.int64) & _HIGH_MASK, prepend=previous_high)
    return np.split(words, positions[rises <= -_WRAP_FALL])


def _pick(run: _Run, kinds: tuple[int, int]) -> Surveyed:
    """The words whose kind is in a range."""
    room = Events.empty(len(run.words))
    n_found, in_order, x_max, y_max = _scan(
        run.words, run.high, run.wrapped_us, *kinds, room.t, room.x, room.y, room.p
    )
    # A sparse chunk is copied, so that keeping it does not keep a whole block's room alive.
    found = room[:n_found] if 2 * n_found > len(room) else room[np.arange(n_found)]
    return Surveyed(found, in_order, (x_max + 1, y_max + 1))


@njit(cache=True, nogil=True)
def _survey(words: Array, high: int) -> tuple[bool, int, int]:
    """Whether there is a trigger, and the greatest and the last high time, counting `high`."""
    # Flipping bits brings the wanted kind to one end of the range, for a plain min and max.
    lowest, highest = np.uint32(0xFFFFFFFF), np.uint32(0xF << 28 | high)
    for index in range(len(words)):
        lowest = min(lowest, np.uint32(words[index] ^ _TRIGGER_KINDS[0] << 28))
        highest = max(highest, np.uint32(words[index] ^ (0xF - _TIME_HIGH) << 28))
    for word in words[::-1]:
        if word >> 28 == _TIME_HIGH:
            high = word & _HIGH_MASK
            break
    return bool(lowest >> 28 == 0), int(highest & _HIGH_MASK), high


@njit(cache=True, nogil=True)
def _scan(
    words: Array,
    high: int,
    wrapped_us: int,
    first_kind: int,
    stop_kind: int,
    t: Array,
    x: Array,
    y: Array,
    p: Array,
) -> tuple[int, bool, int, int]:
    """Fill the columns; return their length, whether they are in order, and the top x and y."""
    first, span = np.uint32(first_kind << 28), np.uint32((stop_kind - first_kind) << 28)
    picked, highs = np.empty(_TILE_WORDS, np.uint32), np.empty(_TILE_WORDS, np.uint32)
    high_word = np.uint32(high)
    n_found = np.uint64(0)
    steps, x_max, y_max = 0, np.uint16(0), np.uint16(0)
    for tile in range(0, len(words), _TILE_WORDS):
        n_picked = np.uint64(0)
        for start in range(tile, min(tile + _TILE_WORDS, len(words)), _GROUP_WORDS):
            length = min(_GROUP_WORDS, len(words) - start)
            # Dense streams have long stretches of events alone, which copy as vectors.
            furthest = np.uint32(0)
            for offset in range(length):
                furthest = max(furthest, np.uint32(words[np.uint64(start + offset)] - first))
            if furthest < span:
                for offset in range(length):
                    picked[n_picked + np.uint64(offset)] = words[np.uint64(start + offset)]
                    highs[n_picked + np.uint64(offset)] = high_word
                n_picked += np.uint64(length)
                continue
            for offset in range(length):
                word = words[np.uint64(start + offset)]
                # Every word is written, and only a wanted word's slot is kept.
                picked[n_picked], highs[n_picked] = word, high_word
                n_picked += np.uint64(np.uint32(word - first) < span)
                high_word = word if word >> 28 == _TIME_HIGH else high_word
        # A loop for each width of column, so that the compiler picks wide vectors.
        for index in range(n_picked):
            low = picked[index] >> 22 & 0x3F
            t[n_found + index] = wrapped_us + ((highs[index] & _HIGH_MASK) << 6 | low)
        for index in range(n_picked):
            word = picked[index]
            column, row = np.uint16(word >> 11 & _MAX_X), np.uint16(word & 0x7FF)
            x[n_found + index], y[n_found + index] = column, row
            x_max, y_max = max(x_max, column), max(y_max, row)
            p[n_found + index] = (word >> 27 & 2) - 1
        for index in range(max(n_found, np.uint64(1)), n_found + n_picked):
            steps |= t[index] - t[index - np.uint64(1)]
        n_found += n_picked
    return int(n_found), steps >= 0, int(x_max), int(y_max)


@njit(cache=True, nogil=True)
def _lowest_event(word: Any, mask: Any) -> Any:
    """The EVT2 word for a mask's lowest bit, whose place is its exponent as a float."""
    place = np.float32(np.int32(mask & -mask)).view(np.uint32) >> 23 & 0xFF
    # Capped, so that a damaged word lands outside the sensor and not back inside it.
    x = min(np.uint32((word >> 11 & _MAX_X) + place - 127), np.uint32(_MAX_X))
    return np.uint32(word & ~(_MAX_X << 11) | x << 11)


@njit(cache=True, nogil=True)
def _expand(words: Array, legacy: bool, expanded: Array, n_filled: int) -> tuple[int, int]:
    """Fill `expanded` as far as it goes, and return the words read and the words that it holds."""
    word_shift, mask_shift = np.uint64(0 if legacy else 32), np.uint64(32 if legacy else 0)
    firsts, masks = np.empty(_MASK_TILE_WORDS, np.uint32), np.empty(_MASK_TILE_WORDS, np.uint32)
    n_words: Any = np.uint64(n_filled)
    for tile in range(0, len(words), _MASK_TILE_WORDS):
        length = min(_MASK_TILE_WORDS, len(words) - tile)
        if np.int64(n_words) + 32 * length > len(expanded):
            return tile, int(n_words)
        # Most masks have one bit, and the words of those are rewritten as vectors.
        unusual = np.uint32(0)
        for offset in range(length):
            both = words[np.uint64(tile + offset)]
            word = np.uint32(both >> word_shift)
            mask = np.uint32(both >> mask_shift) if word >> 28 < 2 else np.uint32(1)
            firsts[offset], masks[offset] = _lowest_event(word, mask), mask
            unusual = np.uint32(unusual | mask & mask - 1 | (mask == 0))
        if not unusual:
            for offset in range(length):
                expanded[n_words + np.uint64(offset)] = firsts[offset]
            n_words += np.uint64(length)
            continue
        for offset in range(length):
            expanded[n_words] = firsts[offset]
            n_words += np.uint64(masks[offset] != 0)
            rest = masks[offset] & masks[offset] - 1
            while rest:
                expanded[n_words] = _lowest_event(words[tile + offset] >> word_shift, rest)
                n_words += np.uint64(1)
                rest &= rest - 1
    return len(words), int(n_words)
