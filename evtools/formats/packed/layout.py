"""Names and conversions that the packed reader and writer share. docs/packed.md has the tree."""

from dataclasses import fields

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.reader import Band
from evtools.core.rig import Alignment
from evtools.core.samples import Boxes, Imu, Labelled, Triggers
from evtools.formats import tables

VERSION = 1
VERSION_ATTRIBUTE = "evtools_packed_version"

TIME = "ts"
EVENT_LEAVES = {"t": TIME, "x": "xs", "y": "ys", "p": "ps"}
IMAGES = "images"
EXPOSURE = "exposure/duration_us"
INDEX = "time_index"
METADATA = "metadata"
ALIGNED_TO = "aligned_to"
LABELLING = "labelling"
RIG = "rig"
RIG_COUNTS = tuple(column.name for column in fields(Alignment))[1:]
FRAME_NAMES, FRAME_WAVELENGTHS = "band_names", "wavelengths_nm"
ATTRIBUTES = {
    *(ALIGNED_TO, LABELLING, RIG, *RIG_COUNTS, FRAME_NAMES, FRAME_WAVELENGTHS),
    *(VERSION_ATTRIBUTE, "evtools_version", "source", "source_format", "size_source"),
    *("resolution", "name", "wavelength_nm", "kinds", "events_per_entry", "filters"),
}
# Beside `ts`, the leaves of these groups are named as the table's columns.
TABLE_GROUPS: dict[type, str] = {
    Triggers: "triggers",
    Imu: "imu",
    Boxes: "gt/bbox_landmarks",
    Labelled: "labelled",
}


def events_group(band: Band | None) -> str:
    return "events" if band is None else f"events_ch{band.channel}"


def to_seconds(t: Array) -> Array:
    return t / 1e6


def check_seconds(seconds: Array) -> None:
    if seconds.dtype.kind != "f":
        raise InputError(
            f"stores times as {seconds.dtype}, but this layout has float seconds. "
            "Store ts as float64 seconds"
        )


def to_microseconds(seconds: Array) -> Array:
    check_seconds(seconds)
    return tables.to_microseconds(seconds, "s")
