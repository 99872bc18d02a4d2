"""A recording's frames as 8-bit colour, from a choice of their channels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evtools.core.bands import BandName, band_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.limits import Size
from evtools.core.picking import Wanted, band_keys
from evtools.core.reader import Band, Device
from evtools.core.recording import Recording
from evtools.core.samples import Frame
from evtools.ops.colour import Levels, to_rgb

# Where a colour camera's filters usually peak.
RGB = Band(0, "red", 610.0), Band(1, "green", 540.0), Band(2, "blue", 460.0)
# Half the way from one of those to the next.
_COLOUR_REACH_NM = 40


def has_frames(recording: Recording) -> bool:
    return recording.reader.may_hold(Frame) and next(recording.frames(), None) is not None


def frame_times_of(recording: Recording) -> Array:
    """For a job that also takes photographs, which need no times."""
    try:
        return recording.frame_times()
    except InputError as error:
        if recording.format != "frames":
            raise
        each = recording.path / f"*{recording.reader.frame_files()[0].suffix}"
        raise InputError(f"{error}. If they are separate photographs, name {each}") from error


def check_on_sensor(sensor: Size | None, frames: Size) -> None:
    if sensor is not None and sensor != frames:
        raise InputError(
            f"its frames are {frames[0]}x{frames[1]} and its sensor is {sensor[0]}x{sensor[1]}, "
            "so boxes would not fit the events. Pack the frames as a device of their own, "
            "with --align"
        )


def rgb_frames(
    recording: Recording, bands: Wanted | None = None, levels: Levels | None = None
) -> Iterator[Frame]:
    """The frames as (H, W, 3) uint8. `bands` names their channels, as `shown_channels` takes it."""
    chosen: dict[int, list[int]] = {}
    for frame in recording.frames():
        if (n_channels := frame.pixels.shape[2]) not in chosen:
            with reading(recording.path):
                chosen[n_channels] = shown_channels(recording.camera, n_channels, bands)
        yield replace(frame, pixels=to_rgb(frame.pixels, chosen[n_channels], levels))


def shown_channels(device: Device, n_channels: int, wanted: Wanted | None) -> list[int]:
    """The channels that are named, or else red, green and blue, or else all."""
    bands = frame_channels(device, n_channels)
    if wanted is None:
        is_rgb = n_channels == 3 and not all(band.name for band in bands)
        return colour_channels(bands) or ([0, 1, 2] if is_rgb else _averaged(range(n_channels)))
    keys = band_keys(wanted)
    known = {band_key(band.name): band.channel for band in bands if band.name}
    known |= {str(band.channel): band.channel for band in bands}
    if keys == ["all"]:
        return list(range(n_channels))
    if keys == ["gray"] and "gray" not in known:
        return _averaged(colour_channels(bands) or range(n_channels))
    if not keys or not known.keys() >= {*keys}:
        raise InputError(
            f"--bands {','.join(keys)} must be gray, or name channels of the frames from: "
            f"{list_channels(bands)}"
        )
    return [known[key] for key in keys]


def frame_channels(device: Device, n_channels: int, names: Sequence[BandName] = ()) -> list[Band]:
    if names and len(names) != n_channels:
        raise InputError(
            f"--band-names has {len(names)} names, and its frames have {n_channels} channels. "
            "Give a name for each channel"
        )
    if names:
        return [Band(channel, *name) for channel, name in enumerate(names)]
    if n_channels == 1 and device.stream_band:
        return [device.stream_band]
    named = {band.channel: band for band in device.frame_bands or device.bands}
    if n_channels == 3 and not any(band.name for band in named.values()):
        return list(RGB)
    return [named.get(channel, Band(channel)) for channel in range(n_channels)]


def list_channels(bands: Sequence[Band]) -> str:
    return ", ".join(f"{b.channel} ({b.name})" if b.name else f"{b.channel}" for b in bands)


def _averaged(channels: Sequence[int]) -> list[int]:
    """Three would be taken for colours, so each of those is listed twice."""
    return [*channels, *channels] if len(channels) == 3 else list(channels)


def colour_channels(bands: Sequence[Band]) -> list[int] | None:
    def distance_nm(band: Band, colour: Band) -> float:
        if band_key(band.name) in (colour.name, str(colour.name)[0]):
            return -1
        return abs((band.wavelength_nm or 0) - (colour.wavelength_nm or 0))

    nearest = [min((distance_nm(band, colour), band.channel) for band in bands) for colour in RGB]
    channels = [channel for distance, channel in nearest if distance <= _COLOUR_REACH_NM]
    return channels if len(set(channels)) == 3 else None
