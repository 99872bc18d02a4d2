"""Which labelled times and boxes go into a data set, and under what names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from evtools.core.errors import InputError, SettingsError, note
from evtools.core.labels import Labels, column
from evtools.core.limits import check_fraction, check_positive
from evtools.formats.labels.tables import clipped, file_stem


@dataclass(frozen=True)
class Choice:
    every: int
    min_score: float | None
    min_events: int
    has_landmarks: bool
    has_crowds: bool

    def __post_init__(self) -> None:
        check_positive("--every", self.every)
        if self.min_score is not None:
            check_fraction("--min-score", self.min_score)
        if self.min_events < 0:
            raise SettingsError(f"--min-events must be 0 or more, not {self.min_events}")

    def of(self, labels: Sequence[Labels]) -> list[Labels]:
        thinned = [each.only(each.times[:: self.every]) for each in labels]
        n_crowds = sum(int(column(each.boxes, "is_crowd").sum()) for each in thinned)
        if n_crowds and not self.has_crowds:
            note(
                f"YOLO cannot carry {n_crowds:,} crowds or ignored boxes. --format coco keeps them"
            )
        chosen = list(map(self._boxes_of, thinned))
        if not any(len(each.boxes) for each in chosen):
            raise InputError(
                f"{labels[0].recording}{' and the others' * (len(labels) > 1)}: no box is left to "
                "export. Check the labels, and --classes, --min-score, --min-events and --every"
            )
        return chosen

    def _boxes_of(self, labels: Labels) -> Labels:
        assert labels.size is not None
        boxes = clipped(labels.boxes, labels.size)
        if self.min_score is not None:
            boxes = boxes[column(boxes, "score") >= self.min_score]
        if self.min_events:
            boxes = boxes[column(boxes, "n_events") >= self.min_events]
        if not self.has_crowds:
            boxes = boxes[column(boxes, "is_crowd") == 0]
        if not self.has_landmarks:
            boxes = replace(boxes, descriptor=boxes.descriptor[:, :4])
        return replace(labels, boxes=boxes)


def file_stems(labels: Sequence[Labels]) -> list[str]:
    """One for each recording, distinct even on a disk that ignores case."""
    stems: dict[str, str] = {}
    for each in labels:
        stem = file_stem(each.recording)
        candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        free = next(name for name in candidates if name.casefold() not in stems)
        stems[free.casefold()] = free
    return list(stems.values())
