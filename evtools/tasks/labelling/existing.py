"""The labels that a recording already has, less those that a model made."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.classes import ClassMap
from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import (
    DEFAULT_SCORE,
    DESCRIPTOR_WIDTH,
    Labels,
    class_names,
    column,
    landmarks_of,
)
from evtools.core.numbering import ClassNumbers
from evtools.core.samples import Boxes
from evtools.formats.labels.tables import drawable
from evtools.ops.boxes.ensemble import joined_once


class Existing(NamedTuple):
    tables: list[Boxes]
    times: Array
    n_replaced: int


def existing_labels(given: Sequence[Labels], frame_times: Array) -> Existing:
    tables, times, n_replaced = [], [np.empty(0, np.int64)], 0
    for labels in map(drawable, given):
        is_pseudo = column(labels.boxes, "is_pseudo") != 0
        truth = labels.boxes[~is_pseudo]
        # That a model saw nothing in a frame is a pseudo-label too. It labels only frames.
        may_be_a_models = is_pseudo.any() or not len(truth)
        times += [truth.t, np.setdiff1d(labels.times, frame_times if may_be_a_models else truth.t)]
        tables += [truth] if len(truth) else []
        n_replaced += int(is_pseudo.sum())
    # Of a label that comes twice, the first is kept.
    tables.sort(key=lambda table: np.isnan(landmarks_of(table)).all())
    return Existing(tables, np.unique(np.concatenate(times)), n_replaced)


def with_classes(boxes: Boxes, classes: ClassMap, detected: Sequence[str], path: Path) -> Boxes:
    """Each box with its new name. `detected` are the classes that the detectors give."""
    if (width := boxes.descriptor.shape[1]) not in (4, DESCRIPTOR_WIDTH):
        raise InputError(
            f"{path}: its boxes have {width} columns, and not 4, or {DESCRIPTOR_WIDTH} with "
            "landmarks. Store them so, or give --ignore-own-labels"
        )
    given, rows = np.unique(class_names(boxes), return_inverse=True)
    names = [classes.renamed(name) for name in given]
    is_unnamed = column(boxes, "class_name") == ""
    bare = [names[n] for n in np.unique(rows[is_unnamed]) if names[n] == given[n]]
    if detected and (bare := [name for name in bare if name not in detected]):
        # A lone class is 1 in COCO and MOT, and 0 elsewhere.
        if names not in (["0"], ["1"]) or len(detected) > 1:
            raise InputError(
                f"{path}: its existing labels have no name for class {bare[0]}, so they cannot be "
                f"compared with the detectors' boxes. Name it, as in --rename {bare[0]}="
                f"{detected[0]}"
            )
        names = list(detected)
        note(
            f"unnamed labels are taken as {names[0]}. If they are not, give --rename {bare[0]}=NAME"
        )
    return replace(boxes, class_name=np.array(names, object)[rows])


def as_truth(tables: Sequence[Boxes], numbers: ClassNumbers) -> Boxes:
    """One table in time order, at full confidence. A label that several tables hold comes once."""
    truth = joined_once([numbers.numbered(table) for table in tables])
    truth = replace(truth, score=np.full(len(truth), DEFAULT_SCORE, np.float32), n_events=None)
    return truth[truth.t.argsort(kind="stable")]
