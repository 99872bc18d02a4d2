"""Cutting a recording into windows: finding the timestamps, and guarding the window limit."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError, SettingsError, note, reading
from evtools.core.events import Events, whole_numbers
from evtools.core.limits import check_time_range
from evtools.core.progress import Progress, silent
from evtools.core.recording import Recording
from evtools.core.samples import TRIGGER_KINDS
from evtools.core.units import format_seconds
from evtools.core.window import Window
from evtools.formats.timestamps import read_timestamps
from evtools.ops.windows import Windows, cut
from evtools.tasks.combining import has_labels, holder
from evtools.tasks.framing import has_frames
from evtools.tasks.opening import holds_nothing


def cut_windows(
    recording: Recording,
    windows: Windows = Windows(),
    *,
    with_frames: bool = False,
    progress: Progress = silent,
) -> Iterator[Window]:
    """The recording's windows, in order. `with_frames` gives each its nearest frame."""
    return iter(Cutter(recording, windows, with_frames, progress))


class Cutter:
    def __init__(
        self,
        recording: Recording,
        windows: Windows,
        with_frames: bool,
        progress: Progress,
        needs_events: bool = True,
    ) -> None:
        # Both take further passes, which a pipe allows only through a copy.
        self._recording = (
            recording.rereadable() if with_frames or windows.at is not None else recording
        )
        self._windows = windows
        self._progress = progress
        self._needs_events = needs_events
        self._n_read = 0
        # Times in the stream, each with the fraction of the input that was read to reach it.
        self._milestones: deque[tuple[int, float]] = deque()
        self._fraction_read = 0.0
        self.framed = holder(self._recording, has_frames, pixels=True) if with_frames else None
        self.times = None if windows.at is None else anchor_times(recording, windows, self.framed)
        if self.times is not None:
            self._check_number(len(self.times))

    def __iter__(self) -> Iterator[Window]:
        windows = self._cut_freely() if self.times is None else self._cut_at(self.times)
        return _with_nearest_frames(windows, self.framed) if self.framed else windows

    def frame_times(self) -> Array | None:
        """The frames' times, if each window stands for a frame."""
        if isinstance(self._windows.at, str) and self._windows.at == "frames":
            return self.times
        return self.framed.frame_times() if self.framed else None

    def _cut_freely(self) -> Iterator[Window]:
        for window in cut(self._guarded_chunks(), self._windows):
            yield window
            self._progress(self._fraction_at(window.t_end), self._n_read)
        if not self._n_read:
            raise holds_nothing(self._recording, "events")

    def _cut_at(self, times: Array) -> Iterator[Window]:
        recording, windows = self._recording, self._windows
        if not windows.count:
            start_us = int(times[0]) - windows.length_us
            recording = recording.between(start_us, int(times[-1]) + windows.length_us + 1)
        n_events = 0
        for number, window in enumerate(cut(recording.events(), windows, times), 1):
            yield window
            n_events += len(window.events)
            self._progress(number / len(times), n_events)
        self._check_overlap(times, n_events)

    def _check_overlap(self, times: Array, n_events: int) -> None:
        """Refuse timestamps that miss the recording, as they do in the wrong unit or clock."""
        if n_events and not self._windows.count:
            return
        first_us = last_us = None
        if self.framed and not self._needs_events:
            kind, chunks = "frames", iter([np.sort(self.framed.frame_times())])
        else:
            kind, chunks = "events", (events.t for events in self._recording.events())
        for t in chunks:
            first_us = int(t[0]) if first_us is None else first_us
            last_us = int(t[-1])
            if last_us >= times[0]:
                break
        if first_us is None or last_us is None:
            raise holds_nothing(self._recording, "events")
        margin_us = self._windows.length_us
        if times[-1] < first_us - margin_us or times[0] > last_us + margin_us:
            raise InputError(
                f"{self._recording.path}: the --at times, {format_seconds(times[0])} to "
                f"{format_seconds(times[-1])}, all miss its {kind}, which begin at "
                f"{format_seconds(first_us)}. Give times on its own clock, and check --time-unit"
            )

    def _guarded_chunks(self) -> Iterator[Events]:
        """The events, refusing early if they will make too many windows."""
        first_us, counted = 0, False
        for events in self._recording.events(advance=self._advance):
            if not self._n_read:
                first_us = int(events.t[0])
                self._milestones.append((first_us, 0.0))
            self._n_read += len(events)
            span_us = int(events.t[-1]) - first_us
            # With --end, the job may be nearer to its end than the file is.
            done = max(self._fraction_read, span_us / (self._recording.end_us - first_us))
            self._milestones.append((first_us + span_us, done))
            so_far = self._windows.number_for(self._n_read, span_us)
            if self._recording.is_stream:
                self._check_number(so_far, "at least ")
            # Counting costs a second pass, so it waits until the pace so far points past the limit.
            elif not counted and so_far > self._windows.max_windows * done / 2:
                self._check_number(self._count_windows(first_us))
                counted = True
            yield events

    def _count_windows(self, first_us: int) -> int:
        n_events = span_us = 0
        for events in self._recording.events():
            n_events += len(events)
            span_us = int(events.t[-1]) - first_us
        return self._windows.number_for(n_events, span_us)

    def _check_number(self, n_windows: int, bound: str = "") -> None:
        if n_windows > self._windows.max_windows:
            raise LimitError(
                f"{self._recording.path}: would make {bound}{n_windows:,} windows, and the limit "
                f"is {self._windows.max_windows:,}. Use longer windows, cut it with --start and "
                "--end, or raise --max-windows"
            )

    def _advance(self, fraction: float) -> None:
        self._fraction_read = fraction

    def _fraction_at(self, t_us: int) -> float:
        # One chunk can hold most of a job's windows, so progress follows time within it.
        while len(self._milestones) > 2 and self._milestones[1][0] < t_us:
            self._milestones.popleft()
        (early_us, early), (late_us, late) = self._milestones[0], self._milestones[1]
        return early + (late - early) * min((t_us - early_us) / max(late_us - early_us, 1), 1)


