"""The loops that compare boxes, each an (N, 4) float64 row of x1, y1, x2, y2."""

import numpy as np
from numba import njit

from evtools.core.columns import Array

# Boxes are linked after growing by this much of their size on each side, as small ones move fast.
_LINK_MARGIN = 0.25
_LINK_IOU = 0.25


@njit(cache=True, nogil=True)
def _iou(a: Array, b: Array) -> float:
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    if not (width > 0 and height > 0):
        return 0.0
    shared = width * height
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@njit(cache=True, nogil=True)
def cluster(boxes: Array, groups: Array, protected: Array, weights: Array, iou: float) -> Array:
    """Each row's leader. The rows are sorted by group, and then from the best down.

    A row joins the first leader that it overlaps. With `weights`, it joins the one that it
    overlaps most, and draws that one toward itself unless it is protected.
    """
    fuses = len(weights) > 0
    found, heads = np.arange(len(boxes)), np.empty(len(boxes), np.int64)
    fused, totals = boxes.copy(), weights.copy()
    n_heads = 0
    for row in range(len(boxes)):
        if row and groups[row] != groups[row - 1]:
            n_heads = 0
        most, n_rivals = iou, 0 if protected[row] else n_heads
        for head in heads[:n_rivals]:
            overlap = _iou(fused[head], boxes[row])
            if overlap > most:
                found[row], most = head, overlap
                if not fuses or protected[head]:
                    break
        head = found[row]
        if head == row:
            heads[n_heads] = row
            n_heads += 1
        elif fuses and not protected[head]:
            totals[head] += weights[row]
            for side in range(4):
                step = boxes[row, side] - fused[head, side]
                fused[head, side] += step * weights[row] / totals[head]
    return found


@njit(cache=True, nogil=True)
def link(boxes: Array, frames: Array, classes: Array, max_gap: int) -> Array:
    """For each row, the row before it in its track, or -1. The rows are sorted by frame."""
    grown = boxes.copy()
    for row in range(len(boxes)):
        for axis in range(2):
            margin = _LINK_MARGIN * (boxes[row, axis + 2] - boxes[row, axis])
            grown[row, axis] -= margin
            grown[row, axis + 2] += margin
    previous, is_continued = np.full(len(boxes), -1), np.zeros(len(boxes), np.bool_)
    velocity, expected = np.zeros((len(boxes), 2)), np.empty(4)
    oldest = start = 0
    while start < len(boxes):
        stop = start
        while stop < len(boxes) and frames[stop] == frames[start]:
            stop += 1
        while frames[start] - frames[oldest] > max_gap + 1:
            oldest += 1
        fits = np.zeros((start - oldest, stop - start))
        for end in range(oldest, start):
            steps = frames[start] - frames[end]
            for side in range(4):
                expected[side] = grown[end, side] + velocity[end, side % 2] * steps
            for row in range(start, stop):
                if classes[row] == classes[end] and not is_continued[end]:
                    fit = max(_iou(expected, grown[row]), _iou(grown[end], grown[row]))
                    fits[end - oldest, row - start] = fit
        # The best pair first, and so on.
        while fits.size and fits.max() > _LINK_IOU:
            earlier, later = divmod(int(fits.argmax()), stop - start)
            fits[earlier, :] = 0
            fits[:, later] = 0
            end, row = oldest + earlier, start + later
            previous[row], is_continued[end] = end, True
            for axis in range(2):
                shift = boxes[row, axis] + boxes[row, axis + 2]
                shift -= boxes[end, axis] + boxes[end, axis + 2]
                speed = shift / 2 / (frames[row] - frames[end])
                is_first = previous[end] < 0
                velocity[row, axis] = speed if is_first else (speed + velocity[end, axis]) / 2
        start = stop
    return previous
