"""Reading packed recordings: ours, and the MS-EVS authors', which have none of our extras."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, fields
from typing import Any

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import EvtoolsError, InputError, note
from evtools.core.events import Events
from evtools.core.limits import Size, check_cells
from evtools.core.reader import Band, Device, Hints, Packet, Reader, Request
from evtools.core.samples import Boxes, Frame
from evtools.core.source import Source
from evtools.formats.hdf5_chunks import ChunkReader
from evtools.formats.packed import layout
from evtools.formats.packed.events import EventGroup

_TABLE_BATCH_ROWS = 2**16
_FRAME_BLOCK_BYTES = 2**26


@contextmanager
def _parsing() -> Iterator[None]:
    """h5py reports a damaged or odd tree through many kinds of exception."""
    try:
        yield
    except EvtoolsError:
        raise
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"is not a sound packed recording ({error})") from error


class PackedReader(Reader):
    format = "packed"
    # Simulators may order events by video frame only.
    max_disorder_us = 100_000

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._event_groups: dict[tuple[int, Band | None], EventGroup] = {}
        with _parsing():
            self._file = h5py.File(self.path, "r", locking="best-effort")
            try:
                self._groups = _device_groups(self._file)
                self.devices = [_device(group) for group in self._groups]
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._file.close()

    def unread(self) -> list[str]:
        known = [f"{layout.IMAGES}/(frames|{layout.TIME})", layout.EXPOSURE, f"{layout.INDEX}/.*"]
        for kind, group in layout.TABLE_GROUPS.items():
            known += [f"{group}/{leaf}" for leaf in _leaf_names(kind)]
        prefixes = []
        for group, device in zip(self._groups, self.devices, strict=True):
            events = "|".join(map(layout.events_group, device.bands or [None]))
            leaves = "|".join([*known, f"({events})/[xytp]s"])
            prefixes.append(f"{group.name[1:]}/({leaves})")
        with _parsing():
            items = {"": self._file}
            self._file.visititems(items.__setitem__)
            datasets = [name for name, item in items.items() if isinstance(item, h5py.Dataset)]
            attributes = [
                f"attribute {key} of /{name}"
                for name, item in items.items()
                for key in item.attrs
                if key not in layout.ATTRIBUTES and not name.endswith(f"/{layout.METADATA}")
            ]
        return [
            name for name in datasets if not re.fullmatch("|".join(prefixes), name)
        ] + attributes

    def packets(self, request: Request) -> Iterator[Packet]:
        group = self._group(request.device)
        with _parsing():
            if Events in request.kinds and (events := self._event_group(request)):
                yield from events.events(request, self.max_disorder_us)
            if Frame in request.kinds and _has(group, layout.IMAGES):
                yield from _frames(group, request)
            for kind, name in layout.TABLE_GROUPS.items():
                if kind in request.kinds and _has(group, name):
                    yield from _tables(group[name], kind)

    def frame_times(self, device: int) -> Array:
        with _parsing():
            return _frame_times(self._group(device))

    def _group(self, device: int) -> h5py.Group:
        if not self._file:
            raise InputError("is closed. Read inside the `with` block that opened it")
        return self._groups[device]

    def _event_group(self, request: Request) -> EventGroup | None:
        key = request.device, request.band
        if key not in self._event_groups:
            group, name = self._groups[request.device], layout.events_group(request.band)
            if not _has(group, name):
                return None
            leaves = _branch(group[name], list(layout.EVENT_LEAVES.values()))
            self._check_precision(leaves[layout.TIME])
            self._event_groups[key] = EventGroup(leaves, group.get(f"{layout.INDEX}/{name}"))
        return self._event_groups[key]

    def _check_precision(self, times: ChunkReader) -> None:
        if times.dtype.kind == "f" and times.dtype.itemsize < 8 and len(times):
            step_us = float(np.spacing(np.abs(times.read(len(times) - 1))).max()) * 1e6
            if step_us > 1:
                note(f"{self.path} stores times as {times.dtype}, in steps of {step_us:,.0f} us")


def _has(group: h5py.Group, name: str) -> bool:
    """A branch with no leaves counts as absent."""
    return name in group and len(group[name]) > 0


def _numbered(group: h5py.Group, prefix: str) -> list[tuple[int, h5py.Group]]:
    matches = filter(None, (re.fullmatch(rf"{prefix}(0|[1-9]\d{{0,3}})", name) for name in group))
    return sorted((int(match[1]), group[match[0]]) for match in matches)


def _device_groups(file: h5py.File) -> list[h5py.Group]:
    version = file.attrs.get(layout.VERSION_ATTRIBUTE, layout.VERSION)
    if version > layout.VERSION:
        raise InputError(f"is in packed format version {version}. Upgrade evtools to read it")
    groups = [group for _, group in _numbered(file, "device")]
    if groups and groups[-1].name != f"/device{len(groups) - 1}":
        names = ", ".join(group.name[1:] for group in groups)
        note(f"{file.filename} has gaps in its numbering; --device counts {names} from 0")
    if not groups:
        raise InputError(
            f"is HDF5 but not a packed recording: it holds {', '.join(list(file)[:5]) or 'nothing'}"
            ", and no device0/events"
        )
    return groups


def _device(group: h5py.Group) -> Device:
    band_groups = [] if _has(group, "events") else _numbered(group, "events_ch")
    bands = tuple(_band(channel, events.attrs) for channel, events in band_groups if len(events))
    metadata = group[layout.METADATA].attrs if layout.METADATA in group else {}
    return Device(_size(group, bands), bands, {key: _text(metadata[key]) for key in metadata})


def _band(channel: int, attributes: h5py.AttributeManager) -> Band:
    name, wavelength_nm = attributes.get("name"), attributes.get("wavelength_nm")
    return Band(
        channel,
        None if name is None else _text(name),
        None if wavelength_nm is None else float(wavelength_nm),
    )


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _size(group: h5py.Group, bands: tuple[Band, ...]) -> Size | None:
    tracks = [group[name] for name in map(layout.events_group, bands or [None]) if name in group]
    stated = [track.attrs["resolution"] for track in tracks if "resolution" in track.attrs]
    sizes = {(int(resolution[1]), int(resolution[0])) for resolution in stated}
    if len(sizes) > 1:
        raise InputError(f"the bands of {group.name[1:]} differ in resolution. Give each a device")
    if sizes:
        return sizes.pop()
    frames = group.get(f"{layout.IMAGES}/frames")
    return None if frames is None else (frames.shape[2], frames.shape[1])


def _branch(group: h5py.Group, names: Sequence[str]) -> dict[str, ChunkReader]:
    """These leaves of a group, which must have one length."""
    if missing := [name for name in names if name not in group]:
        raise InputError(f"{group.name[1:]} has no {missing[0]}")
    leaves = {name: ChunkReader(group[name]) for name in names}
    if len(set(map(len, leaves.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(leaf):,}" for name, leaf in leaves.items())
        raise InputError(f"the leaves of {group.name[1:]} differ in length: {lengths}")
    return leaves


def _frame_times(group: h5py.Group) -> Array:
    if not _has(group, layout.IMAGES):
        return np.empty(0, np.int64)
    times = _branch(group[layout.IMAGES], [layout.TIME, "frames"])[layout.TIME]
    return layout.to_microseconds(times.read().reshape(len(times)))


def _frames(group: h5py.Group, request: Request) -> Iterator[Frame]:
    times = _frame_times(group)
    frames = ChunkReader(group[f"{layout.IMAGES}/frames"])
    check_cells(frames.shape[1:])
    exposures = group[layout.EXPOSURE][:] if layout.EXPOSURE in group else np.zeros_like(times)
    wanted = np.flatnonzero((request.start_us <= times) & (times < request.end_us)).tolist()
    frame_bytes = math.prod(frames.shape[1:]) * frames.dtype.itemsize
    most_frames = max(_FRAME_BLOCK_BYTES // max(frame_bytes, 1), 1)
    block_start, block = -1, np.empty(0)
    for number in wanted:
        # A chunk may span many frames, and is decompressed once for all of them.
        if not 0 <= number - block_start < len(block):
            block_start = number
            chunk_end = number - number % frames.chunk_rows + frames.chunk_rows
            block = frames.read(number, min(chunk_end, wanted[-1] + 1, number + most_frames))
        pixels = np.atleast_3d(block[number - block_start])
        yield Frame(int(times[number]), pixels, int(exposures[number]))


def _leaf_names(kind: type) -> dict[str, bool]:
    """A table's leaves, and whether each must be there."""
    return {
        layout.EVENT_LEAVES.get(column.name, column.name): column.default is MISSING
        for column in fields(kind)
    }


def _tables(group: h5py.Group, kind: Any) -> Iterator[Packet]:
    names = [name for name, required in _leaf_names(kind).items() if required or name in group]
    leaves = _branch(group, names)
    n_rows = len(leaves[layout.TIME])
    # Boxes need not be in time order, so they come as one table.
    step = max(n_rows, 1) if kind is Boxes else _TABLE_BATCH_ROWS
    for start in range(0, n_rows, step):
        columns = {
            name: leaf.read(start, min(start + step, n_rows)) for name, leaf in leaves.items()
        }
        seconds = columns.pop(layout.TIME)
        yield kind(t=layout.to_microseconds(seconds.reshape(len(seconds))), **columns)
