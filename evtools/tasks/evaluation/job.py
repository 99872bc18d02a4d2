"""The whole job of `eval`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.classes import ClassList, ClassMap
from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError, note
from evtools.core.labels import DEFAULT_SCORE, NOT_COUNTED, class_names, column
from evtools.core.limits import check_fraction, check_positive
from evtools.core.output import publishing
from evtools.core.progress import Progress, silent
from evtools.core.wording import listed
from evtools.tasks.evaluation.classes import LEFT_OUT, match_classes
from evtools.tasks.evaluation.images import UNLABELLED, Matched, match_images
from evtools.tasks.evaluation.precision import COCO_MAX_BOXES, Table
from evtools.tasks.evaluation.scores import Entry, Scores, Truth, score_all
from evtools.tasks.evaluation.sides import (
    LabelSource,
    Predictions,
    Side,
    load_side,
    name_of,
    named_predictions,
    path_of,
)
from evtools.tasks.figures import figure_format
from evtools.tasks.opening import AnyPath

MERGE_IOU = 0.5


def evaluate(
    predictions: Predictions,
    truth: LabelSource,
    *,
    classes: ClassList | None = None,
    rename: ClassList | None = None,
    min_truth_score: float | None = None,
    min_events: int = 0,
    max_boxes: int | None = None,
    merge_iou: float | None = None,
    plot: AnyPath | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """`ap50`, `map`, `per_class` and counts, as `evtools eval --json` prints them.

    Each side is a path, a `Labels` or a list of `Labels`. Several predictions, in a list or by
    name in a dict, are merged by NMS, and each is also scored alone under `predictions`.
    """
    sources, mapping = named_predictions(predictions), ClassMap(classes, rename)
    for option, value in ("--min-truth-score", min_truth_score), ("--merge-iou", merge_iou):
        check_fraction(option, value or 0)
    for option, value in ("--min-events", min_events or None), ("--max-boxes", max_boxes):
        if value is not None:
            check_positive(option, value)
    if merge_iou is not None and len(sources) == 1:
        raise SettingsError("--merge-iou goes with several predictions")
    image_format = "" if plot is None else figure_format(plot)
    with ExitStack() as resources:
        true = load_side(name_of(truth, "the truth"), truth)
        if not len(true.boxes):
            raise InputError(f"{true.name}: has no boxes to score against. Give the truth last")
        sides = [load_side(name, source, path_of(truth)) for name, source in sources]
        if plot is not None:
            inputs = filter(None, map(path_of, [truth, *(source for _, source in sources)]))
            staged = resources.enter_context(publishing(Path(plot), force=force, inputs=inputs))
        matches = [match_images(side, true) for side in sides]
        names, (true_classes, *their_classes) = match_classes(true, sides, mapping)
        true_table = _truth_table(true, true_classes, min_truth_score, min_events)
        entries = [
            Entry(side.name, _table(side, matched, numbers), matched.of_images)
            for side, matched, numbers in zip(sides, matches, their_classes, strict=True)
        ]
        if len(entries) > 1:
            entries.append(_merged(entries, MERGE_IOU if merge_iou is None else merge_iou))
        n_images = sum(len(each.times) for each in true.labels)
        scored = score_all(entries, Truth(true_table, n_images, names), max_boxes, progress)
        for side, scores in zip(sides, scored, strict=False):
            _report(side, true, scores)
        if plot is not None:
            from evtools.tasks.evaluation.plotting import plot_curves

            plot_curves(scored, staged, image_format)
    alone = [{"name": each.name, **each.summary} for each in scored[:-1]]
    return scored[-1].summary | ({"predictions": alone} if alone else {})


def _table(side: Side, matched: Matched, classes: Array, is_ignored: Any = False) -> Table:
    boxes = side.boxes
    table = Table(
        matched.of_boxes,
        boxes.descriptor[:, :4].astype(np.float64),
        column(boxes, "score").astype(np.float64),
        classes,
        column(boxes, "is_crowd") != 0,
        np.full(len(boxes), is_ignored),
    )
    return table[classes != LEFT_OUT]


def _truth_table(truth: Side, classes: Array, min_score: float | None, min_events: int) -> Table:
    counts = column(truth.boxes, "n_events")
    is_counted = counts != NOT_COUNTED
    if min_events and not is_counted.any():
        raise InputError(
            f"{truth.name}: does not say how many events its boxes hold, which --min-events needs. "
            "`evtools pseudolabel` counts them in a recording with events"
        )
    if min_events and not is_counted.all():
        note(f"{truth.name}: --min-events keeps {np.sum(~is_counted):,} boxes that have no count")
    if min_score is not None:
        # Scores are stored as float32, in which 0.7 is less than 0.7.
        is_sure = column(truth.boxes, "score").astype(np.float32) >= np.float32(min_score)
        classes = np.where(is_sure, classes, LEFT_OUT)
    table = _table(truth, match_images(truth, truth), classes, is_counted & (counts < min_events))
    if (table.is_crowd | table.is_ignored).all():
        names = listed(sorted(set(class_names(truth.boxes))))
        raise InputError(
            f"{truth.name}: none of its boxes, of {names}, is left to score against. Check "
            "--classes, --min-truth-score and --min-events; crowds do not count"
        )
    return replace(table, is_ignored=table.is_crowd | table.is_ignored)


def _merged(entries: Sequence[Entry], iou: float) -> Entry:
    # Imported here, since it loads numba.
    from evtools.ops.boxes.overlap import nms

    every = Table.concatenate([entry.boxes for entry in entries])
    labelled = every[every.t != UNLABELLED]
    groups = labelled.t << 32 | labelled.class_number
    kept = labelled[nms(labelled.corners, labelled.score, iou, groups)]
    images = np.concatenate([entry.images for entry in entries])
    return Entry("Combined", Table.concatenate([kept, every[every.t == UNLABELLED]]), images)


def _report(side: Side, truth: Side, scores: Scores) -> None:
    counts = scores.summary
    if counts["n_images_missing"]:
        note(
            f"{side.name}: has no entry for {counts['n_images_missing']:,} of the "
            f"{counts['n_images']:,} images in {truth.name}. Their boxes count as misses"
        )
    if counts["n_images_unlabelled"]:
        note(
            f"{side.name}: {counts['n_images_unlabelled']:,} of its images are not in "
            f"{truth.name}. Their {counts['n_predicted_unlabelled']:,} boxes are not scored"
        )
    if scores.is_past_coco_cap:
        note(
            f"{side.name}: has over {COCO_MAX_BOXES} boxes of a class in an image, and all are "
            f"scored. To compare with published COCO figures, give --max-boxes {COCO_MAX_BOXES}"
        )
    is_pseudo = column(side.boxes, "is_pseudo") != 0
    if is_pseudo.any() and not is_pseudo.all():
        note(
            f"{side.name}: {np.sum(~is_pseudo):,} of its boxes are existing labels, and not a "
            "model's. If they are the truth's, the figures are too high"
        )
    ours, theirs = (column(each.boxes, "score") for each in (side, truth))
    if len(ours) and (ours == DEFAULT_SCORE).all() and (theirs != DEFAULT_SCORE).any():
        note(f"{side.name}: has no scores, while {truth.name} has. The truth should come last")
