"""`render --boxes`: finding the labels, and those that each window shows."""

from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np

from evtools.core.choices import BoxColor
from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import Labels, class_names, column
from evtools.core.recording import Recording
from evtools.core.units import format_seconds
from evtools.core.window import Window
from evtools.formats.labels.reading import read_labels
from evtools.formats.sinks.base import Marks
from evtools.ops.drawing import CLEAR, GREEN, PALETTE, Pen, class_inks, source_inks
from evtools.tasks.combining import has_labels, holder
from evtools.tasks.label_files import load_labels
from evtools.tasks.opening import holds_nothing

BoxSource = bool | str | PathLike[str] | Labels

# Further from a label than this, an object may have left its box.
MAX_REACH_US = 50_000


def labels_to_draw(recording: Recording, boxes: BoxSource) -> Labels:
    """Those in the recording's time range, of which there must be some."""
    labels: Labels | None
    if isinstance(boxes, bool):
        labelled = holder(recording, has_labels, pixels=True)
        labels = Labels.stored_in(labelled)
        if labels is None and not recording.is_clipped:
            raise InputError(
                f"{recording.path}: holds no labels. Name a file of them with --boxes FILE, or "
                "make some with `evtools pseudolabel`"
            )
    elif isinstance(boxes, Labels):
        labels = _of_size(recording, boxes, "the labels")
    else:
        labels = read_labels(boxes).labels_for(recording, alone=True)
        labels = labels or _namesake(recording, Path(boxes))
    if labels is None or not len(times := labels.times[recording.covers(labels.times)]):
        raise holds_nothing(recording, "labels")
    return labels.only(times)


def _namesake(recording: Recording, path: Path) -> Labels:
    """A video's labels also serve its packed or simulated copy, whatever that is called."""
    held = load_labels(path)
    if len(held) != 1:
        names = ", ".join(each.recording for each in held[:3]) + ", ..." * (len(held) > 3)
        raise InputError(
            f"{path}: labels {names or 'nothing'}, but not {recording.stem}. Give the recording "
            "the name that it was labelled under"
        )
    note(f"{path}: labels {held[0].recording}, which is taken to be {recording.path}")
    return _of_size(recording, held[0], f"the labels in {path}")


def _of_size(recording: Recording, labels: Labels, what: str) -> Labels:
    if labels.size and recording.stated_size and tuple(labels.size) != recording.size:
        made, true = ("x".join(map(str, size)) for size in (labels.size, recording.size))
        raise InputError(
            f"{recording.path}: is {true}, but {what} are for {made}. Draw them on the recording "
            "that was labelled"
        )
    return labels


class Marker:
    """`shown_time` is asked about the windows in order, and `marks` on any thread."""

    def __init__(
        self, recording: Recording, labels: Labels, color: BoxColor, frame_times: Array | None
    ) -> None:
        """`frame_times` are given if each window stands for one."""
        self._path, self._times = recording.path, labels.times
        names = class_names(labels.boxes) if color == "class" else column(labels.boxes, "source")
        inks = class_inks(names) if color == "class" else source_inks(labels.boxes)
        self._labels = replace(labels, boxes=replace(labels.boxes, source=names))
        self._inks = dict.fromkeys(inks, GREEN) if color == "green" else inks
        self._pen = Pen(recording.size, None if color == "green" else inks)
        # Labels of frames say nothing of the frames between them.
        self._is_exact = frame_times is not None and np.isin(self._times, frame_times).all()
        usual_us = np.median(np.diff(self._times)) if len(self._times) > 1 else MAX_REACH_US
        self._reach_us = min(usual_us, MAX_REACH_US)
        self._n_windows = self._n_shown = 0
        self.marks = lru_cache(maxsize=4)(self._marks)

    def shown_time(self, window: Window) -> int | None:
        t_us, reach_us = window.t_anchor, self._reach_us
        if t_us is None or self._nearest(t_us) != t_us:
            if window.frame:
                t_us = window.frame.t
            elif t_us is None:
                t_us = (window.t_start + window.t_end) // 2
                reach_us = max(reach_us, window.t_end - t_us)
        nearest = self._nearest(t_us)
        is_near = abs(nearest - t_us) <= (0 if self._is_exact else reach_us)
        self._n_windows += 1
        self._n_shown += is_near
        return nearest if is_near else None

    def report(self) -> None:
        """Say so if the windows and the labels seldom met."""
        if not self._n_shown:
            first, last = map(format_seconds, self._times[[0, -1]])
            raise InputError(
                f"{self._path}: no window is near a labelled time; those run from {first} to "
                f"{last}. Give --at labels, and check that they are on the recording's clock"
            )
        if self._n_shown < self._n_windows / 2:
            note(
                f"{self._path}: only {self._n_shown:,} of {self._n_windows:,} windows are near a "
                "labelled time. Give --at labels to draw the labelled times alone"
            )

    def _nearest(self, t_us: int) -> int:
        after = int(self._times.searchsorted(t_us))
        return min(self._times[max(after - 1, 0) : after + 1].tolist(), key=lambda t: abs(t - t_us))

    def _marks(self, t_us: int | None) -> Marks:
        boxes = self._labels.boxes[:0] if t_us is None else self._labels.at(t_us)
        inks = np.array([self._inks[name] for name in column(boxes, "source")], np.uint8)
        layer = self._pen.draw(boxes, inks).ravel()
        places = np.flatnonzero(layer != CLEAR)
        return Marks(places, layer[places], PALETTE)
