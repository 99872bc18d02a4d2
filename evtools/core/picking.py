"""Numbering the bands of a file through its devices, and finding those that --bands names."""

from collections.abc import Sequence
from typing import NamedTuple

from evtools.core.bands import band_key
from evtools.core.errors import InputError
from evtools.core.reader import Band, Device

Wanted = Sequence[int | str] | int | str


class FileBand(NamedTuple):
    """`number` runs on through the devices, and `band.channel` is the device's own."""

    number: int
    device: int
    band: Band
    has_events: bool

    @property
    def address(self) -> str:
        return f"device{self.device}/{self.band.name or self.band.channel}"


def file_bands(devices: Sequence[Device], only: int | None = None) -> list[FileBand]:
    """A plain stream is one band, and so is each channel of a device that has frames alone."""
    found: list[FileBand] = []
    for number, device in enumerate(devices):
        if only in (None, number):
            first = max((each.number + 1 for each in found), default=0)
            bands = device.frame_bands or device.bands or [device.stream_band or Band(0)]
            found += [FileBand(first + b.channel, number, b, not device.frame_bands) for b in bands]
    return found


def pick_bands(devices: Sequence[Device], wanted: Wanted, only: int | None) -> list[FileBand]:
    """The bands of events that are named, in that order."""
    known, keys = file_bands(devices, only), band_keys(wanted)
    if only is None and is_within_first(devices, wanted):
        known = file_bands(devices, 0)
    matches = [_matches(key, known) for key in keys]
    picked = [each for found in matches for each in found]
    if picked and all(matches) and len(set(picked)) == len(picked):
        return picked
    if [each.band for each in known] == [Band(0)]:
        raise InputError("is read as one event stream, with no bands. Leave out --bands")
    listing = ", ".join(_entry(each, each.device != known[0].device) for each in known)
    raise InputError(f"--bands {','.join(keys)} must name each band once, from: {listing}")


def is_within_first(devices: Sequence[Device], wanted: Wanted) -> bool:
    """Whether device 0 has several tracks, and among them all that are named."""
    own = {band_key(key) for band in devices[0].bands for key in (band.channel, band.name or "")}
    return set(band_keys(wanted)) <= own - {""}


def namesakes(devices: Sequence[Device], wanted: Wanted) -> list[FileBand]:
    """The bands of events after device 0 that have one of these names."""
    later = [each for each in file_bands(devices) if each.device and each.has_events]
    return [
        each for each in later if each.band.name and band_key(each.band.name) in band_keys(wanted)
    ]


def band_keys(wanted: Wanted) -> list[str]:
    items = str(wanted).split(",") if isinstance(wanted, str | int) else wanted
    return list(map(band_key, items))


def _matches(key: str, known: list[FileBand]) -> list[FileBand]:
    def spellings(each: FileBand) -> list[str]:
        names = [band_key(each.band.name)] if each.band.name else []
        return names + [f"device{each.device}/{own}" for own in (*names, each.band.channel)]

    named = [each for each in known if str(each.number) == key]
    named = named or [each for each in known if key in spellings(each)]
    found = named or [each for each in known if key in ("all", f"device{each.device}")]
    with_events = [each for each in found if each.has_events]
    if found and not with_events:
        raise InputError(
            f"--bands {key} names frames of device {found[0].device}, which has no events. "
            "`evtools simulate` makes events of frames"
        )
    if named and len(with_events) > 1:
        choices = " or ".join(f"{each.number} ({each.address})" for each in with_events)
        raise InputError(f"has {len(with_events)} bands named {key}. Give --bands {choices}")
    return with_events


def _entry(each: FileBand, with_device: bool) -> str:
    name = each.address if with_device else each.band.name
    facts = ", ".join(filter(None, [name, "frames only" * (not each.has_events)]))
    return f"{each.number} ({facts})" if facts else str(each.number)
