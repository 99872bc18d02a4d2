"""What the EVT2 and EVT3 decoders share."""

from collections.abc import Iterable, Iterator

import numpy as np

from evtools.core.columns import Array

# A word's kind is its top four bits, and this kind is the same in EVT2 and EVT3.
_TIME_HIGH = 0x8


def from_first_time_high(blocks: Iterable[Array]) -> Iterator[Array]:
    """The blocks without the words before the first TIME_HIGH, which have no time."""
    remaining = iter(blocks)
    for words in remaining:
        highs = np.flatnonzero(words >> (8 * words.itemsize - 4) == _TIME_HIGH)
        if len(highs):
            yield words[highs[0] :]
            break
    yield from remaining
