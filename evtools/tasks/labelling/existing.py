"""The labels that a recording already has, less those that a model made."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evtools.core.classes import ClassMap
from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.labels import DEFAULT_SCORE, Labels, class_names, column, join_boxes
from evtools.core.numbering import ClassNumbers
from evtools.core.samples import Boxes
from evtools.ops.boxes.ensemble import frame_and_class
from evtools.ops.boxes.overlap import leaders

# One label that came by two ways, rounded in a text file.
_SAME_IOU = 0.98


class Existing(NamedTuple):
    tables: list[Boxes]
    times: Array
    n_replaced: int


def existing_labels(given: Sequence[Labels], detector_names: Collection[str]) -> Existing:
    tables, times, n_replaced = [], [np.empty(0, np.int64)], 0
    for labels in given:
        is_pseudo = _are_pseudo(labels.boxes, detector_names)
        tables.append(labels.boxes[~is_pseudo])
        # That a model saw nothing in a frame is a pseudo-label too.
        times.append(tables[-1].t if is_pseudo.any() else labels.times)
        n_replaced += int(is_pseudo.sum())
    return Existing(list(filter(len, tables)), np.unique(np.concatenate(times)), n_replaced)


def _are_pseudo(boxes: Boxes, detector_names: Collection[str]) -> Array:
    if boxes.is_pseudo is not None:
        return column(boxes, "is_pseudo") != 0
    # Another program may have dropped the mark.
    return np.isin(column(boxes, "source"), list(detector_names)) & (column(boxes, "score") < 1)


def with_classes(boxes: Boxes, classes: ClassMap, detected: Sequence[str]) -> Boxes:
    """Each box with its new name. `detected` are the classes that the detectors give."""
    given, rows = np.unique(class_names(boxes), return_inverse=True)
    names = [classes.renamed(name) for name in given]
    is_unnamed = column(boxes, "class_name") == ""
    bare = [names[n] for n in np.unique(rows[is_unnamed]) if names[n] == given[n]]
    if bare := [name for name in bare if name not in detected]:
        if len(given) > 1 or len(detected) > 1:
            raise InputError(
                f"its existing labels have no name for class {bare[0]}, so they cannot be "
                f"compared with the detectors' boxes. Name it, as in --rename {bare[0]}="
                f"{detected[0] if detected else 'face'}"
            )
        names = list(detected) or names
    return replace(boxes, class_name=np.array(names, object)[rows])


def as_truth(tables: Sequence[Boxes], numbers: ClassNumbers) -> Boxes:
    """One table in time order, at full confidence. A label that several tables hold comes once."""
    truth = Boxes.empty()
    for table in tables:
        joined = join_boxes([truth, numbers.numbered(table)])
        is_earlier = np.arange(len(joined)) < len(truth)
        corners, ranks = joined.descriptor[:, :4], np.zeros(len(joined))
        heads = leaders(corners, ranks, _SAME_IOU, frame_and_class(joined), is_earlier)
        truth = joined[is_earlier | ~is_earlier[heads]]
    truth = replace(truth, score=np.full(len(truth), DEFAULT_SCORE, np.float32), n_events=None)
    return truth[truth.t.argsort(kind="stable")]
