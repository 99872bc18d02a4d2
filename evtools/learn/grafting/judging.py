"""Scoring a graft, its teacher and the controls."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace

import numpy as np

from evtools.core.classes import ClassMap, class_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import Labels, class_names
from evtools.core.wording import listed
from evtools.learn.detectors.pooled import Settings
from evtools.learn.grafting.graft import Graft
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.runs.judging import Judge, as_picture, of_classes, sure
from evtools.learn.runs.report import TEACHER_CONFIDENCE
from evtools.tasks.pairing.pairs import Pairs


class GraftJudge(Judge):
    """Against `labels`, by the number of each scene, or else against the teacher's sure boxes."""

    def __init__(
        self,
        teacher: Teacher,
        pairs: Pairs,
        numbers: Array,
        labels: Mapping[int, Labels],
        classes: ClassMap,
        settings: Settings,
    ) -> None:
        super().__init__(pairs, numbers, classes, settings)
        self._teacher = teacher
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
        return super().against if self.has_labels else "teacher"

    def of_graft(self, graft: Graft) -> list[Labels]:
        return self.found_by(self._teacher, graft.network, "graft")

    def of_ungrafted(self) -> list[Labels]:
        return self._teacher_on(self.as_picture, "ungrafted")

    def _frame(self, number: int) -> Array:
        return as_picture(self.pairs.frame(number))

    def _teacher_on(self, seen: Callable[[int], Array], source: str) -> list[Labels]:
        network = self._teacher.adapter(deepcopy(self._teacher.network), self._settings)
        return self._predicted(network, seen, source)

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
        self.truth = [of_classes(each, known) for each in self.truth]
