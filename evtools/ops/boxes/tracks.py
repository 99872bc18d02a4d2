"""The pass over time: dropping flickers, and filling short gaps."""

from dataclasses import replace

import numpy as np

from evtools.core.columns import Array
from evtools.core.labels import column, join_boxes
from evtools.core.samples import Boxes
from evtools.ops.boxes.ensemble import frame_and_class
from evtools.ops.boxes.kernels import link
from evtools.ops.boxes.overlap import corner_rows, leaders

FILLED_SOURCE = "interpolated"


def steadied(boxes: Boxes, times: Array, max_gap: int, min_length: int, iou: float) -> Boxes:
    """Boxes in time order, after following them through the frames at `times`.

    Only pseudo-labels are dropped. A filled box gives way to any that it overlaps by `iou`.
    """
    is_followed = np.isin(boxes.t, times) & (column(boxes, "is_crowd") == 0)
    followed = boxes[is_followed]
    frames = times.searchsorted(followed.t)
    classes = column(followed, "class_id").astype(np.int64)
    previous = link(corner_rows(followed.descriptor[:, :4]), frames, classes, max_gap)

    tracks = _first_rows(previous)
    has_truth = np.bincount(tracks, column(followed, "is_pseudo") == 0) > 0
    is_real = (has_truth | (np.bincount(tracks) >= min(min_length, len(times))))[tracks]
    is_kept = ~is_followed
    is_kept[is_followed] = is_real

    filled = _between(followed, times, frames, np.where(is_real, previous, -1))
    joined = join_boxes([boxes[is_kept], filled])
    is_found = np.arange(len(joined)) < is_kept.sum()
    corners, scores = joined.descriptor[:, :4], column(joined, "score")
    heads = leaders(corners, scores, iou, frame_and_class(joined), is_found)
    rows = np.flatnonzero(heads == np.arange(len(joined)))
    return joined[rows[joined.t[rows].argsort(kind="stable")]]


def _first_rows(previous: Array) -> Array:
    """For each row, the first of its track. Each round doubles how far back a row points."""
    first = np.where(previous < 0, np.arange(len(previous)), previous)
    while not np.array_equal(earlier := first[first], first):
        first = earlier
    return first


def _between(boxes: Boxes, times: Array, frames: Array, previous: Array) -> Boxes:
    """A box for each frame that lies between two linked boxes, moving evenly in time."""
    n_missing = np.where(previous < 0, 0, frames - frames[previous] - 1)
    after = np.arange(len(boxes)).repeat(n_missing)
    before = previous[after]
    t = times[frames[after] - (n_missing.cumsum()[after] - np.arange(len(after)))]
    share = ((t - boxes.t[before]) / (boxes.t[after] - boxes.t[before]))[:, np.newaxis]
    descriptor = (1 - share) * boxes.descriptor[before] + share * boxes.descriptor[after]
    scores = column(boxes, "score")
    return replace(
        boxes[after],
        t=t,
        descriptor=descriptor.astype(boxes.descriptor.dtype),
        score=np.minimum(scores[before], scores[after]),
        source=np.full(len(t), FILLED_SOURCE, object),
        is_pseudo=np.ones(len(t), np.uint8),
        votes=np.zeros(len(t), np.uint8),
    )
