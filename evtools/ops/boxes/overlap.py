"""How boxes overlap. A kernel's helpers must be in its file, so all that need IoU are here."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError


def check_fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise SettingsError(f"{name} must be from 0 to 1, not {value}")
    return float(value)


def leaders(
    corners: Array,
    scores: Array,
    iou: float,
    groups: Array | None = None,
    protected: Array | None = None,
) -> Array:
    """Greedy NMS within each group: for each box, the row of the box that stands for it.

    A box that is kept is its own leader, and any other has the best kept box that it overlaps
    by more than `iou`. Protected boxes rank first, and are always kept.
    """
    boxes = _corners(corners)
    groups = np.zeros(len(boxes), np.int64) if groups is None else np.asarray(groups, np.int64)
    safe = np.zeros(len(boxes), bool) if protected is None else np.asarray(protected, bool)
    if not np.shape(scores) == groups.shape == safe.shape == (len(boxes),):
        raise InputError(f"there must be one score and one group for each of {len(boxes):,} boxes")
    order = np.lexsort((-np.asarray(scores, np.float64), ~safe, groups))
    found = np.empty(len(boxes), np.int64)
    found[order] = order[
        _suppress(boxes[order], groups[order], safe[order], check_fraction("the IoU", iou))
    ]
    return found


def nms(corners: Array, scores: Array, iou: float, groups: Array | None = None) -> Array:
    """The rows that non-maximum suppression keeps, from the highest score down."""
    found = leaders(corners, scores, iou, groups)
    kept = np.flatnonzero(found == np.arange(len(found)))
    return kept[np.argsort(-np.asarray(scores, np.float64)[kept], kind="stable")]


def _corners(corners: Array) -> Array:
    boxes = np.array(corners, np.float64, order="C")
    if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4):
        raise InputError(f"boxes of shape {boxes.shape} are not rows of x1, y1, x2, y2")
    return boxes.reshape(-1, 4)


@njit(cache=True, nogil=True)
def _iou(a: Array, b: Array) -> float:
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    if not (width > 0 and height > 0):
        return 0.0
    shared = width * height
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@njit(cache=True, nogil=True)
def _suppress(boxes: Array, groups: Array, protected: Array, iou: float) -> Array:
    found = np.arange(len(boxes))
    for best in range(len(boxes)):
        if found[best] != best:
            continue
        for row in range(best + 1, len(boxes)):
            if groups[row] != groups[best]:
                break
            if found[row] == row and not protected[row] and _iou(boxes[best], boxes[row]) > iou:
                found[row] = best
    return found