def timestamp_file(windows: Windows) -> Path | None:
    """The file that `windows.at` names, if it names one."""
    at = windows.at
    if isinstance(at, str) and (at in ("frames", "labels") or at.partition(":")[0] == "triggers"):
        return None
    return Path(at) if isinstance(at, str | PathLike) else None


def anchor_times(recording: Recording, windows: Windows, framed: Recording | None) -> Array:
    at = windows.at
    if path := timestamp_file(windows):
        if not path.is_file():
            raise InputError(f"{path}: no such file. --at takes frames, labels, triggers or a file")
        with reading(path):
            times = _ascending(read_timestamps(path, windows.time_unit))
    elif windows.time_unit:
        raise SettingsError("--at-unit goes with --at FILE")
    elif not isinstance(at, str):
        times = _ascending(whole_numbers("at (microseconds)", np.asarray(at), np.int64))
        check_time_range(times.min(initial=0), times.max(initial=0))
    elif at == "frames":
        times = np.sort((framed or holder(recording, has_frames, pixels=False)).frame_times())
    elif at == "labels":
        labelled = holder(recording, has_labels, pixels=False)
        times = labelled.labelled_times()
    else:
        pulsed = holder(recording, lambda each: len(each.triggers()) > 0, pixels=False)
        times = _trigger_times(pulsed, at.partition(":")[2])
    times = times[recording.covers(times)]
    if not len(times):
        raise holds_nothing(recording, at if isinstance(at, str) and not path else "--at times")
    return times


def _ascending(times: Array) -> Array:
    if len(falls := np.flatnonzero(times[1:] < times[:-1])):
        before, after = map(format_seconds, times[falls[0] : falls[0] + 2])
        raise InputError(
            f"time number {falls[0] + 2}, {after}, comes after {before}. Sort the times"
        )
    return times


def _trigger_times(recording: Recording, kind: str) -> Array:
    if kind and kind not in TRIGGER_KINDS:
        raise SettingsError(f"the kinds of trigger are {', '.join(TRIGGER_KINDS)}; not {kind!r}")
    triggers = recording.triggers()
    if kind:
        triggers = triggers[triggers.kind == TRIGGER_KINDS.index(kind)]
    elif len(kinds := list(triggers.count_by_kind())) > 1:
        note(
            f"{recording.path}: using every trigger ({', '.join(kinds)}). "
            f"Pick one kind with, say, --at triggers:{kinds[0]}"
        )
    return np.sort(triggers.t)


def _with_nearest_frames(windows: Iterator[Window], recording: Recording) -> Iterator[Window]:
    frames = recording.frames()
    nearest, following = next(frames, None), next(frames, None)
    if nearest is None:
        raise holds_nothing(recording, "frames to show")
    for window in windows:
        t_us = (window.t_start + window.t_end) // 2 if window.t_anchor is None else window.t_anchor
        while following and following.t - t_us < t_us - nearest.t:
            nearest, following = following, next(frames, None)
        yield replace(window, frame=nearest)
