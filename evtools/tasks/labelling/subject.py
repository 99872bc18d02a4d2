"""The recording that is being labelled: its frames, and the events that go with them."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.labels import Labels
from evtools.core.recording import Recording
from evtools.core.samples import Boxes, Frame
from evtools.ops.boxes.counting import events_in_boxes
from evtools.ops.colour import Levels
from evtools.tasks.combining import check_together, has_events, has_labels, holder
from evtools.tasks.framing import (
    check_on_sensor,
    frame_times_of,
    has_frames,
    rgb_frames,
    shown_channels,
)
from evtools.tasks.opening import Selection, holds_nothing


class Subject:
    """`recording` is the device that was asked for, and `framed` the one with its frames."""

    def __init__(self, recording: Recording, selection: Selection, levels: Levels | None) -> None:
        self.recording = recording.rereadable()
        self.framed = holder(self.recording, has_frames, pixels=True)
        self.bands, self.levels = selection.get("bands"), levels
        self._reading = selection.get("axes"), selection.get("segment")
        self.all_times = frame_times_of(self.framed.whole())
        self.times = np.unique(self.all_times[self.framed.covers(self.all_times)])
        first = next(self.framed.whole().frames(), None)
        if first is None or not len(self.times):
            raise holds_nothing(self.framed, "frames for the detectors to look at")
        height, width, n_channels = first.pixels.shape
        self.size = width, height
        with reading(recording.path):
            self.channels = shown_channels(self.framed.camera, n_channels, self.bands)
            check_on_sensor(self.framed.stated_size, self.size)

    @cached_property
    def identity(self) -> list[object] | None:
        """What changes whenever the detectors' pictures would. A pipe has none."""
        framed = self.framed
        if framed.is_stream:
            return None
        files = {file.resolve() for file in (*framed.inputs, *framed.reader.frame_files())}
        # No program can set a file's ctime back.
        stats = ((str(file), file.stat()) for file in files)
        stamps = sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats)
        # The times depend on --fps and --timestamps.
        times = hashlib.sha256(self.all_times.tobytes()).hexdigest()
        return [stamps, framed.device, times, self._reading, self.channels, self.levels]

    def frames_between(self, start_us: int, end_us: int) -> Iterator[Frame]:
        return rgb_frames(self.framed.between(start_us, end_us), self.bands, self.levels)

    @cached_property
    def devices(self) -> list[Recording]:
        """Whose labels are these frames': their own device's, and its frameless partners'."""
        framed, found = self.framed, [self.framed]
        for other in map(framed.whole, range(framed.n_devices)):
            if other.reader.may_hold(Boxes) and has_labels(other):
                with suppress(InputError):
                    if not has_frames(other):
                        check_together(framed.whole(), other, pixels=True)
                        found.append(other.between(framed.start_us, framed.end_us))
        return found

    def stored_labels(self) -> list[Labels]:
        return list(filter(None, map(Labels.stored_in, self.devices)))

    def count_events(self, boxes: Boxes, duration_us: int) -> Array | None:
        """In all bands of the device, or else of one aligned with it. None if none has any."""
        views = map(self.recording.whole, [self.recording.device, *range(self.recording.n_devices)])
        view = next((v for v in views if v.grid == self.recording.grid and has_events(v)), None)
        if view is None:
            return None
        counts = np.zeros(len(boxes), np.int64)
        if len(boxes):
            view = view.between(int(boxes.t[0]) - duration_us, int(boxes.t[-1]) + 1)
            for each in [replace(view, bands=(band,)) for band in view.bands] or [view]:
                counts += events_in_boxes(each.events(), boxes, duration_us)
        return counts
