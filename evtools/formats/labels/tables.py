"""What writers of labels share: one list of classes, file names, and counting what is lost."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evtools.core.classes import class_key
from evtools.core.columns import Array
from evtools.core.labels import (
    DEFAULT_SCORE,
    DEFAULT_SOURCE,
    N_LANDMARKS,
    NOT_COUNTED,
    Labels,
    class_names,
    column,
    landmarks_of,
)
from evtools.core.limits import Size
from evtools.core.samples import Boxes
from evtools.formats.labels.images import MODEL_SOURCE
from evtools.formats.labels.yolo_names import timed_name

# Classes known by number alone keep their numbers below this.
_MAX_KEPT_NUMBER = 10_000
_VISIBLE = 2


class Frames(NamedTuple):
    """A recording's frames: their times and, where each has one, their files."""

    times: Array = np.empty(0, np.int64)
    files: Sequence[str] = ()
    is_all: bool = True
    """If not, others may lie between these, so that their numbers are not known."""


@dataclass(frozen=True)
class Batch:
    """The labels for one output."""

    labels: Sequence[Labels]
    classes: Sequence[str]
    frames: Mapping[str, Frames] = field(default_factory=dict)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {class_key(name): place for place, name in enumerate(self.classes)}

    @cached_property
    def has_landmarks(self) -> bool:
        return any(np.isfinite(landmarks_of(each.boxes)).any() for each in self.labels)

    def class_places(self, boxes: Boxes) -> Array:
        """Each box's place in `classes`."""
        names = class_names(boxes).tolist()
        places = {name: self._places[class_key(name)] for name in set(names)}
        return np.array([places[name] for name in names], np.int32)

    def renumbered(self, boxes: Boxes) -> Boxes:
        places = self.class_places(boxes)
        return replace(boxes, class_id=places, class_name=np.array(self.classes, object)[places])

    def pictures(self, labels: Labels) -> list[str]:
        """A file name for each labelled time: its frame's own, or else one that tells the time."""
        frames = self.frames.get(labels.recording, Frames())
        own = dict(zip(frames.times.tolist(), frames.files, strict=False))
        stem = file_stem(labels.recording)
        if not own and len(frames.times) <= 1 and labels.times.tolist() == [0]:
            own = {0: f"{stem}.png"}
        return [own.get(t) or f"{timed_name(stem, t)}.png" for t in labels.times.tolist()]


def class_list(labels: Iterable[Labels], listed: Iterable[str] = ()) -> list[str]:
    """Each class once: those listed, and then the others in the order of their own numbers."""
    pairs: set[tuple[int, str]] = set()
    for each in labels:
        numbers = column(each.boxes, "class_id").tolist()
        pairs.update(zip(numbers, class_names(each.boxes).tolist(), strict=True))
    names: dict[str, str] = {}
    for name in [*listed, *(name for _, name in sorted(pairs))]:
        names.setdefault(class_key(name), name)
    if names and all(re.fullmatch(r"0|[1-9][0-9]*", name) for name in names.values()):
        last = max(map(int, names.values()))
        if last < _MAX_KEPT_NUMBER:
            return list(map(str, range(last + 1)))
    return list(names.values())


def file_stem(recording: str) -> str:
    """One part of a path, on any system."""
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|]', "-", recording) or "-"


def drawable(labels: Labels) -> Labels:
    """With corners in order, and without the rows of NaN that stand for a frame with no box."""
    rows = labels.boxes.descriptor
    is_box = np.isfinite(rows[:, :4].sum(axis=1))
    if is_box.all() and (rows[:, :2] <= rows[:, 2:4]).all():
        return labels
    corners = np.sort(rows[:, :4].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    boxes = replace(labels.boxes, descriptor=np.hstack([corners, rows[:, 4:]]))
    return replace(labels, boxes=boxes[is_box])


def extents(boxes: Boxes) -> Array:
    """Rows of x, y, width and height."""
    corners = boxes.descriptor[:, :4].astype(np.float64)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def clipped(boxes: Boxes, size: Size) -> Boxes:
    """Cut to the picture, and without those that have no area in it."""
    rows = boxes.descriptor.astype(np.float32)
    rows[:, :4] = rows[:, :4].clip(0, size * 2)
    return replace(boxes, descriptor=rows)[np.minimum(*(rows[:, 2:4] - rows[:, :2]).T) > 0]


def keypoints(landmarks: Array) -> Array:
    """Rows of x, y and visibility for each point, with zeros for one that is not known."""
    is_known = np.isfinite(landmarks).all(axis=2, keepdims=True)
    values = np.dstack([np.where(is_known, landmarks, 0), _VISIBLE * is_known])
    return values.reshape(-1, 3 * N_LANDMARKS)


def scores_as_text(boxes: Boxes) -> list[str]:
    """The shortest that read back as the same float32."""
    return np.nan_to_num(column(boxes, "score").astype(np.float32)).astype(str).tolist()


def count_lost(labels: Labels, *kinds: str) -> Counter[str]:
    """How many of these things the labels have, for a format that cannot carry them."""
    boxes = labels.boxes
    is_truth = column(boxes, "is_pseudo") == 0
    usual = np.where(is_truth, DEFAULT_SOURCE, MODEL_SOURCE)
    having = {
        "empty times": ~np.isin(labels.times, boxes.t),
        "sets of landmarks": np.isfinite(landmarks_of(boxes)).any(axis=(1, 2)),
        "sources": column(boxes, "source") != usual,
        "scores of true boxes": is_truth & (column(boxes, "score") != DEFAULT_SCORE),
        "counts of votes": column(boxes, "votes") > 0,
        "counts of events": column(boxes, "n_events") != NOT_COUNTED,
    }
    return Counter({kind: np.count_nonzero(having[kind]) for kind in kinds})
