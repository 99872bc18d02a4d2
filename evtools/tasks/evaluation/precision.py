"""Precision and recall of one class, from pycocotools, which is given only what it needs."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from evtools.core.columns import Array, Columns

COCO_MAX_BOXES = 100
# pycocotools keeps Python objects for each box, so it gets a few images at a time.
_BLOCK_IMAGES = 500
_POOLED_BOXES = 50
# It has no flag for a box to ignore, but it ignores those whose area is out of range.
_AREAS, _IGNORED_AREA = [0, np.inf], -1
_UNCAPPED = 2**62
_PRINTING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Table(Columns):
    """Boxes as they are scored. `t` is the image's number."""

    corners: Array
    score: Array
    class_number: Array
    is_crowd: Array
    is_ignored: Array


class Curve(NamedTuple):
    precision: Array
    """(10, 101): for each IoU from 0.5 to 0.95, at each recall from 0 to 1."""
    recall: Array
    """(10,): the highest that is reached."""


def ranks_in_image(predicted: Table) -> Array:
    """Each box's place by score among those of its image and class, from 0."""
    order = np.lexsort((-predicted.score, predicted.t, predicted.class_number))
    groups = np.column_stack([predicted.t, predicted.class_number])[order]
    rows = np.arange(len(order))
    opens = np.diff(groups, axis=0, prepend=groups[:1]).any(axis=1)
    ranks = np.empty_like(rows)
    ranks[order] = rows - np.maximum.accumulate(rows * opens)
    return ranks


def curve_of(predicted: Table, truth: Table, advance: Callable[[int], None]) -> Curve:
    """For one class, of which the truth must have a box that counts."""
    predicted = _pooled(predicted, truth)
    tables = [table[table.t.argsort(kind="stable")] for table in (truth, predicted)]
    images = np.union1d(predicted.t, truth.t)
    matches = []
    for block in np.split(images, range(_BLOCK_IMAGES, len(images), _BLOCK_IMAGES)):
        parts = [table[slice(*table.t.searchsorted([block[0], block[-1] + 1]))] for table in tables]
        with _silenced():
            scorer = COCOeval(*map(_data_set, parts), "bbox")
            vars(scorer.params).update(
                imgIds=block.tolist(), catIds=[1], areaRng=[_AREAS], maxDets=[_UNCAPPED]
            )
            scorer.evaluate()
        matches.append(_joined(scorer.evalImgs))
        advance(sum(map(len, parts)))
    scorer.evalImgs = [_joined(matches)] + [None] * (len(block) - 1)
    with _silenced():
        scorer.accumulate()
    return Curve(scorer.eval["precision"][:, :, 0, 0, 0], scorer.eval["recall"][:, 0, 0, 0])


def _pooled(predicted: Table, truth: Table) -> Table:
    """Boxes in images with no truth are false wherever they are, so they share a few images."""
    # Equal scores go by image, which ranks keep when boxes move.
    ranked = predicted[np.lexsort((predicted.t, -predicted.score))]
    is_false = ~np.isin(ranked.t, truth.t)
    images = np.where(is_false, -1 - is_false.cumsum() // _POOLED_BOXES, ranked.t)
    return replace(ranked, t=images, score=-np.arange(len(ranked)))


@contextmanager
def _silenced() -> Iterator[None]:
    """pycocotools reports each step on standard output, where the results go."""
    with _PRINTING, redirect_stdout(io.StringIO()):
        yield


def _data_set(table: Table) -> COCO:
    corners = table.corners
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    areas = np.where(table.is_ignored, _IGNORED_AREA, 1)
    rows = zip(
        *(c.tolist() for c in (table.t, boxes, table.score, areas, table.is_crowd)), strict=True
    )
    data = COCO()
    # Ids start at 1, since a match with id 0 reads as no match.
    data.dataset = {
        "categories": [{"id": 1}],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": 1,
                "bbox": box,
                "score": score,
                "area": area,
                "iscrowd": is_crowd,
            }
            for number, (image, box, score, area, is_crowd) in enumerate(rows, 1)
        ],
    }
    data.createIndex()
    return data


def _joined(matches: list[dict[str, Any]]) -> dict[str, Array]:
    """The matches of several images as those of one, which `accumulate` would make of them."""
    keys = "dtScores", "dtMatches", "dtIgnore", "gtIgnore"
    return {key: np.concatenate([each[key] for each in matches], axis=-1) for key in keys}
