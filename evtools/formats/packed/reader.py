"""Reading packed recordings: ours, and the MS-EVS authors', which have none of our extras."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.events import Events
from evtools.core.reader import Band, Hints, Packet, Request, Surveyed
from evtools.core.samples import Boxes, Frame, Labelled
from evtools.core.source import Source
from evtools.formats.hdf5.attributes import plain_attributes
from evtools.formats.hdf5.base import Hdf5Reader, parsing
from evtools.formats.hdf5.chunks import ChunkReader
from evtools.formats.hdf5.frames import stacked_frames
from evtools.formats.hdf5.rows import Column, EventRows
from evtools.formats.packed import layout
from evtools.formats.packed.description import described, has, numbered
from evtools.formats.tables import Layout, coarseness

_TABLE_BATCH_ROWS = 2**16
_LAYOUT = Layout(order=(0, 1, 2, 3), unit="s")


def is_packed(file: h5py.File) -> bool:
    return layout.VERSION_ATTRIBUTE in file.attrs or bool(numbered(file, "device"))


class PackedReader(Hdf5Reader):
    format = "packed"

    def __init__(self, source: Source, hints: Hints, file: h5py.File) -> None:
        super().__init__(source, hints, file)
        self._event_rows: dict[tuple[int, Band | None], EventRows] = {}
        self._groups = _device_groups(file, self.path)
        self.devices = described(self._groups, is_ours=layout.VERSION_ATTRIBUTE in file.attrs)

    def unread(self) -> list[str]:
        known = [f"{layout.IMAGES}/(frames|{layout.TIME})", layout.EXPOSURE, f"{layout.INDEX}/.*"]
        for kind, group in layout.TABLE_GROUPS.items():
            known += [f"{group}/{leaf}" for leaf in _leaf_names(kind)]
        prefixes = []
        for group, device in zip(self._groups, self.devices, strict=True):
            events = "|".join(map(layout.events_group, device.bands or [None]))
            leaves = "|".join([*known, f"({events})/[xytp]s"])
            prefixes.append(f"{group.name[1:]}/({leaves})")
        with parsing():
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

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        group = self._group(request.device)
        with parsing():
            if Events in request.kinds and (rows := self._rows(request)):
                yield from rows.events(request)
            if Frame in request.kinds and has(group, layout.IMAGES):
                yield from _frames(group, request)
            for kind, name in layout.TABLE_GROUPS.items():
                if kind in request.kinds and has(group, name):
                    yield from _tables(group[name], kind)

    def frame_times(self, device: int) -> Array:
        with parsing():
            return _frame_times(self._group(device))

    def _group(self, device: int) -> h5py.Group:
        self._check_open()
        return self._groups[device]

    def _rows(self, request: Request) -> EventRows | None:
        key = request.device, request.band
        if key not in self._event_rows:
            group, name = self._groups[request.device], layout.events_group(request.band)
            if not has(group, name):
                return None
            leaves = _branch(group[name], list(layout.EVENT_LEAVES.values())).values()
            rows = EventRows(list(map(Column, leaves)), _LAYOUT, self.max_disorder_us)
            layout.check_seconds(last := rows.last_times())
            if words := coarseness(last, "s"):
                note(f"{self.path} {words}")
            if index := group.get(f"{layout.INDEX}/{name}"):
                rows.use_index(
                    ChunkReader(index).read(), int(plain_attributes(index)["events_per_entry"])
                )
            self._event_rows[key] = rows
        return self._event_rows[key]


def _device_groups(file: h5py.File, path: Path) -> list[h5py.Group]:
    version = plain_attributes(file).get(layout.VERSION_ATTRIBUTE, layout.VERSION)
    if version > layout.VERSION:
        raise InputError(f"is in packed format version {version}. Upgrade evtools to read it")
    groups = [group for _, group in numbered(file, "device")]
    if groups and groups[-1].name != f"/device{len(groups) - 1}":
        names = ", ".join(group.name[1:] for group in groups)
        note(f"{path} has gaps in its numbering; --device counts {names} from 0")
    if not groups:
        raise InputError("is marked as a packed recording, but has no device0")
    return groups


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
    if not has(group, layout.IMAGES):
        return np.empty(0, np.int64)
    times = _branch(group[layout.IMAGES], [layout.TIME, "frames"])[layout.TIME]
    return layout.to_microseconds(times.read().reshape(len(times)))


def _frames(group: h5py.Group, request: Request) -> Iterator[Frame]:
    exposures = ChunkReader(group[layout.EXPOSURE]).read() if layout.EXPOSURE in group else None
    return stacked_frames(group[f"{layout.IMAGES}/frames"], _frame_times(group), request, exposures)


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
    # Labels need not be in time order, so they come as one table.
    step = max(n_rows, 1) if kind in (Boxes, Labelled) else _TABLE_BATCH_ROWS
    for start in range(0, n_rows, step):
        columns = {
            name: leaf.read(start, min(start + step, n_rows)) for name, leaf in leaves.items()
        }
        seconds = columns.pop(layout.TIME)
        yield kind(t=layout.to_microseconds(seconds.reshape(len(seconds))), **columns)
