"""Counting the events inside boxes."""

from collections.abc import Iterable

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.samples import Boxes
from evtools.ops.checks import plain_columns

_LAST_PIXEL = np.iinfo(np.uint16).max


def events_in_boxes(chunks: Iterable[Events], boxes: Boxes, duration_us: int) -> Array:
    """For each box, the events of `[t - duration, t]` whose pixel's centre is inside it.

    The boxes, and the events within each chunk, are in time order.
    """
    corners = np.nan_to_num(boxes.descriptor[:, :4].astype(np.float64))
    pixels = np.ceil(corners - 0.5).clip(0, _LAST_PIXEL).astype(np.uint16)
    counts = np.zeros(len(boxes), np.int64)
    for events in filter(len, chunks):
        t, x, y, _ = plain_columns(events)
        rows = slice(*boxes.t.searchsorted([t[0], t[-1] + duration_us + 1]))
        starts, stops = (t.searchsorted(boxes.t[rows] + edge) for edge in (-duration_us, 1))
        _count(x, y, starts, stops, pixels[rows], counts[rows])
    return counts


@njit(cache=True, nogil=True)
def _count(x: Array, y: Array, starts: Array, stops: Array, pixels: Array, counts: Array) -> None:
    for row in range(len(counts)):
        left, top, right, bottom = pixels[row, 0], pixels[row, 1], pixels[row, 2], pixels[row, 3]
        xs, ys = x[starts[row] : stops[row]], y[starts[row] : stops[row]]
        inside = 0
        for n in range(len(xs)):
            inside += (left <= xs[n]) & (xs[n] < right) & (top <= ys[n]) & (ys[n] < bottom)
        counts[row] += inside
