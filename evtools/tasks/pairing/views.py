"""One recording, as a network sees it and as its teacher does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evtools.core.bands import band_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, note, reading
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.core.picking import Wanted
from evtools.core.recording import Recording
from evtools.core.samples import Frame
from evtools.core.window import Window
from evtools.formats.labels.clock import nearest
from evtools.ops.colour import Levels
from evtools.tasks.combining import check_together, has_events, holder
from evtools.tasks.framing import check_on_sensor, frame_times_of, has_frames, rgb_frames
from evtools.tasks.opening import holds_nothing
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.windowing import cut_windows

BandNames = Sequence[str | None]


@dataclass(frozen=True)
class Shown:
    """Which frames a teacher is shown, and how."""

    device: int | None = None
    bands: Wanted | None = None
    levels: Levels | None = None


@dataclass(frozen=True)
class FrameView:
    """A device's frames as (H, W, 3) uint8. `bands` picks their channels."""

    recording: Recording
    bands: Wanted | None = None
    levels: Levels | None = None

    @cached_property
    def times(self) -> Array:
        if not len(times := np.unique(frame_times_of(self.recording))):
            raise holds_nothing(self.recording, "frames")
        return times

    @cached_property
    def size(self) -> Size:
        if (first := next(self.recording.whole().frames(), None)) is None:
            raise holds_nothing(self.recording, "frames")
        return first.pixels.shape[1], first.pixels.shape[0]

    def near(self, times: Array) -> Array:
        """Those of these times that are within half a period, of either side, of a frame."""
        periods = [np.median(np.diff(each)) for each in (times, self.times) if len(each) > 1]
        gaps = abs(self.times[nearest(times, self.times)] - times)
        return times[gaps <= min(periods, default=np.inf) / 2]

    def frames(self, times: Array) -> Iterator[Frame | None]:
        """The nearest to each of these ascending times, or None if that cannot be decoded."""
        wanted = self.times[nearest(times, self.times)].tolist()
        view = self.recording.between(wanted[0], wanted[-1] + 1)
        frames = rgb_frames(view, self.bands, self.levels)
        frame = next(frames, None)
        for t_us in wanted:
            while frame and frame.t < t_us:
                frame = next(frames, None)
            if frame and frame.pixels.shape[1::-1] != self.size:
                raise InputError(f"{view.path}: its frames change size. Cut it with --end")
            yield frame if frame and frame.t == t_us else None


class InputView:
    """The events or the frames that a network takes. `frame_bands` picks channels of frames."""

    def __init__(
        self, recording: Recording, network_input: NetworkInput, frame_bands: Wanted | None = None
    ) -> None:
        self.input, self.recording, self.frames = network_input, recording, None
        if network_input.kind == "frames":
            self.frames = FrameView(recording, frame_bands, network_input.levels)
        elif not has_events(recording):
            raise holds_nothing(recording, "events")

    @property
    def size(self) -> Size:
        return self.frames.size if self.frames else self.recording.size

    @property
    def band_names(self) -> BandNames:
        if self.frames:
            return []
        return [band.name for band in self.recording.named_bands] or [None]

    def match_bands(self, wanted: BandNames, whose: str, is_chosen: bool) -> None:
        """Put the bands in this order. Those that the user chose may have other names."""
        ours, theirs = ([band_key(name or "") for name in n] for n in (self.band_names, wanted))
        if ours == theirs:
            return
        if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
            bands = tuple(self.recording.bands[ours.index(key)] for key in theirs)
            self.recording = replace(self.recording, bands=bands)
            return
        difference = f"{self.recording.path}: has {_listed(ours)}, and {whose} {_listed(theirs)}"
        is_renamed = all([*ours, *theirs]) and not is_chosen
        if len(ours) != len(theirs) or (is_renamed and len(ours) > 1):
            raise InputError(f"{difference}. Pick the bands that stand for those with --bands")
        if is_renamed:
            note(difference)

    def fit_to(self, framed: FrameView) -> None:
        """Take the size of the teacher's frames, which must be that of a sensor that has one."""
        with reading(self.recording.path):
            check_on_sensor(self.size if self.frames else self.recording.stated_size, framed.size)
        self.recording = replace(self.recording, given_size=framed.size)

    def windows(self, times: Array) -> Iterator[Window | None]:
        """One for each of these ascending times, or None for a frame that cannot be decoded."""
        if not self.frames:
            return cut_windows(self.recording, self.input.windows(times))
        frames = zip(times.tolist(), self.frames.frames(times), strict=True)
        return (Window(Events.empty(), t, t, t, frame) if frame else None for t, frame in frames)

    def draw(self, window: Window) -> Array:
        """(C, H, W): a float32 grid, or a uint8 frame."""
        if window.frame:
            return window.frame.pixels.transpose(2, 0, 1)
        with reading(self.recording.path):
            return self.input.draw(window, self.size, self.recording.bands)


def events_holder(recording: Recording, is_chosen: bool) -> Recording:
    """A packed file may open with a device that has frames alone."""
    return recording if is_chosen else holder(recording, has_events, pixels=False)


def second_camera(recording: Recording, teacher: int | None) -> Recording:
    """The first device with frames is the teacher's, unless another was named."""
    framed = [n for n in range(recording.n_devices) if has_frames(recording.whole(n))]
    others = framed[1:] if teacher is None else [n for n in framed if n != teacher]
    if not others:
        return recording
    return recording.whole(others[0]).between(recording.start_us, recording.end_us)


def is_about(window: Window) -> bool:
    """A count of events is found even for a time long before or after all of them."""
    if window.frame or window.t_anchor is None:
        return True
    span_us = window.t_end - window.t_start
    return (
        len(window.events) > 0
        and window.t_start - span_us <= window.t_anchor <= window.t_end + span_us
    )


def teacher_view(view: InputView, shown: Shown) -> FrameView:
    """The frames that go with a network's input, in the same file."""
    recording = view.recording
    others = [n for n in range(recording.n_devices) if n != recording.device]
    if shown.device is not None:
        if shown.device not in others + [recording.device] * (not view.frames):
            raise InputError(
                f"{recording.path}: --teacher-device {shown.device} is none of its other cameras"
            )
        number = shown.device
    elif view.frames:
        if not (framed := [n for n in others if has_frames(recording.whole(n))]):
            raise InputError(
                f"{recording.path}: has frames of one camera, and the teacher needs those of a "
                "second. Pack both with --frames, or name the other camera's files with --paired"
            )
        number = framed[0]
    else:
        number = holder(recording, has_frames, pixels=True).device
    whole = recording.whole(number)
    if not has_frames(whole):
        raise holds_nothing(whole, "frames for the teacher to look at")
    if number != recording.device:
        check_together(recording.whole(), whole, pixels=True)
    return FrameView(whole.between(recording.start_us, recording.end_us), shown.bands, shown.levels)


def _listed(keys: Sequence[str]) -> str:
    count = f"{len(keys)} band{'s' * (len(keys) != 1)}"
    return f"{count} ({', '.join(keys)})" if all(keys) else count
