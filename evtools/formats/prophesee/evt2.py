"""EVT2 and EVT2.1 words.

A scan with no branches pairs each event word with the TIME_HIGH before it, and loops that the
compiler vectorizes split the pairs into columns. Triggers and clock wraps are rare, and cost
nothing in a block that has none.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.parallel import batches, ordered_map
from evtools.core.reader import Surveyed
from evtools.core.samples import Triggers
from evtools.formats.prophesee.words import from_first_time_high
from evtools.formats.room import filled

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
_EXPANDED_WORDS = 2**18
# One block is done in less time than it takes to hand it to a thread.
_RUNS_A_JOB = 3


class _Run(NamedTuple):
    """Words with no clock wrap among them, and the time that they start from."""

    words: Array
    high: int
    wrapped_us: int
    has_triggers: bool


def decode_evt2(blocks: Iterable[Array]) -> Iterator[Surveyed | Triggers]:
    return chain.from_iterable(map(_decode, _runs(blocks, lambda words: words)))


def decode_evt21(
    blocks: Iterable[Array], legacy: bool, threads: int = 1
) -> Iterator[Surveyed | Triggers]:
    """Rewrites each word and its mask as EVT2 words, and decodes those."""

    def decode(job: list[_Run]) -> list[Surveyed | Triggers]:
        return [packet for run in _expanded(job, legacy) for packet in _decode(run)]

    runs = _runs(blocks, lambda words: _without_masks(words, legacy))
    jobs = batches(runs, lambda run: 1, _RUNS_A_JOB)
    return chain.from_iterable(ordered_map(decode, jobs, threads))


def _expanded(runs: list[_Run], legacy: bool) -> Iterator[_Run]:
    """Runs of EVT2.1 as runs of EVT2, joined where no wrap divides them. Each replaces the last."""
    room = np.empty(_EXPANDED_WORDS, np.uint32)
    for wrapped_us, group in groupby(runs, lambda run: run.wrapped_us):
        joined = list(group)
        high, has_triggers, n_words = joined[0].high, any(run.has_triggers for run in joined), 0
        for words, *_ in joined:
            while len(words):
                n_read, n_words = _expand(words, legacy, room, n_words)
                if len(words := words[n_read:]):
                    yield _Run(room[:n_words], high, wrapped_us, has_triggers)
                    high, n_words = _survey(room[:n_words], high)[2], 0
        yield _Run(room[:n_words], high, wrapped_us, has_triggers)


def _decode(run: _Run) -> list[Surveyed | Triggers]:
    events = _pick(run, _EVENT_KINDS)
    if not run.has_triggers:
        return [events]
    # Read as an event, a trigger has its level and the low bits of its channel in y.
    found = _pick(run, _TRIGGER_KINDS).events
    return [Triggers.from_edges(found.t, found.y & 1, (found.y >> 8 | found.x << 3) & 0x1F), events]


def _runs(blocks: Iterable[Array], as_evt2: Callable[[Array], Array]) -> Iterator[_Run]:
    """`as_evt2` gives the part of each word that is laid out as in EVT2."""
    high = wrapped_us = 0
    for words in from_first_time_high(blocks, as_evt2):
        has_triggers, top_high, last_high = _survey(as_evt2(words), high)
        parts = np.split(words, _wraps(as_evt2(words), high)) if top_high >= _WRAP_FALL else [words]
        for number, part in enumerate(parts):
            # A part after a wrap opens with its own TIME_HIGH.
            wrapped_us += _CLOCK_RANGE_US * (number > 0)
            yield _Run(part, high, wrapped_us, has_triggers)
        high = last_high


def _wraps(words: Array, previous_high: int) -> Array:
    positions = np.flatnonzero(words >> 28 == _TIME_HIGH)
    rises = np.diff(words[positions].astype(np.int64) & _HIGH_MASK, prepend=previous_high)
    return positions[rises <= -_WRAP_FALL]


def _pick(run: _Run, kinds: tuple[int, int]) -> Surveyed:
    """The words whose kind is in a range."""
    room = Events.empty(len(run.words))
    n_found, in_order, x_max, y_max = _scan(
        run.words, run.high, run.wrapped_us, *kinds, room.t, room.x, room.y, room.p
    )
    return Surveyed(filled(room, n_found), in_order, (x_max + 1, y_max + 1))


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
def _without_masks(words: Array, legacy: bool) -> Array:
    halves, shift = np.empty(len(words), np.uint32), np.uint64(0 if legacy else 32)
    for index in range(len(words)):
        halves[index] = words[index] >> shift
    return halves


@njit(cache=True, nogil=True)
def _lowest_event(word: Any, mask: Any) -> Any:
    """The EVT2 word for a mask's lowest bit, whose place is its exponent as a float."""
    place = np.float32(np.int32(mask & -mask)).view(np.uint32) >> 23 & 0xFF
    # Capped, so that a damaged word lands outside the sensor and not back inside it.
    x = min(np.uint32((word >> 11 & _MAX_X) + place - 127), np.uint32(_MAX_X))
    return np.uint32(word & ~(_MAX_X << 11) | x << 11)


