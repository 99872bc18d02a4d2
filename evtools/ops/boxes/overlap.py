"""Finding the boxes that stand for one object."""

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import check_fraction
from evtools.ops.boxes.kernels import cluster

_LEAST_WEIGHT = 1e-9


def leaders(
    corners: Array,
    scores: Array,
    iou: float,
    groups: Array | None = None,
    protected: Array | None = None,
    *,
    fuses: bool = False,
) -> Array:
    """Greedy NMS within each group: for each box, the row of the box that stands for it.

    A box that is kept is its own leader, and any other has the best kept box that it overlaps
    by more than `iou`. Protected boxes rank first, and are always kept. With `fuses`, the
    clusters are those of weighted box fusion.
    """
    boxes, ranks = corner_rows(corners), np.asarray(scores, np.float64)
    groups = np.zeros(len(boxes), np.int64) if groups is None else np.asarray(groups, np.int64)
    safe = np.zeros(len(boxes), bool) if protected is None else np.asarray(protected, bool)
    if not ranks.shape == groups.shape == safe.shape == (len(boxes),):
        raise InputError(f"there must be one score and one group for each of {len(boxes):,} boxes")
    order = np.lexsort((-ranks, ~safe, groups))
    weights = fusion_weights(ranks[order]) if fuses else np.empty(0)
    found = np.empty(len(boxes), np.int64)
    found[order] = order[
        cluster(boxes[order], groups[order], safe[order], weights, check_fraction("--iou", iou))
    ]
    return found


def nms(corners: Array, scores: Array, iou: float, groups: Array | None = None) -> Array:
    """The rows that non-maximum suppression keeps, from the highest score down.

    `corners` is (N, 4): x1, y1, x2, y2. Boxes of different `groups` never suppress each other.
    """
    found = leaders(corners, scores, iou, groups)
    kept = np.flatnonzero(found == np.arange(len(found)))
    return kept[np.argsort(-np.asarray(scores, np.float64)[kept], kind="stable")]


def fusion_weights(scores: Array) -> Array:
    return np.maximum(scores, _LEAST_WEIGHT, dtype=np.float64)


def corner_rows(corners: Array) -> Array:
    boxes = np.array(corners, np.float64, order="C")
    if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4):
        raise InputError(f"boxes of shape {boxes.shape} are not rows of x1, y1, x2, y2")
    return boxes.reshape(-1, 4)
