"""Scoring networks on the pairs that were held out."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import groupby
from typing import Any
from warnings import catch_warnings

import numpy as np

from evtools.core.classes import ClassMap, class_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, Note, note
from evtools.core.labels import Labels, class_names, column, join_boxes
from evtools.core.wording import listed
from evtools.learn.detectors.pooled import Network, PooledDetector, Settings
from evtools.learn.grafting.detector import Grafted
from evtools.learn.grafting.graft import Graft
from evtools.learn.grafting.teachers import Teacher
from evtools.tasks.evaluation.job import evaluate
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.predicting import Predictor, timed_detections

TEACHER_CONFIDENCE = 0.5
# Of a grid's cells, in standard deviations of those that are not zero.
_WHITE = 2


class Judge:
    """Against `labels`, by the number of each scene, or else against the teacher's sure boxes.

    In all that it gives, a recording is named by that number.
    """

    def __init__(
        self,
        teacher: Teacher,
        pairs: Pairs,
        numbers: Array,
        labels: Mapping[int, Labels],
        classes: ClassMap,
        settings: Settings,
    ) -> None:
        self._teacher, self.pairs, self._settings = teacher, pairs, settings
        self.predictor = Predictor(classes)
        rows = pairs.rows[numbers]
        is_labelled = np.zeros(len(rows), bool)
        for scene, each in labels.items():
            is_labelled |= (rows.scene == scene) & np.isin(rows.t, each.times)
        self.has_labels = bool(is_labelled.any())
        if labels and not self.has_labels:
            note("no held-out frame is at a labelled time, so the labels are not scored against")
        self.numbers = numbers[is_labelled] if self.has_labels else numbers
        self.of_teacher = self._teacher_on(self._frame, "teacher")
        if self.has_labels:
            self.truth = [self._true(labels[int(each.recording)], each) for each in self.of_teacher]
        else:
            self.truth = [sure(each, TEACHER_CONFIDENCE) for each in self.of_teacher]
        self._check_classes()

    @property
    def against(self) -> str:
        if not self.has_labels:
            return "teacher"
        is_pseudo = column(join_boxes([each.boxes for each in self.truth]), "is_pseudo")
        return "pseudo-labels" if is_pseudo.any() else "labels"

    def of_graft(self, graft: Graft, numbers: Array | None = None) -> list[Labels]:
        pairs = self.pairs
        network = Grafted(self._teacher, graft, pairs.input, pairs.channels, self._settings)
        seen = self.as_picture if pairs.input.kind == "frames" else pairs.network_input
        return self._predicted(network, seen, "graft", self.numbers if numbers is None else numbers)

    def of_ungrafted(self) -> list[Labels]:
        return self._teacher_on(self.as_picture, "ungrafted")

    def as_picture(self, number: int) -> Array:
        return as_picture(self.pairs.input.without_context(self.pairs.network_input(number)))

    def score(self, predicted: Sequence[Labels]) -> dict[str, Any] | None:
        """On the frames that were predicted. None if they hold nothing to find."""
        times = {each.recording: each.times for each in predicted}
        truth = [each.only(times[each.recording]) for each in self.truth if each.recording in times]
        boxes = join_boxes([each.boxes for each in truth])
        if not (keys := set(map(class_key, class_names(boxes[column(boxes, "is_crowd") == 0])))):
            return None
        with catch_warnings(action="ignore", category=Note):
            return evaluate([_of_classes(each, keys) for each in predicted], truth)

    def _frame(self, number: int) -> Array:
        return as_picture(self.pairs.frame(number))

    def _teacher_on(self, seen: Callable[[int], Array], source: str) -> list[Labels]:
        network = self._teacher.adapter(deepcopy(self._teacher.network), self._settings)
        return self._predicted(network, seen, source, self.numbers)

    def _predicted(
        self, network: Network, seen: Callable[[int], Array], source: str, numbers: Array
    ) -> list[Labels]:
        rows = self.pairs.rows
        detector = PooledDetector(source, str, lambda: network, self._settings)
        inputs = ((number, seen(number)) for number in numbers.tolist())
        found = timed_detections(detector, inputs, self.predictor.confidence)
        return [
            self.predictor.labels(
                str(scene),
                self.pairs.scenes[scene].size,
                ((int(rows.t[number]), boxes) for number, boxes in group),
                source,
            )
            for scene, group in groupby(found, lambda each: int(rows.scene[each[0]]))
        ]

    def _true(self, labels: Labels, predicted: Labels) -> Labels:
        """Under the classes' new names."""
        labels = labels.only(predicted.times)
        names = np.array(
            [self.predictor.classes(name) or "" for name in class_names(labels.boxes)], object
        )
        boxes = replace(labels.boxes, class_name=names)[names != ""]
        return replace(labels, recording=predicted.recording, size=predicted.size, boxes=boxes)

    def _check_classes(self) -> None:
        known = {class_key(self.predictor.classes.renamed(name)) for name in self._teacher.classes}
        names = sorted({name for each in self.truth for name in class_names(each.boxes)})
        unknown = [name for name in names if class_key(name) not in known]
        if not unknown:
            return
        fix = f"Match them with the like of --rename '{unknown[0]}={self._teacher.classes[0]}'"
        if unknown == names:
            raise InputError(
                f"the labels have {listed(names, 8)}, and the teacher has none of those classes. "
                f"{fix}, or give --ignore-own-labels"
            )
        note(f"the teacher has no {listed(unknown, 8)}, so that is not scored. {fix}")
        self.truth = [_of_classes(each, known) for each in self.truth]


def as_picture(inputs: Array) -> Array:
    """(H, W, 3) uint8 from (C, H, W). A grid's slices are summed, with zero as middle grey."""
    if inputs.dtype != np.uint8:
        total = inputs.sum(axis=0, keepdims=True)
        spread = np.sqrt(np.square(total).sum() / max(np.count_nonzero(total), 1)) or 1
        inputs = np.rint(127.5 + 127.5 * np.clip(total / (_WHITE * spread), -1, 1)).astype(np.uint8)
    return np.dstack(list(inputs) * (3 // len(inputs)))


def sure(labels: Labels, confidence: float) -> Labels:
    return replace(labels, boxes=labels.boxes[column(labels.boxes, "score") >= confidence])


def _of_classes(labels: Labels, keys: set[str]) -> Labels:
    names = class_names(labels.boxes)
    wanted = [name for name in set(names) if class_key(name) in keys]
    return replace(labels, boxes=labels.boxes[np.isin(names, wanted)])
