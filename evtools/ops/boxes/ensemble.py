"""Merging the boxes of several detectors and the existing labels: section 2.3 of MS-EVS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evtools.core.choices import MergeName, check_choice
from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.core.labels import column, join_boxes
from evtools.core.limits import check_fraction, check_positive
from evtools.core.samples import Boxes
from evtools.ops.boxes.overlap import fusion_weights, leaders

MAX_GAP = 100
_USUAL_GAP, _USUAL_LENGTH = 3, 2
# One label that came by two ways, rounded in a text file.
_SAME_IOU = 0.98


@dataclass(frozen=True)
class Ensemble:
    """How boxes become labels; the defaults are the paper's. See docs/pseudolabel.md.

    `temporal` fills gaps of up to `max_gap` frames, and drops objects that were found in fewer
    than `min_length` frames. Either of those two also turns it on.
    """

    iou: float = 0.3
    merge: MergeName = "nms"
    min_votes: int = 1
    temporal: bool = False
    max_gap: int | None = None
    min_length: int | None = None

    def __post_init__(self) -> None:
        check_fraction("--iou", self.iou)
        check_choice("--merge", self.merge, MergeName)
        check_positive("--min-votes", self.min_votes)
        if self.max_gap:
            check_positive("--max-gap", self.max_gap, MAX_GAP)
        if self.min_length is not None:
            check_positive("--min-length", self.min_length)
        if self.merge == "none" and (self.over_time or self.min_votes > 1):
            raise SettingsError(
                "--merge none keeps every box. Leave out --min-votes and --temporal"
            )

    @property
    def over_time(self) -> tuple[int, int] | None:
        """The longest gap to fill and the shortest track to keep, if there is a pass over time."""
        if not self.temporal and self.max_gap is None and self.min_length is None:
            return None
        gap = _USUAL_GAP if self.max_gap is None else int(self.max_gap)
        return gap, int(self.min_length or _USUAL_LENGTH)


class Clusters:
    """The boxes of any number of frames, gathered by object. Classes go by `class_id`."""

    def __init__(self, truth: Boxes, found: Sequence[Boxes], ensemble: Ensemble) -> None:
        """`found` has a table for each detector."""
        self._ensemble = ensemble
        self._n_detectors = len(found)
        lengths = [len(table) for table in (truth, *found)]
        detectors = np.arange(-1, len(found)).repeat(lengths)
        self._is_truth = detectors < 0
        boxes = join_boxes([truth, *found])
        self._leaders = leaders(
            boxes.descriptor[:, :4],
            column(boxes, "score"),
            ensemble.iou,
            frame_and_class(boxes),
            self._is_truth,
            fuses=ensemble.merge == "wbf",
        )
        self._is_leader = self._leaders == np.arange(len(boxes))
        voted = np.zeros((len(boxes), len(found)), bool)
        voted[self._leaders[~self._is_truth], detectors[~self._is_truth]] = True
        self.candidates = replace(
            boxes,
            is_pseudo=(~self._is_truth).astype(np.uint8),
            votes=voted.sum(axis=1, dtype=np.uint8)[self._leaders],
        )
        """Every box, with the votes of its cluster."""

    @property
    def objects(self) -> Boxes:
        """The best box of each cluster, however few its votes."""
        return self.candidates[self._is_leader]

    def merged(self) -> Boxes:
        """The labels, in time order and then from the best down."""
        boxes, ensemble = self.candidates, self._ensemble
        if ensemble.merge != "none":
            is_voted = self._is_truth | (column(boxes, "votes") >= ensemble.min_votes)
            boxes = (self._fused() if ensemble.merge == "wbf" else boxes)[
                self._is_leader & is_voted
            ]
        return boxes[np.lexsort((-column(boxes, "score"), boxes.t))]

    def _fused(self) -> Boxes:
        """Right in the leaders' rows. An existing label stays as it is."""
        boxes, scores = self.candidates, column(self.candidates, "score")

        def mean(values: Array, weights: Array) -> Array:
            is_known = np.isfinite(values)
            sums, totals = (
                np.bincount(self._leaders, np.where(is_known, terms, 0), len(values))
                for terms in (values * weights, weights)
            )
            return np.divide(sums, totals, out=np.full(len(values), np.nan), where=totals > 0)

        weights = fusion_weights(scores)
        descriptor = np.stack([mean(values, weights) for values in boxes.descriptor.T], axis=1)
        score = mean(scores, np.ones(len(scores))) * column(boxes, "votes") / self._n_detectors
        descriptor[self._is_truth] = boxes.descriptor[self._is_truth]
        return replace(
            boxes,
            descriptor=descriptor.astype(boxes.descriptor.dtype),
            score=np.where(self._is_truth, scores, score).astype(np.float32),
        )


def joined_once(tables: Sequence[Boxes]) -> Boxes:
    """One table, without the boxes that an earlier table has too."""
    kept = join_boxes(tables[:1])
    for table in tables[1:]:
        joined = join_boxes([kept, table])
        is_earlier = np.arange(len(joined)) < len(kept)
        corners, ranks = joined.descriptor[:, :4], np.zeros(len(joined))
        heads = leaders(corners, ranks, _SAME_IOU, frame_and_class(joined), is_earlier)
        kept = joined[is_earlier | ~is_earlier[heads]]
    return kept


def frame_and_class(boxes: Boxes) -> Array:
    """A number that boxes share if they have one time and one class."""
    frames = np.unique(boxes.t, return_inverse=True)[1]
    known, classes = np.unique(column(boxes, "class_id"), return_inverse=True)
    return frames * len(known) + classes