@njit(cache=True, nogil=True)
def _n_bits(mask: Any) -> Any:
    pairs = np.uint32(mask - (mask >> 1 & 0x55555555))
    nibbles = np.uint32((pairs & 0x33333333) + (pairs >> 2 & 0x33333333))
    return np.uint32(np.uint32(nibbles + (nibbles >> 4) & 0x0F0F0F0F) * np.uint32(0x01010101)) >> 24


@njit(cache=True, nogil=True)
def _expand(words: Array, legacy: bool, expanded: Array, n_filled: int) -> tuple[int, int]:
    """Fill `expanded` as far as it goes, and return the words read and the words that it holds.

    A loop over each mask's bits would end at random, and so be mispredicted. Instead, each round
    writes one more event of every word that still has one.
    """
    word_shift, mask_shift = np.uint64(0 if legacy else 32), np.uint64(32 if legacy else 0)
    bases, masks = np.empty(_TILE_WORDS, np.uint32), np.empty(_TILE_WORDS, np.uint32)
    counts, places, lowest = np.empty_like(bases), np.empty_like(bases), np.empty_like(bases)
    n_words = n_filled
    for tile in range(0, len(words), _TILE_WORDS):
        length = min(_TILE_WORDS, len(words) - tile)
        if n_words + 32 * length >= len(expanded):
            return tile, n_words
        for offset in range(length):
            both = words[np.uint64(tile + offset)]
            word = np.uint32(both >> word_shift)
            bases[offset] = word
            masks[offset] = np.uint32(both >> mask_shift) if word >> 28 < 2 else np.uint32(1)
        for offset in range(length):
            counts[offset] = _n_bits(masks[offset])
            lowest[offset] = _lowest_event(bases[offset], masks[offset])
        n_left = np.uint64(0)
        for offset in range(length):
            expanded[np.uint64(n_words)] = lowest[offset]
            places[n_left] = n_words * _TILE_WORDS + offset
            n_left += np.uint64(counts[offset] > 1)
            n_words += counts[offset]
        for offset in range(np.int64(n_left)):
            place, origin = places[offset] // _TILE_WORDS, places[offset] % _TILE_WORDS
            bases[offset], masks[offset], places[offset] = bases[origin], masks[origin], place
        step = 0
        while n_left:
            length, n_left, step = int(np.int64(n_left)), np.uint64(0), step + 1
            for offset in range(length):
                masks[offset] &= masks[offset] - 1
                lowest[offset] = _lowest_event(bases[offset], masks[offset])
            for offset in range(length):
                mask, place = masks[offset], places[offset]
                expanded[np.uint64(place + step)] = lowest[offset]
                bases[n_left], masks[n_left], places[n_left] = bases[offset], mask, place
                n_left += np.uint64(mask & mask - 1 != 0)
    return len(words), n_words
