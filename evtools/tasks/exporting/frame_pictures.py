"""The frame of each labelled time, with 8 bits in each chosen channel."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.picking import Wanted, band_keys, file_bands
from evtools.core.recording import Recording
from evtools.formats.labels.clock import nearest
from evtools.ops.colour import Levels, to_rgb
from evtools.tasks.combining import check_together, holder
from evtools.tasks.exporting.pictures import Picture, Pictures
from evtools.tasks.framing import frame_channels, has_frames, shown_channels
from evtools.tasks.opening import holds_nothing


class _Part(NamedTuple):
    """Channels of one device's frames. `is_mixed` if they are averaged into one."""

    recording: Recording
    channels: list[int]
    is_mixed: bool = False


class FramePictures(Pictures):
    """The first device gives the times, and any other its nearest frame."""

    unseen = "at no frame"

    def __init__(self, recording: Recording, bands: Wanted | None, levels: Levels | None) -> None:
        self._parts, self._levels = (
            _parts(holder(recording, has_frames, pixels=True), bands),
            levels,
        )
        self.recording = self._parts[0].recording
        self.size = self.recording.size
        self.n_channels = sum(1 if part.is_mixed else len(part.channels) for part in self._parts)

    def shown(self, times: Array) -> Array:
        return times[np.isin(times, self.recording.frame_times())]

    def at(self, times: Array) -> Iterator[Picture]:
        for pixels in zip(
            *(self._frames(part.recording, times) for part in self._parts), strict=True
        ):
            yield partial(self._joined, pixels)

    def _frames(self, recording: Recording, times: Array) -> Iterator[Array]:
        known = np.unique(recording.whole().frame_times())
        wanted = known[nearest(times, known)].tolist()
        frames = recording.whole().between(wanted[0], wanted[-1] + 1).frames()
        frame = None
        for t in wanted:
            frame = frame if frame and frame.t == t else next((f for f in frames if f.t >= t), None)
            if frame is None or frame.t != t:
                raise InputError(
                    f"{recording.path}: its frame at t={t} us is damaged or out of order. Pack the "
                    "recording, which leaves damaged frames out, and export that"
                )
            if frame.pixels.shape[1::-1] != self.size:
                raise InputError(
                    f"{recording.path}: has frames of {frame.pixels.shape[1]}x"
                    f"{frame.pixels.shape[0]}, and labels for {self.size[0]}x{self.size[1]}. "
                    "Export its events, with --input binary"
                )
            yield frame.pixels

    def _joined(self, frames: Sequence[Array]) -> Array:
        layers = []
        for pixels, (_, channels, is_mixed) in zip(frames, self._parts, strict=True):
            if len(channels) == 3 and not is_mixed:
                layers.append(to_rgb(pixels, channels, self._levels))
            elif pixels.dtype == np.uint8 and not is_mixed and not self._levels:
                layers.append(pixels[..., channels])
            else:
                groups = [channels] if is_mixed else [[channel] for channel in channels]
                layers += [to_rgb(pixels, group, self._levels)[..., :1] for group in groups]
        return layers[0] if len(layers) == 1 else np.dstack(layers)


def _parts(framed: Recording, bands: Wanted | None) -> list[_Part]:
    n_channels = _channel_count(framed)
    if not n_channels:
        raise holds_nothing(framed, "frames")
    keys = [] if bands is None else band_keys(bands)
    try:
        with reading(framed.path):
            channels = shown_channels(framed.camera, n_channels, bands)
    except InputError:
        if framed.n_devices == 1 or not (parts := _across_devices(framed, keys)):
            raise
        return parts
    if keys == ["all"] and framed.n_devices > 1:
        return _across_devices(framed, keys)
    return [_Part(framed, channels, is_mixed=keys == ["gray"] and len(channels) > 1)]


def _across_devices(framed: Recording, keys: list[str]) -> list[_Part]:
    """By name, as `device1/ir`, or by number through the file. None if a key names nothing."""
    devices = [framed.whole(number) for number in range(framed.n_devices)]
    numbers = {(b.device, b.band.channel): b.number for b in file_bands(framed.reader.devices)}
    spellings: dict[tuple[int, int], set[str]] = {}
    for each in devices:
        for band in frame_channels(each.camera, _channel_count(each)):
            own = band_keys([band.channel, *filter(None, [band.name])])
            place, device = (each.device, band.channel), f"device{each.device}"
            spellings[place] = {"all", device, str(numbers.get(place)), *own[1:]}
            spellings[place] |= {f"{device}/{name}" for name in own}
    matches = [[place for place, known in spellings.items() if key in known] for key in keys]
    picked = [place for found in matches for place in found] if all(matches) else []
    parts = []
    for number, places in groupby(picked, lambda place: place[0]):
        if number != framed.device:
            check_together(framed.whole(), devices[number], pixels=True)
        view = devices[number].between(framed.start_us, framed.end_us)
        parts.append(_Part(view, [channel for _, channel in places]))
    return parts


def _channel_count(recording: Recording) -> int:
    frame = next(recording.whole().frames(), None)
    return frame.pixels.shape[2] if frame else 0
