"""The attributes that describe a packed device: its size, its bands and its alignment."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from evtools.core.errors import EvtoolsError, InputError
from evtools.core.limits import Size
from evtools.core.reader import Band, Device
from evtools.core.rig import Alignment
from evtools.core.track import Track
from evtools.formats.hdf5.attributes import plain_attributes, text_attributes
from evtools.formats.hdf5.base import text_of
from evtools.formats.packed import layout
from evtools.formats.rig import parse_rig, rig_json

# As many as the groups events_ch<k> can number.
_MAX_CHANNELS = 10_000


def describe(group: h5py.Group, track: Track) -> None:
    """Once the track has been written to the group."""
    size = track.size()
    for stored in track.bands or (None,):
        attributes = group[layout.events_group(stored)].attrs
        if size:
            attributes["resolution"] = size[::-1]
        band = stored or track.stream_band or Band(0)
        if band.name is not None:
            attributes["name"] = band.name
        if band.wavelength_nm is not None:
            attributes["wavelength_nm"] = band.wavelength_nm
    channels = track.frame_bands
    if layout.IMAGES in group and any(band.name or band.wavelength_nm for band in channels):
        attributes = group[layout.IMAGES].attrs
        attributes[layout.FRAME_NAMES] = [band.name or "" for band in channels]
        attributes[layout.FRAME_WAVELENGTHS] = [band.wavelength_nm or np.nan for band in channels]
    if track.aligned_to is not None:
        group.attrs[layout.ALIGNED_TO] = track.aligned_to
    if track.alignment:
        group.attrs.update({layout.RIG: rig_json(track.alignment.rig), **track.alignment.counts()})
    group.attrs.update(track.provenance)
    fields = group.create_group(layout.METADATA).attrs
    fields.update({key: value for key, value in track.metadata.items() if key})


def described(groups: Sequence[h5py.Group], *, is_ours: bool) -> list[Device]:
    devices = list(map(_device, groups))
    # The authors of MS-EVS aligned theirs.
    return devices if is_ours else [devices[0], *(replace(d, aligned_to=0) for d in devices[1:])]


def has(group: h5py.Group, name: str) -> bool:
    """A branch with no leaves counts as absent."""
    return name in group and len(group[name]) > 0


def numbered(group: h5py.Group, prefix: str) -> list[tuple[int, h5py.Group]]:
    matches = filter(None, (re.fullmatch(rf"{prefix}(0|[1-9]\d{{0,3}})", name) for name in group))
    return sorted((int(match[1]), group[match[0]]) for match in matches)


def _device(group: h5py.Group) -> Device:
    is_plain = has(group, "events")
    band_groups = [] if is_plain else numbered(group, "events_ch")
    bands = tuple(
        _band(channel, plain_attributes(events)) for channel, events in band_groups if len(events)
    )
    stream = _band(0, plain_attributes(group["events"]) if is_plain else {})
    has_events = bands or stream != Band(0) or len(group.get(f"events/{layout.TIME}", ()))
    attributes = plain_attributes(group)
    return Device(
        _size(group, bands),
        bands,
        text_attributes(group[layout.METADATA]) if layout.METADATA in group else {},
        stream_band=None if stream == Band(0) else stream,
        frame_bands=() if has_events else _frame_bands(group),
        aligned_to=int(attributes[layout.ALIGNED_TO]) if layout.ALIGNED_TO in attributes else None,
        alignment=_alignment(group, attributes),
    )


def _band(channel: int, attributes: dict[str, Any]) -> Band:
    name, wavelength_nm = attributes.get("name"), attributes.get("wavelength_nm")
    return Band(
        channel,
        None if name is None else text_of(name),
        None if wavelength_nm is None else float(wavelength_nm),
    )


def _frame_bands(group: h5py.Group) -> tuple[Band, ...]:
    if (frames := group.get(f"{layout.IMAGES}/frames")) is None:
        return ()
    attributes = plain_attributes(group[layout.IMAGES])
    names = dict(enumerate(map(text_of, attributes.get(layout.FRAME_NAMES, ()))))
    stored = enumerate(attributes.get(layout.FRAME_WAVELENGTHS, ()))
    wavelengths = {channel: float(nanometres) for channel, nanometres in stored if nanometres > 0}
    channels = range(min(frames.shape[3], _MAX_CHANNELS) if frames.ndim > 3 else 1)
    return tuple(Band(k, names.get(k) or None, wavelengths.get(k)) for k in channels)


def _alignment(group: h5py.Group, attributes: dict[str, Any]) -> Alignment | None:
    # Another program's attribute may have this name too.
    if not attributes.keys() >= {layout.RIG, *layout.RIG_COUNTS}:
        return None
    try:
        rig = parse_rig(text_of(attributes[layout.RIG]))
    except EvtoolsError as error:
        raise InputError(f"the attribute {layout.RIG} of {group.name[1:]}: {error}") from error
    return Alignment(rig, *(int(attributes[name]) for name in layout.RIG_COUNTS))


def _size(group: h5py.Group, bands: tuple[Band, ...]) -> Size | None:
    tracks = [group[name] for name in map(layout.events_group, bands or [None]) if name in group]
    stated = [each["resolution"] for each in map(plain_attributes, tracks) if "resolution" in each]
    sizes = {(int(resolution[1]), int(resolution[0])) for resolution in stated}
    if len(sizes) > 1:
        raise InputError(f"the bands of {group.name[1:]} differ in resolution. Give each a device")
    if sizes:
        return sizes.pop()
    frames = group.get(f"{layout.IMAGES}/frames")
    return None if frames is None else (frames.shape[2], frames.shape[1])
