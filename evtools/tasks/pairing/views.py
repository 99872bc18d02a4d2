"""One recording, as a network sees it and as its teacher does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from evtools.core.bands import band_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, note, reading
from evtools.core.events import Events
from evtools.core.labels import Labels
from evtools.core.limits import Size
from evtools.core.picking import Wanted
from evtools.core.recording import Recording
from evtools.core.window import Window
from evtools.ops.colour import Levels
from evtools.tasks.combining import check_together, has_events, holder
from evtools.tasks.framing import check_on_sensor, has_frames
from evtools.tasks.opening import holds_nothing
from evtools.tasks.pairing.frame_views import FrameView, StackView, stack_view
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.windowing import cut_windows

BandNames = Sequence[str | None]


@dataclass(frozen=True)
class Shown:
    """Which frames a teacher is shown, and how."""

    device: int | None = None
    bands: Wanted | None = None
    levels: Levels | None = None


class InputView:
    """The events or the frames that a network takes. `frame_bands` picks channels of frames."""

    def __init__(
        self, recording: Recording, network_input: NetworkInput, frame_bands: Wanted | None = None
    ) -> None:
        self.input, self.recording = network_input, recording
        self.frames: FrameView | None = None
        if network_input.kind == "frames":
            self.frames = FrameView(recording, frame_bands, network_input.levels)
        elif not has_events(recording):
            raise holds_nothing(recording, "events")

    @classmethod
    def of_planes(
        cls,
        recording: Recording,
        network_input: NetworkInput,
        bands: Wanted,
        device: int | None,
        is_own: bool = False,
    ) -> Self:
        """Frames with a channel for each of these bands."""
        frames = stack_view(recording, bands, device, network_input.levels, is_own)
        view = cls(frames.recording, network_input)
        view.frames = frames
        return view

    @property
    def size(self) -> Size:
        return self.frames.size if self.frames else self.recording.size

    @property
    def band_names(self) -> BandNames:
        if self.frames:
            planes = self.frames.planes if isinstance(self.frames, StackView) else ()
            return [plane.name for plane in planes]
        return [band.name for band in self.recording.named_bands] or [None]

    def match_bands(self, wanted: BandNames, whose: str, is_chosen: bool) -> None:
        """Put the bands in this order. Those that the user chose may have other names."""
        ours, theirs = ([band_key(name or "") for name in n] for n in (self.band_names, wanted))
        if ours == theirs:
            return
        if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
            self._reorder([ours.index(key) for key in theirs])
            return
        difference = f"{self.recording.path}: has {_listed(ours)}, and {whose} {_listed(theirs)}"
        is_renamed = all([*ours, *theirs]) and not is_chosen
        if len(ours) != len(theirs) or (is_renamed and len(ours) > 1):
            raise InputError(f"{difference}. Pick the bands that stand for those with --bands")
        if is_renamed:
            note(difference)

    def _reorder(self, places: Sequence[int]) -> None:
        if isinstance(self.frames, StackView):
            self.frames = replace(self.frames, planes=[self.frames.planes[n] for n in places])
        else:
            bands = tuple(self.recording.bands[n] for n in places)
            self.recording = replace(self.recording, bands=bands)

    def fit_to(self, framed: FrameView) -> None:
        """Take the size of the teacher's frames, which must be that of a sensor that has one."""
        with reading(self.recording.path):
            check_on_sensor(self.size if self.frames else self.recording.stated_size, framed.size)
        self.recording = replace(self.recording, given_size=framed.size)

    def fit_to_labels(self, labels: Labels) -> None:
        """A sensor that states no size has that of its labels."""
        if not labels.size:
            return
        own = self.size if self.frames else self.recording.stated_size
        if own and own != tuple(labels.size):
            made, true = ("x".join(map(str, size)) for size in (labels.size, own))
            raise InputError(
                f"{self.recording.path}: is {true}, but its labels are for {made}. Label this "
                "recording, or pack the two cameras with --align"
            )
        if not own:
            self.recording = replace(self.recording, given_size=labels.size)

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
