"""What the EVT2 and EVT3 decoders share."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from evtools.core.columns import Array

# A word's kind is its top four bits, and these kinds are the same in EVT2 and EVT3.
TIME_HIGH, TRIGGER = 0x8, 0xA


def from_first_time_high(
    blocks: Iterable[Array], with_kind: Callable[[Array], Array] = lambda words: words
) -> Iterator[Array]:
    """The blocks without the words before the first TIME_HIGH, which have no time."""
    remaining = iter(blocks)
    for words in remaining:
        highs = np.flatnonzero(_kinds(with_kind(words)) == TIME_HIGH)
        if len(highs):
            yield words[highs[0] :]
            break
    yield from remaining


def has_trigger(words: Array) -> bool:
    return bool((_kinds(words) == TRIGGER).any())


def _kinds(words: Array) -> Array:
    return words >> (8 * words.itemsize - 4)
