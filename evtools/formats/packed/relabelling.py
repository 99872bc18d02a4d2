"""Copying a packed file byte for byte, but for the labels of some devices."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.labels import Labels
from evtools.core.samples import Boxes, Labelled
from evtools.formats.packed import layout
from evtools.formats.packed.description import numbered
from evtools.formats.packed.writer import leaves_of

_BOXES = layout.TABLE_GROUPS[Boxes]
_OUR_LEAVES = {layout.TIME, *Boxes.__dataclass_fields__}


def check_relabellable(source: Path, devices: Sequence[int]) -> None:
    """Refuse columns that only their own program could fill for new boxes."""
    with h5py.File(source, "r") as file:
        groups = [group for _, group in numbered(file, "device")]
        for number in devices:
            if foreign := set(groups[number].get(_BOXES, ())) - _OUR_LEAVES:
                raise InputError(
                    f"its labels have the column {min(foreign)}, which new labels would lose. "
                    "Write a .json file, or `evtools pack` it first to leave that column out"
                )


def copy_with_labels(
    source: Path, output: Path, labels: Labels, devices: Sequence[int], method: str
) -> None:
    """Each of the devices gets the labels. The first has their frames."""
    # HDF5 cannot open a file that has no name yet, and so gets it from Python.
    with shutil.copyfile(source, output).open("r+b") as copy, h5py.File(copy, "r+") as file:
        every = numbered(file, "device")
        groups = [every[number][1] for number in devices]
        # Devices may share a group through a link.
        remarks = list(map(_remove_labels, groups))
        for table in labels.boxes, Labelled(labels.times):
            name = layout.TABLE_GROUPS[type(table)]
            times = {f"{name}/{layout.TIME}": _as_frames_have_them(table.t, groups[0])}
            for group in (group for group in groups if name not in group):
                group.update(leaves_of(name, table) | times)
        for group, attributes in zip(groups, remarks, strict=True):
            group[_BOXES].attrs.update(attributes)
            group.attrs[layout.LABELLING] = method


def _remove_labels(group: h5py.Group) -> dict[str, object]:
    """Gives the attributes of the boxes' group."""
    remarks = dict(group[_BOXES].attrs) if group.get(_BOXES) is not None else {}
    for kind in Boxes, Labelled:
        if layout.TABLE_GROUPS[kind] in group:
            del group[layout.TABLE_GROUPS[kind]]
    return remarks


def _as_frames_have_them(t: Array, group: h5py.Group) -> Array:
    """Another program's seconds need not be whole microseconds, and readers match them exactly."""
    stored = np.sort(group[f"{layout.IMAGES}/{layout.TIME}"][()].ravel())
    whole = layout.to_microseconds(stored)
    frames = whole.searchsorted(t).clip(max=len(whole) - 1)
    return np.where(whole[frames] == t, stored[frames], layout.to_seconds(t))
