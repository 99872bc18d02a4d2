"""The times at which a network looks at a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError, SettingsError
from evtools.core.limits import MAX_WINDOWS, check_positive
from evtools.ops.windows import DEFAULT_DURATION_US, Windows
from evtools.tasks.combining import has_labels, holder
from evtools.tasks.framing import has_frames
from evtools.tasks.pairing.views import InputView
from evtools.tasks.windowing import anchor_times

At = str | PathLike[str] | Sequence[int] | Array


@dataclass(frozen=True)
class Moments:
    """`at` is as in `Windows`. With neither, they are the frames', the labels' or every 50 ms."""

    at: At | None = None
    stride_us: int | None = None

    def __post_init__(self) -> None:
        if self.stride_us is not None:
            check_positive("--stride (in microseconds)", self.stride_us)
            if self.at is not None:
                raise SettingsError("give --at or --stride, not both")

    @property
    def are_given(self) -> bool:
        return self.at is not None or self.stride_us is not None

    def of(self, view: InputView) -> Array:
        if view.frames and self.stride_us:
            raise SettingsError("--stride goes with a network that takes events. Give --at")
        if view.frames and not self.are_given:
            return view.frames.times
        at = self.at if self.are_given else _usual(view)
        if at is None:
            return self._regular(view)
        times = np.unique(anchor_times(view.recording, Windows(at=at), None))
        if view.frames and not len(times := view.frames.near(times)):
            raise InputError(f"{view.recording.path}: has no frame near any of the --at times")
        return times

    def _regular(self, view: InputView) -> Array:
        """The middles of the windows that `voxelize --duration` cuts."""
        stride_us = self.stride_us or DEFAULT_DURATION_US
        first_us = last_us = view.recording.first_time()
        for events in view.recording.events():
            last_us = int(events.t[-1])
        if (count := (last_us - first_us) // stride_us + 1) > MAX_WINDOWS:
            raise LimitError(
                f"{view.recording.path}: would make {count:,} windows, and the limit is "
                f"{MAX_WINDOWS:,}. Give a longer --stride, or cut it with --start and --end"
            )
        return np.minimum(first_us + stride_us // 2 + stride_us * np.arange(count), last_us)


def _usual(view: InputView) -> str | None:
    for name, holds in ("frames", has_frames), ("labels", has_labels):
        if holds(holder(view.recording, holds, pixels=False)):
            return name
    return None
