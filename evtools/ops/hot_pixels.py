"""Counting events by pixel, and telling the pixels that fire on their own."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import Size, check_pixels
from evtools.ops.checks import kernel_columns, plain_columns
from evtools.ops.selecting import rows_of

DEFAULT_RATIO = 5.0
# Added to the neighbours' count, so that chance among small counts makes no pixel hot.
_CHANCE_EVENTS = 3
# Two, so that the end of a thin line, or a pixel in one colour of a mosaic, has its like in reach.
_REACH = 2
_TILE_EVENTS = 128


class PixelCounter:
    """Adds up chunks of events in `counts`, which is (height, width)."""

    def __init__(self, size: Size) -> None:
        self.counts: Array = np.zeros(check_pixels(size)[::-1], np.int64)

    def add(self, events: Events) -> None:
        _visit(events, self.counts, None)


def find_hot_pixels(counts: Array, ratio: float = DEFAULT_RATIO) -> Array:
    """A mask of the pixels whose count is above `ratio * (n + 3)`.

    n is the second highest count among the 24 other pixels of the 5x5 square around the pixel:
    whatever is in the scene lights several pixels alike, while hot pixels come alone or in pairs.
    n is at least the mean count of the pixels that do not stand out so, since in a long recording
    a dark corner's lone noisy pixel stands out too.
    """
    counts = np.ascontiguousarray(counts, np.int64)
    if counts.ndim != 2:
        raise InputError(f"counts must be (height, width), not of shape {counts.shape}")
    hot = np.zeros(counts.shape, np.bool_)
    _mark_outstanding(counts, float(ratio), hot)
    pixels = np.flatnonzero(hot)
    highs = counts.take(pixels)
    n_others = counts.size - len(highs)
    # A sensor of one or two pixels has no others to compare with.
    mean = (counts.sum() - highs.sum()) / n_others if n_others else np.inf
    hot.flat[pixels] = highs > ratio * (mean + _CHANCE_EVENTS)
    return hot


def rows_off(events: Events, pixels: Array) -> Array:
    """The rows of the events that lie on none of the pixels of a (height, width) mask."""
    keep = np.empty(len(events), np.bool_)
    _visit(events, pixels, keep)
    return rows_of(keep)


def _visit(events: Events, grid: Array, keep: Array | None) -> None:
    _, x, y, _ = plain_columns(events)
    if not _count_or_look_up(x, y, grid, keep):
        kernel_columns(events, (grid.shape[1], grid.shape[0]))


@njit(cache=True, nogil=True)
def _count_or_look_up(x: Array, y: Array, grid: Array, keep: Array | None) -> bool:
    """Add events to `grid`, or mark in `keep` those that miss it. False if one is outside."""
    height, width = grid.shape
    cells, pixels = grid.reshape(-1), np.empty(_TILE_EVENTS, np.uint32)
    for tile in range(0, len(x), _TILE_EVENTS):
        start, length = np.uint64(tile), np.uint64(min(_TILE_EVENTS, len(x) - tile))
        max_x = max_y = np.uint16(0)
        for i in range(length):
            max_x, max_y = max(max_x, x[start + i]), max(max_y, y[start + i])
            pixels[i] = y[start + i] * np.uint64(width) + x[start + i]
        if max_x >= width or max_y >= height:
            return False
        for i in range(length):
            if keep is None:
                cells[pixels[i]] += 1
            else:
                keep[start + i] = not cells[pixels[i]]
    return True


@njit(cache=True, nogil=True)
def _mark_outstanding(counts: Array, ratio: float, hot: Array) -> None:
    height, width = counts.shape
    floor = int(ratio * _CHANCE_EVENTS)
    for y in range(height):
        for x in range(width):
            if counts[y, x] <= floor:
                continue
            n_alike, alike_count = 0, np.int64(np.ceil(counts[y, x] / ratio)) - _CHANCE_EVENTS
            for row in range(max(y - _REACH, 0), min(y + _REACH + 1, height)):
                for column in range(max(x - _REACH, 0), min(x + _REACH + 1, width)):
                    n_alike += counts[np.uint64(row), np.uint64(column)] >= alike_count
                if n_alike > 2:
                    break
            # The pixel itself, and a hot partner.
            hot[y, x] = n_alike <= 2
