"""The figures of one prediction, for each class and for all."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.progress import Progress
from evtools.tasks.evaluation.images import UNLABELLED
from evtools.tasks.evaluation.precision import (
    COCO_MAX_BOXES,
    Curve,
    Table,
    curve_of,
    ranks_in_image,
)


class Scores(NamedTuple):
    name: str
    summary: dict[str, Any]
    precisions: dict[str, Array]
    """At IoU 0.5 and recalls from 0 to 1, for each class that has truth."""
    is_past_coco_cap: bool


class Entry(NamedTuple):
    name: str
    boxes: Table
    images: Array
    """The number in the truth, or `UNLABELLED`, of each image that was looked at."""


class Truth(NamedTuple):
    boxes: Table
    n_images: int
    class_names: Sequence[str]


def score_all(
    entries: Sequence[Entry], truth: Truth, max_boxes: int | None, progress: Progress
) -> list[Scores]:
    n_done, n_all = 0, sum(len(entry.boxes) + len(truth.boxes) for entry in entries)

    def advance(n_boxes: int) -> None:
        nonlocal n_done
        n_done += n_boxes
        progress(n_done / n_all, n_done)

    return [_score(entry, truth, max_boxes, advance) for entry in entries]


def _score(
    entry: Entry, truth: Truth, max_boxes: int | None, advance: Callable[[int], None]
) -> Scores:
    labelled = entry.boxes[entry.boxes.t != UNLABELLED]
    ranks = ranks_in_image(labelled)
    scored = labelled if max_boxes is None else labelled[ranks < max_boxes]
    curves, per_class = {}, {}
    for number, name in enumerate(truth.class_names):
        ours, true = (table[table.class_number == number] for table in (scored, truth.boxes))
        # With nothing to find there is no recall, and so no AP.
        if not true.is_ignored.all():
            curves[name] = curve_of(ours, true, advance)
        per_class[name] = _figures([curves[name]] if name in curves else [], ours, true)
    is_unlabelled = entry.images == UNLABELLED
    summary = _figures(list(curves.values()), scored, truth.boxes) | {
        "n_images": truth.n_images,
        "n_images_missing": truth.n_images - len(np.unique(entry.images[~is_unlabelled])),
        "n_images_unlabelled": int(is_unlabelled.sum()),
        "n_predicted_unlabelled": len(entry.boxes) - len(labelled),
        "per_class": per_class,
    }
    precisions = {name: curve.precision[0] for name, curve in curves.items()}
    is_past_cap = max_boxes is None and ranks.max(initial=0) >= COCO_MAX_BOXES
    return Scores(entry.name, summary, precisions, is_past_cap)


def _figures(curves: list[Curve], predicted: Table, truth: Table) -> dict[str, Any]:
    def mean(values: list[Array]) -> float | None:
        # pycocotools adds 2e-16 to a divisor, which would leave a perfect score short of 1.
        return round(float(np.mean(values)), 15) if values else None

    return {
        "ap50": mean([curve.precision[0] for curve in curves]),
        "ap75": mean([curve.precision[5] for curve in curves]),
        "map": mean([curve.precision for curve in curves]),
        "recall50": mean([curve.recall[0] for curve in curves]),
        "n_truth": int(np.sum(~truth.is_ignored)),
        "n_truth_ignored": int(np.sum(truth.is_ignored)),
        "n_predicted": len(predicted),
    }
