"""The survey of a camera's frames."""

from itertools import chain

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import Size
from evtools.core.passes import Advance
from evtools.core.recording import Recording
from evtools.core.samples import Frame
from evtools.ops.alignment.footage import Footage
from evtools.ops.alignment.frame_footage import FrameFootage
from evtools.ops.alignment.overview import Overview
from evtools.ops.alignment.survey import Survey
from evtools.ops.opencv import cv2

HELD_PIXELS = 48_000_000
MAX_FRAME_SIDE = 800
# Log brightness is held as int16, in these steps.
_LEVELS_PER_UNIT = 4_096
# Of the brightest value. Below this a log would mostly magnify noise.
_DARK = 0.04


class FrameSurvey(Survey):
    """A frame counts as taken in the middle of its exposure."""

    kind = "frames"

    def __init__(self, recording: Recording, advance: Advance) -> None:
        super().__init__(recording)
        n_frames = len(recording.frame_times())
        frames = recording.frames()
        first = next(frames)
        self.size = first.pixels.shape[1::-1]
        self.start_us = first.t + first.exposure_us // 2
        self._range: tuple[float, float] | None = None
        self._held_size = self._fitting(1)
        keeps = n_frames * np.prod(self._held_size) <= HELD_PIXELS or n_frames == 1
        self.overview = Overview(self.size, shift=8)
        self.totals = np.zeros(self._held_size[::-1], np.float32)
        times: list[float] = []
        levels: list[Array] = []
        stamps = []
        for number, frame in enumerate(chain([first], frames)):
            t, level = self._time(frame), self._level(frame, self._held_size)
            stamps.append(frame.t)
            if times:
                if t <= times[-1]:
                    raise InputError(
                        f"{recording.path}: frame {number} is no later than the one before it. "
                        "Leave it out with --start or --end"
                    )
                change = cv2.absdiff(level, levels[-1]).astype(np.float32)
                self.overview.add_change(times[-1], t, change)
                self.totals += change
            times.append(t)
            levels = [*levels, level] if keeps else [level]
            advance(number / n_frames)
        self.times, self._stamps = np.array(times), np.array(stamps)
        self.period = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
        self.capacity = self.period * HELD_PIXELS / np.prod(self._held_size)
        if keeps:
            self._whole = FrameFootage(self.size, self.times, np.arange(len(times)), levels)

    def _read(self, spans: Array) -> Footage:
        wanted = np.zeros(len(self.times), bool)
        for first, stop in self.times.searchsorted(spans):
            wanted[max(first - 1, 0) : stop + 1] = True
        numbers = np.flatnonzero(wanted)
        stamps = self._stamps[numbers]
        runs = np.split(stamps, np.flatnonzero(np.diff(numbers) > 1) + 1)
        views, kept = (
            self._views(np.array([(run[0], run[-1] + 1) for run in runs])),
            set(stamps.tolist()),
        )
        frames = (frame for view in views for frame in view.frames() if frame.t in kept)
        size = self._fitting(len(numbers))
        times, levels = zip(
            *((self._time(each), self._level(each, size)) for each in frames), strict=True
        )
        return FrameFootage(self.size, np.array(times), self.times.searchsorted(times), levels)

    def _fitting(self, n_frames: int) -> Size:
        room = np.sqrt(HELD_PIXELS / (n_frames * self.size[0] * self.size[1]))
        scale = min(1, MAX_FRAME_SIDE / max(self.size), room)
        return max(round(self.size[0] * scale), 1), max(round(self.size[1] * scale), 1)

    def _time(self, frame: Frame) -> float:
        return float(frame.t + frame.exposure_us // 2 - self.start_us)

    def _level(self, frame: Frame, size: Size) -> Array:
        """Log brightness, of all channels together."""
        values = frame.pixels.astype(np.float32)
        if frame.pixels.dtype.kind == "f":
            is_known = np.isfinite(values)
            values[~is_known] = values[is_known].mean() if is_known.any() else 0
        n_channels = values.shape[2]
        grey = (
            values[..., 0]
            if n_channels == 1
            else values @ np.full(n_channels, 1 / n_channels, "f4")
        )
        if grey.shape[::-1] != size:
            grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        if frame.pixels.dtype == np.uint8:
            self._range = 0, 255
        elif self._range is None and np.ptp(grey):
            # Deep frames rarely fill their type, and thermal ones lie far above zero.
            low, high = np.quantile(grey, [0.001, 0.999]).tolist()
            whole = float(grey.min()), float(grey.max())
            self._range = (low - (high - low) / 8, high) if high > low else whole
        low, high = self._range or (0, 1)
        light = ((grey - low) / (high - low)).clip(0) + np.float32(_DARK)
        return cv2.multiply(cv2.log(light), _LEVELS_PER_UNIT, dtype=cv2.CV_16S)
