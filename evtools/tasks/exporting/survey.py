"""The first pass of `export`: which labels each recording has pictures for."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from evtools.core.choices import ExportInput, StyleName
from evtools.core.errors import InputError, SettingsError, note
from evtools.core.labels import NOT_COUNTED, Labels, column
from evtools.core.recording import Recording
from evtools.core.wording import listed
from evtools.formats.labels.label_set import LabelSet
from evtools.ops.colour import Levels
from evtools.tasks.combining import has_events, holder
from evtools.tasks.exporting.frame_pictures import FramePictures
from evtools.tasks.exporting.pictures import Pictures
from evtools.tasks.label_lookup import check_told_apart, labels_in
from evtools.tasks.opening import Selection, holds_nothing, open_recording


class Source(NamedTuple):
    path: Path
    labels: Labels
    n_channels: int


@dataclass(frozen=True)
class View:
    """How a recording becomes pictures."""

    input: ExportInput
    duration_us: int
    levels: Levels | None
    selection: Selection

    def __post_init__(self) -> None:
        if self.levels and self.input != "frames":
            raise SettingsError("--levels goes with --input frames")

    @contextmanager
    def opened(self, path: Path) -> Iterator[Recording]:
        # With frames, bands name their channels, and not tracks of events.
        unbanded: Selection = {**self.selection, "bands": None}
        selection = unbanded if self.input == "frames" else self.selection
        with open_recording(path, **selection) as recording:
            yield recording

    def pictures_of(self, recording: Recording) -> Pictures:
        if self.input == "frames":
            return FramePictures(recording, self.selection.get("bands"), self.levels)
        # These load numba.
        from evtools.ops.representations import EventImage
        from evtools.tasks.exporting.event_pictures import EventPictures

        return EventPictures(recording, EventImage(cast(StyleName, self.input)), self.duration_us)


def survey(
    named: Mapping[str, Path], found: LabelSet | None, view: View, counts_events: bool
) -> list[Source]:
    if found:
        check_told_apart(named, found)
    sources, bare, unseen = [], [], Counter[str]()
    for name, path in named.items():
        with view.opened(path) as recording:
            pictures = view.pictures_of(recording)
            labels = labels_in(pictures.recording, found, alone=len(named) == 1)
            if labels is None or not len(labels.times):
                bare.append(path)
                continue
            shown = labels.only(pictures.shown(labels.times))
            unseen[pictures.unseen] += len(labels.times) - len(shown.times)
            shown = _counted(shown, recording, view.duration_us) if counts_events else shown
        if len(shown.times):
            shown = replace(shown, recording=name, size=pictures.size)
            sources.append(Source(path, shown, pictures.n_channels))
    lost = [f"{count:,} labelled times lie {where}" for where, count in (+unseen).items()]
    fix = ". Event images, such as --input binary, can be at any time" * (view.input == "frames")
    if lost and not sources:
        raise InputError(f"{next(iter(named.values()))}: all {lost[0]}{fix}")
    if lost:
        note(f"{lost[0]}, and are left out{fix}")
    if bare:
        which = listed(bare, 1)
        fault = f"{found.path}: does not mention {which}" if found else f"{which}: no labels found"
        if not sources:
            fix = "Give --labels, or make some with `evtools pseudolabel`"
            raise InputError(f"{fault}. {found.mentioned() if found else fix}")
        note(f"{fault}. Such recordings are left out")
    return sources


def _counted(labels: Labels, recording: Recording, duration_us: int) -> Labels:
    """With `n_events` for the boxes that came without."""
    stored = column(labels.boxes, "n_events")
    if (stored != NOT_COUNTED).all():
        return labels
    from evtools.ops.boxes.counting import events_in_boxes

    if not has_events(recording):
        recording = holder(recording, has_events, pixels=True)
    if not has_events(recording):
        raise holds_nothing(recording, "events to count for --min-events")
    counts = events_in_boxes(recording.events(), labels.boxes, duration_us)
    n_events = np.where(stored == NOT_COUNTED, counts, stored)
    return replace(labels, boxes=replace(labels.boxes, n_events=n_events))
