"""Labelled examples: a network's input at each labelled time, with the boxes to find."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from evtools.core.classes import ClassMap, class_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import Labels, class_names, column, has_area, join_boxes
from evtools.core.limits import check_positive
from evtools.core.progress import Progress, silent
from evtools.core.recording import Recording
from evtools.core.samples import Boxes
from evtools.core.wording import listed
from evtools.formats.labels.label_set import LabelSet
from evtools.ops.boxes.counting import events_in_boxes
from evtools.tasks.combining import holder
from evtools.tasks.framing import has_frames
from evtools.tasks.label_lookup import check_told_apart, labels_in, with_classes
from evtools.tasks.opening import Selection
from evtools.tasks.pairing.context import with_context
from evtools.tasks.pairing.frame_views import FrameView
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.pairing.reading import open_for
from evtools.tasks.pairing.views import InputView, Shown, events_holder, teacher_view


@dataclass(frozen=True)
class Examples:
    """`labels` go with the scenes of `pairs`, and `classes` are those that have a box."""

    pairs: Pairs
    labels: Sequence[Labels]
    classes: Sequence[str]

    def boxes(self, number: int) -> Boxes:
        rows = self.pairs.rows
        return self.labels[rows.scene[number]].at(rows.t[number])

    @cached_property
    def has_box(self) -> Array:
        return np.concatenate([np.isin(each.times, each.boxes.t) for each in self.labels])

    def is_ignored(self, number: int, min_events: int) -> Array:
        """For each box, whether it is a crowd's or has fewer events than this in its window."""
        boxes = self.boxes(number)
        is_ignored = (column(boxes, "is_crowd") != 0) | ~has_area(boxes)
        if len(boxes) and min_events and self.pairs.input.kind != "frames":
            window = self.pairs.window(number)
            at_end = replace(boxes, t=np.full(len(boxes), window.t_end))
            counts = events_in_boxes([window.events], at_end, window.t_end - window.t_start)
            is_ignored |= counts < min_events
        return is_ignored


@dataclass(frozen=True)
class ExampleReader:
    """`found` is a file of labels, which takes the place of the recordings' own.

    with_frames: also keep the frames that go with events, where there are any.
    """

    input: NetworkInput
    selection: Selection
    found: LabelSet | None
    classes: ClassMap
    every: int = 1
    with_frames: bool = False

    def __post_init__(self) -> None:
        check_positive("--every", self.every)

    def read(self, named: Mapping[str, Path], progress: Progress = silent) -> Examples:
        if self.found:
            check_told_apart(named, self.found)
        pairs, labels, unlabelled, n_read = Pairs(self.input), [], [], 0
        for number, (name, path) in enumerate(named.items()):
            with self._opened(path, len(named) == 1) as (view, own):
                if own is None:
                    unlabelled.append(str(path))
                    continue
                if pairs.scenes:
                    whose = f"{pairs.scenes[0].path} has"
                    view.match_bands(pairs.band_names, whose, is_chosen=False)

                def advance(done: float, before: int = number, count: int = len(own.times)) -> None:
                    progress((before + done) / len(named), n_read + int(done * count))  # noqa: B023

                framed = _frames_beside(view) if self.with_frames and not view.frames else None
                n_read += pairs.add(name, view, framed, own.times, advance, keeps_all=True)
                labels.append(replace(own, recording=name, size=view.size))
        if not labels:
            raise self._no_labels(unlabelled)
        if unlabelled:
            note(f"left out {listed(unlabelled, 3)}, for want of labels")
        self._check_filled(pairs)
        return Examples(pairs, *self._classified(labels))

    def with_context(self, paths: Sequence[Path], alone: bool) -> ExampleReader:
        @contextmanager
        def probe(path: Path) -> Iterator[tuple[InputView, Array]]:
            with self._opened(path, alone) as (view, labels):
                yield view, labels.times if labels else np.empty(0, np.int64)

        return replace(self, input=with_context(self.input, paths, probe))

    @contextmanager
    def _opened(self, path: Path, alone: bool) -> Iterator[tuple[InputView, Labels | None]]:
        with open_for(self.input, path, self.selection) as recording:
            view = example_view(recording, self.input, self.selection)
            labels = labels_in(view.recording, self.found, alone=alone)
            if labels is None or not len(labels.times):
                yield view, None
                return
            view.fit_to_labels(labels)
            yield view, labels.only(labels.times[:: self.every])

    def _classified(self, labels: list[Labels]) -> tuple[list[Labels], list[str]]:
        labels, names = with_classes(labels, (), self.classes)
        boxes = join_boxes([each.boxes for each in labels])
        present = set(map(class_key, set(class_names(boxes))))
        if not present:
            raise InputError(
                "the labels have no box, so there is nothing to learn. Label with a lower --conf"
            )
        return labels, [name for name in names if class_key(name) in present]

    def _no_labels(self, paths: Sequence[str]) -> InputError:
        if self.found:
            return InputError(
                f"{self.found.path}: labels none of the recordings. {self.found.mentioned()}"
            )
        return InputError(
            f"{listed(paths, 3)}: no labels to train on. Make some with `evtools pseudolabel`, or "
            "name a file of them with --labels"
        )

    def _check_filled(self, pairs: Pairs) -> None:
        what = "frame" if self.input.kind == "frames" else "events"
        if not (n_filled := len(pairs.filled(np.arange(len(pairs))))):
            raise InputError(
                f"{pairs.scenes[0].path}: no labelled time has {what} near it. Check the clocks"
            )
        if n_blank := len(pairs) - n_filled:
            note(
                f"{n_blank:,} of {len(pairs):,} labelled times have no {what} near them. They are "
                "not trained on, and in a score their boxes are missed"
            )


def example_view(recording: Recording, seen: NetworkInput, selection: Selection) -> InputView:
    device, bands = selection.get("device"), selection.get("bands")
    if seen.kind != "frames":
        return InputView(events_holder(recording, device is not None or bands is not None), seen)
    if bands is not None:
        return InputView.of_planes(recording, seen, bands, device)
    framed = holder(recording, has_frames, pixels=False) if device is None else recording
    return InputView(framed, seen)


def _frames_beside(view: InputView) -> FrameView | None:
    """Those on the events' own clock and pixels."""
    try:
        framed = teacher_view(view, Shown())
        return framed if len(framed.times) and framed.size == view.size else None
    except InputError:
        return None
