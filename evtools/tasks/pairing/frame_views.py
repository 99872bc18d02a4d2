"""Frames as a network sees them: one device's as RGB, or any bands as a plane each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evtools.core.bands import band_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.limits import Size
from evtools.core.picking import Wanted, band_keys, pick_bands
from evtools.core.reader import Band
from evtools.core.recording import Recording
from evtools.core.samples import Frame
from evtools.formats.labels.clock import nearest
from evtools.ops.colour import Levels, to_rgb
from evtools.tasks.combining import check_together
from evtools.tasks.framing import (
    colour_channels,
    frame_channels,
    frame_times_of,
    has_frames,
    rgb_frames,
    shown_channels,
)
from evtools.tasks.opening import holds_nothing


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
        frames = self._decoded(view)
        frame = next(frames, None)
        for t_us in wanted:
            while frame and frame.t < t_us:
                frame = next(frames, None)
            if frame and frame.pixels.shape[1::-1] != self.size:
                raise InputError(f"{view.path}: its frames change size. Cut it with --end")
            yield frame if frame and frame.t == t_us else None

    def _decoded(self, view: Recording) -> Iterator[Frame]:
        return rgb_frames(view, self.bands, self.levels)


class Plane(NamedTuple):
    """A band of a device's frames. Several channels are averaged."""

    device: int
    name: str | None
    channels: list[int]


class _Stored(FrameView):
    def _decoded(self, view: Recording) -> Iterator[Frame]:
        return view.frames()


@dataclass(frozen=True)
class StackView(FrameView):
    """Frames of (H, W, planes) uint8. `recording` and `bands` are those of the first plane."""

    planes: Sequence[Plane] = ()

    @cached_property
    def _parts(self) -> dict[int, FrameView]:
        first, parts = self.recording, dict[int, FrameView]()
        for device in dict.fromkeys(plane.device for plane in self.planes):
            whole = first.whole(device)
            parts[device] = _Stored(whole.between(first.start_us, first.end_us))
            if device != first.device:
                check_together(first.whole(), whole, pixels=True)
        return parts

    @cached_property
    def times(self) -> Array:
        if not len(times := self.near(self._parts[self.recording.device].times)):
            raise InputError(
                f"{self.recording.path}: the frames of those bands are never at one time. Put "
                "them on one clock with `evtools align` and `evtools pack`"
            )
        return times

    def near(self, times: Array) -> Array:
        for part in self._parts.values():
            times = np.intersect1d(times, part.near(times)) if len(times) else times
        return times

    def frames(self, times: Array) -> Iterator[Frame | None]:
        if len({part.size for part in self._parts.values()}) > 1:
            raise InputError(
                f"{self.recording.path}: the frames of those bands differ in size. Run `evtools "
                "align` on them, and `evtools pack` with --align"
            )
        for each in zip(*(part.frames(times) for part in self._parts.values()), strict=True):
            found = {n: frame for n, frame in zip(self._parts, each, strict=True) if frame}
            yield self._stacked(found) if len(found) == len(each) else None

    def _stacked(self, frames: dict[int, Frame]) -> Frame:
        greys = (to_rgb(frames[p.device].pixels, p.channels, self.levels) for p in self.planes)
        pixels = np.dstack([grey[..., 0] for grey in greys])
        return replace(frames[self.recording.device], pixels=pixels)


def stack_view(
    recording: Recording, wanted: Wanted, device: int | None, levels: Levels | None, is_own: bool
) -> StackView:
    """The bands are named as those of events are.

    Where none is `gray`, that is a camera's colours, or its one channel if that has no name.
    is_own: these are a run's own bands, for one of which a lone nameless channel may stand.
    """
    wholes = [recording.whole(n) for n in range(recording.n_devices)]
    depths = {
        each.device: next(each.frames()).pixels.shape[2]
        for each in wholes
        if device in (None, each.device) and has_frames(each)
    }
    if not depths:
        raise holds_nothing(recording, "frames")
    bands = {n: frame_channels(wholes[n].camera, depth) for n, depth in depths.items()}
    names = [band_key(band.name or "") for each in bands.values() for band in each]
    keys = band_keys(wanted)
    greyable = [n for n, own in bands.items() if colour_channels(own) or own == [Band(0)]]
    if is_own and names == [""] and len(keys) == 1:
        planes = [Plane(min(depths), None, [0])]
    else:
        makes_grey = greyable and "gray" in keys and "gray" not in names
        own_keys = [key for key in keys if not (makes_grey and key == "gray")]
        devices = [
            replace(each.camera, bands=tuple(bands.get(n, ())), frame_bands=(), stream_band=None)
            for n, each in enumerate(wholes)
        ]
        with reading(recording.path):
            picked = pick_bands(devices, own_keys, device) if own_keys else []
        planes = [
            Plane(each.device, each.band.name, [each.band.channel])
            for each in picked
            if each.device in depths
        ]
        if len(planes) < len(own_keys):
            raise InputError(f"{recording.path}: --bands names a device that has no frames")
        if makes_grey:
            source = greyable[0]
            channels = shown_channels(wholes[source].camera, depths[source], "gray")
            planes.insert(keys.index("gray"), Plane(source, "gray", channels))
    lead = wholes[planes[0].device].between(recording.start_us, recording.end_us)
    return StackView(lead, planes[0].channels, levels, planes)
