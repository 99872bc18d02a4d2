"""Counting events by pixel, and telling the pixels that fire on their own."""

from itertools import product

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import Size, check_size
from evtools.ops.checks import kernel_columns

DEFAULT_RATIO = 5.0
# Added to the neighbours' count, so that chance among small counts makes no pixel hot.
_CHANCE_EVENTS = 3
# Two, so that the end of a thin line, or a pixel in one colour of a mosaic, has its like in reach.
_REACH = 2


class PixelCounter:
    """Adds up chunks of events in `counts`, which is (height, width)."""

    def __init__(self, size: Size) -> None:
        self._size = check_size(size)
        self.counts: Array = np.zeros(self._size[::-1], np.int64)

    def add(self, events: Events) -> None:
        _, x, y, _ = kernel_columns(events, self._size)
        _count(x, y, self.counts)


def find_hot_pixels(counts: Array, ratio: float = DEFAULT_RATIO) -> Array:
    """A mask of the pixels whose count is above `ratio * (n + 3)`.

    n is the second highest count among the 24 other pixels of the 5x5 square around the pixel:
    whatever is in the scene lights several pixels alike, while hot pixels come alone or in pairs.
    n is at least the mean count of the pixels that do not stand out so, since in a long recording
    a dark corner's lone noisy pixel stands out too.
    """
    counts = np.asarray(counts, np.float32)
    if counts.ndim != 2:
        raise InputError(f"counts must be (height, width), not of shape {counts.shape}")
    height, width = counts.shape
    rival_count = counts / np.float32(ratio) - _CHANCE_EVENTS
    padded = np.pad(counts, _REACH)
    n_rivals = np.zeros(counts.shape, np.uint8)
    for row, column in product(range(2 * _REACH + 1), repeat=2):
        if (row, column) != (_REACH, _REACH):
            n_rivals += padded[row : row + height, column : column + width] >= rival_count
    stands_out = n_rivals < 2
    if stands_out.all():
        # A sensor of one or two pixels has nothing to compare with.
        return ~stands_out
    return stands_out & (rival_count > counts.mean(where=~stands_out, dtype=np.float64))


def off_pixels(events: Events, pixels: Array) -> Array:
    """A mask of the events that lie on none of the pixels of a (height, width) mask."""
    _, x, y, _ = kernel_columns(events, (pixels.shape[1], pixels.shape[0]))
    keep = np.empty(len(x), np.bool_)
    _look_up(x, y, pixels, keep)
    return keep


@njit(cache=True, nogil=True)
def _count(x: Array, y: Array, counts: Array) -> None:
    for i in range(len(x)):
        counts[y[i], x[i]] += 1


@njit(cache=True, nogil=True)
def _look_up(x: Array, y: Array, pixels: Array, keep: Array) -> None:
    for i in range(len(x)):
        keep[i] = not pixels[y[i], x[i]]
