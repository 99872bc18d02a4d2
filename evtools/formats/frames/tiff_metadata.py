"""The shape, times and channels that ImageJ, OME and tifffile describe."""

import json
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile

from evtools.core.columns import Array
from evtools.core.limits import check_time_range
from evtools.core.reader import Band
from evtools.core.units import NANOSECONDS_PER
from evtools.formats.frames.timing import evenly_spaced
from evtools.formats.naming import UNITS

_NANOMETRES_PER = {"nm": 1, "um": 1e3, "mm": 1e6, "pm": 1e-3, "å": 0.1}


def declared_shape(tiff: TiffFile, page: Any) -> tuple[tuple[int, ...], str] | None:
    """The shape and axes in the first page's description."""
    if tiff.is_shaped:
        facts = json.loads(page.description)
        shape = tuple(map(int, facts["shape"]))
        return shape, facts.get("axes") or page.axes.rjust(len(shape), "Q")
    if facts := tiff.imagej_metadata:
        keys = {"T": "frames", "Z": "slices", "C": "channels"}
        lengths = {axis: int(facts[key]) for axis, key in keys.items() if facts.get(key, 1) > 1}
        lengths = lengths or {"I": int(facts.get("images", 1))}
        return (*lengths.values(), *page.shape), "".join(lengths) + page.axes
    return None


def stated_times(tiff: TiffFile, n_frames: int) -> Array | None:
    if (pixels := _ome_pixels(tiff)) is None:
        # ImageJ's `fps` is only the speed at which it plays a stack.
        facts = tiff.imagej_metadata or {}
        interval_us = _microseconds(facts.get("finterval"), facts.get("tunit"))
    else:
        planes: dict[int, float | None] = {}
        for plane in pixels.iterfind("{*}Plane[@DeltaT]"):
            t_us = _microseconds(plane.get("DeltaT"), plane.get("DeltaTUnit"))
            # A frame begins with its first channel.
            planes.setdefault(int(plane.get("TheT", 0)), t_us)
        times = np.array([planes.get(number) for number in range(n_frames)], float)
        if n_frames > 1 and np.isfinite(times).all() and times.any():
            check_time_range(times.min(), times.max())
            return np.rint(times).astype(np.int64)
        interval_us = _microseconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit"))
    return evenly_spaced(n_frames, interval_us) if interval_us and interval_us > 0 else None


def stated_bands(tiff: TiffFile, n_channels: int) -> tuple[Band, ...]:
    if (pixels := _ome_pixels(tiff)) is not None:
        channels = [channel.attrib for channel in pixels.iterfind("{*}Channel")]
        bands = [
            Band(n, each.get("Name") or None, _wavelength(each)) for n, each in enumerate(channels)
        ]
    else:
        # ImageJ labels every plane. Labels name channels only if each frame repeats them.
        labels = (tiff.imagej_metadata or {}).get("Labels")
        labels = labels if isinstance(labels, list) and n_channels > 1 else []
        names = labels[:n_channels]
        repeats = len(set(labels)) == len(set(names)) == n_channels
        bands = [Band(n, name or None) for n, name in enumerate(names) if repeats]
    is_told = any(band.name or band.wavelength_nm for band in bands)
    return tuple(bands) if is_told and len(bands) == n_channels else ()


def _ome_pixels(tiff: TiffFile) -> ElementTree.Element | None:
    text = tiff.ome_metadata
    return ElementTree.fromstring(text).find("{*}Image/{*}Pixels") if text else None


def _spelled(unit: object) -> str:
    # ImageJ escapes the micro sign.
    return str(unit).casefold().replace("\N{GREEK SMALL LETTER MU}", "u").replace("\\u00b5", "u")


def _microseconds(value: Any, unit: object) -> float | None:
    spelled = _spelled(unit or "s")
    nanoseconds = NANOSECONDS_PER.get(UNITS.get(spelled, spelled))
    return None if value is None or not nanoseconds else float(value) * nanoseconds / 1000


def _wavelength(channel: Mapping[str, str]) -> float | None:
    scale = _NANOMETRES_PER.get(_spelled(channel.get("EmissionWavelengthUnit", "nm")), 0)
    return float(channel.get("EmissionWavelength", 0)) * scale or None
