"""Finding the cameras in other projects' HDF5 files, and what each project's layout implies."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import h5py

from evtools.core.errors import InputError, LimitError
from evtools.core.limits import Size
from evtools.formats.hdf5.attributes import plain_attributes
from evtools.formats.naming import Order, by_numbers, named_order
from evtools.formats.tables import FACTS, stated_size

MAX_ITEMS = 100_000
# Groups with a dataset for each frame, which hold no events and can be very long.
_PER_FRAME_GROUPS = ("images", "flow")
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Camera:
    """Where a camera's data is. `events` is one table, or a dataset for each column."""

    dialect: str
    events: tuple[str, ...] = ()
    order: Order | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)
    size: Size | None = None
    usual_size: Size | None = None
    """The size of the project's own cameras, for a file that states none."""
    frames: str | None = None
    """A stack, or a group with a dataset for each frame."""
    frame_times: str | None = None
    frame_unit: str = "us"
    is_bgr: bool = False
    metadata: Mapping[str, str] = field(default_factory=dict)


def list_datasets(group: h5py.Group, depth: int = 0) -> Iterator[tuple[str, h5py.Dataset]]:
    if len(group) > MAX_ITEMS:
        raise LimitError(f"{group.name} has {len(group):,} items, and the limit is {MAX_ITEMS:,}")
    for name in group:
        # Links could lead in circles, or into other files.
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        item = group[name]
        if isinstance(item, h5py.Dataset):
            yield name, item
        elif isinstance(item, h5py.Group) and name not in _PER_FRAME_GROUPS and depth < _MAX_DEPTH:
            yield from ((f"{name}/{path}", each) for path, each in list_datasets(item, depth + 1))


def find_cameras(file: h5py.File, datasets: Mapping[str, h5py.Dataset]) -> list[Camera]:
    """The event cameras by name, which puts left before right; then any frame cameras."""
    tables = sorted(_event_tables(datasets), key=lambda paths: by_numbers(paths[0]))
    cameras = [_describe(file, paths) for paths in tables]
    if not cameras:
        raise InputError(
            f"is HDF5 that holds no events, but {', '.join(list(file)[:5]) or 'nothing'}. Events "
            "are datasets named t, x, y and p in one group, or a table named events"
        )
    if cameras[0].dialect == "m3ed" and "ovc/ts" in datasets:
        stacks = [name for side in ("left", "right", "rgb") if (name := f"ovc/{side}/data") in file]
        cameras += [
            Camera("m3ed", frames=stack, frame_times="ovc/ts", is_bgr=True) for stack in stacks
        ]
    if len(cameras) == 1:
        return cameras
    paths = [each.events[0] if each.events else str(each.frames) for each in cameras]
    return [
        replace(each, metadata={"group": posixpath.dirname(path) or path})
        for each, path in zip(cameras, paths, strict=True)
    ]


def _event_tables(datasets: Mapping[str, h5py.Dataset]) -> Iterator[tuple[str, ...]]:
    columns_by_group = defaultdict(list)
    for path, dataset in datasets.items():
        shape, name = list(dataset.shape or ()), posixpath.basename(path)
        if (dataset.dtype.names and len(shape) == 1 and named_order(dataset.dtype.names)) or (
            len(shape) == 2 and shape[1] in (4, 5) and ("event" in name or len(datasets) == 1)
        ):
            yield (path,)
        elif shape and shape[1:] in ([], [1]):
            columns_by_group[posixpath.dirname(path)].append(path)
    for paths in columns_by_group.values():
        # Beside the events' own times there may be those of frames, of another length.
        for length in {len(datasets[path]) for path in paths}:
            alike = [path for path in paths if len(datasets[path]) == length]
            if order := named_order([posixpath.basename(path) for path in alike]):
                yield tuple(alike[place] for place in order)
                break
        else:
            if order := named_order([posixpath.basename(path) for path in paths]):
                lengths = ", ".join(f"{paths[n]} has {len(datasets[paths[n]]):,}" for n in order)
                raise InputError(f"its columns differ in length: {lengths}")


def _describe(file: h5py.File, paths: tuple[str, ...]) -> Camera:
    group = posixpath.dirname(paths[0])
    facts = _facts(file, group) | plain_attributes(file[paths[0]])
    camera = Camera("hdf5", paths, facts=facts, size=stated_size(facts))
    if len(paths) == 1:
        return _describe_table(file, camera)
    camera = replace(camera, order=(0, 1, 2, 3))
    if "t_offset" in facts:
        return replace(camera, dialect="dsec", usual_size=(640, 480))
    if group.startswith("prophesee/"):
        stated = file.get(f"{group}/calib/resolution")
        size = (
            stated_size(dict(zip(("width", "height"), stated[:2], strict=True))) if stated else None
        )
        return replace(camera, dialect="m3ed", size=size, usual_size=(1280, 720))
    if paths[0] == "events/ts":
        sides = zip(("height", "width"), facts.get("sensor_resolution", ()), strict=False)
        frames = "images" if isinstance(file.get("images"), h5py.Group) else None
        size = camera.size or stated_size(dict(sides))
        return replace(camera, dialect="event-utils", size=size, frames=frames, is_bgr=True)
    if "events/width" in file:
        return replace(camera, dialect="rvt")
    return replace(camera, dialect="dsec") if "ms_to_idx" in file else camera


def _describe_table(file: h5py.File, camera: Camera) -> Camera:
    (path,) = camera.events
    group, dtype = posixpath.dirname(path), file[path].dtype
    if group.startswith("davis/") and dtype.kind == "f":
        camera = replace(
            camera,
            dialect="mvsec",
            order=(2, 0, 1, 3),
            facts={"time_unit": "s"},
            usual_size=(346, 260),
        )
        frames, times, unit = f"{group}/image_raw", f"{group}/image_raw_ts", "s"
    elif path == "events" and dtype == "u4":
        camera = replace(camera, dialect="v2e", order=(0, 1, 2, 3))
        frames, times, unit = "frame", "frame_ts", "us"
    else:
        return camera
    if frames in file and times in file:
        return replace(camera, frames=frames, frame_times=times, frame_unit=unit)
    return camera


def _facts(file: h5py.File, group: str) -> dict[str, Any]:
    """Single values, as attributes or datasets, from the root down to the events' group."""
    facts: dict[str, Any] = {}
    parts = group.split("/") if group else []
    for depth in range(len(parts) + 1):
        holder = file["/" + "/".join(parts[:depth])]
        facts |= plain_attributes(holder)
        for key in FACTS:
            if isinstance(item := holder.get(key), h5py.Dataset) and item.size == 1:
                facts[key] = item[()]
    return facts


def is_fact(path: str) -> bool:
    """Whether a dataset is read with the events, or only indexes them."""
    indices = ("ms_to_idx", "ms_to_idx_offset", "ms_map_idx", "image_raw_event_inds", "frame_idx")
    return posixpath.basename(path) in (*FACTS, *indices, "resolution")
