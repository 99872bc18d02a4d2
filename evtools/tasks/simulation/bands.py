"""Which channels of the frames become which event tracks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from evtools.core.bands import BandName, band_key
from evtools.core.errors import InputError
from evtools.core.reader import Band, Device
from evtools.tasks.framing import RGB, frame_channels, list_channels

_GRAY = Band(0, "gray")


class Tracks(NamedTuple):
    """Either `bands`, or one plain stream of the channels in `mix`, which `stream` names."""

    bands: tuple[Band, ...]
    mix: tuple[int, ...] = ()
    stream: Band | None = None

    @property
    def channels(self) -> list[int]:
        return list(self.mix) or [band.channel for band in self.bands]


def plan_tracks(
    device: Device, n_channels: int, wanted: Sequence[str], names: Sequence[BandName]
) -> Tracks:
    """`wanted` is gray, each, or channels by number or name, as `band_key` spells them."""
    is_gray = list(wanted) == ["gray"]
    if is_gray and len(names) == 1:
        return plan_tracks(device, n_channels, wanted, [])._replace(stream=Band(0, *names[0]))
    channels = frame_channels(device, n_channels, names)
    known = {band_key(band.name): band for band in channels if band.name}
    if is_gray and n_channels == 1:
        return Tracks((), (0,), channels[0] if channels[0].name else None)
    if is_gray and "gray" in known:
        return Tracks((), (known["gray"].channel,), replace(known["gray"], channel=0))
    if is_gray:
        colours = [known[band.name].channel for band in RGB if band.name in known]
        return Tracks((), tuple(colours if len(colours) == 3 else range(n_channels)), _GRAY)
    if list(wanted) in (["each"], ["all"]):
        return Tracks(tuple(channels))
    known |= {str(band.channel): band for band in channels}
    picked = {known[key] for key in wanted if key in known}
    if len(picked) < max(len(wanted), 1):
        raise InputError(
            f"--bands {','.join(wanted)} must be gray or each alone, or name channels once "
            f"from: {list_channels(channels)}"
        )
    return Tracks(tuple(band for band in channels if band in picked))
