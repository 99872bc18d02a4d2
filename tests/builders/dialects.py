"""Other projects' HDF5 files, laid out as their own code does it."""

import h5py
import hdf5plugin
import numpy as np

from tests.builders.common import SIZE

FRAME_TIMES = [100_000, 200_000, 300_000]


def frames_of(size, channels=()):
    shape = (3, size[1], size[0], *channels)
    return (np.arange(np.prod(shape)).reshape(shape) % 251).astype(np.uint8)


def write_dsec(path, events, size=SIZE):
    offset = int(events.t.min())
    t = (events.t - offset).astype(np.uint32)
    columns = {"x": events.x, "y": events.y, "t": t, "p": (events.p > 0).astype(np.uint8)}
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            file.create_dataset(f"events/{name}", data=values, **hdf5plugin.Blosc("zstd"))
        file["t_offset"] = offset
        file["ms_to_idx"] = np.searchsorted(t, np.arange(0, t.max(), 1000)).astype(np.uint64)
        file.attrs.update({"width": size[0], "height": size[1]} if size else {})
    return path


def write_rvt(path, events, size=SIZE):
    with h5py.File(path, "w") as file:
        for name, values in events.columns().items():
            file[f"events/{name}"] = (values > 0).astype(np.int16) if name == "p" else values
        if size:
            file["events/width"], file["events/height"] = size
    return path


def write_plain(path, events, size=SIZE):
    with h5py.File(path, "w") as file:
        file.update(events.columns())
        file.attrs.update({"width": size[0], "height": size[1]} if size else {})
    return path


def write_m3ed(path, left, right):
    with h5py.File(path, "w") as file:
        for side, events in ("right", right), ("left", left):
            for name, values in events.columns().items():
                stored = (values > 0).astype(np.int8) if name == "p" else values
                file.create_dataset(f"prophesee/{side}/{name}", data=stored, compression="lzf")
            file[f"prophesee/{side}/ms_map_idx"] = np.zeros(400, np.uint64)
            file[f"prophesee/{side}/calib/resolution"] = SIZE
    return path


def write_mvsec(path, left, right):
    with h5py.File(path, "w") as file:
        for side, events in ("right", right), ("left", left):
            file[f"davis/{side}/events"] = np.stack(
                [events.x, events.y, events.t / 1e6, events.p], 1
            )
        file["davis/left/image_raw"] = frames_of((346, 260))
        file["davis/left/image_raw_ts"] = np.array(FRAME_TIMES) / 1e6
        file["davis/left/image_raw_event_inds"] = np.searchsorted(left.t, FRAME_TIMES)
        file["davis/left/imu"] = np.zeros((5, 6))
    return path


def write_event_utils(path, events, size=SIZE):
    with h5py.File(path, "w") as file:
        file["events/xs"], file["events/ys"] = events.x.astype("i2"), events.y.astype("i2")
        file["events/ts"], file["events/ps"] = events.t / 1e6, events.p > 0
        file.attrs["sensor_resolution"] = size[::-1]
        for number, (t, rgb) in enumerate(zip(FRAME_TIMES, frames_of(size, [3]), strict=True)):
            file[f"images/image{number:09d}"] = rgb[..., ::-1]
            file[f"images/image{number:09d}"].attrs.update(timestamp=t / 1e6, type="color_bgr")
    return path


def write_v2e(path, events, size=SIZE):
    table = np.stack([events.t % 2**32, events.x, events.y, events.p > 0], 1).astype(np.uint32)
    with h5py.File(path, "w") as file:
        file.create_dataset("events", data=table, maxshape=(None, 4), compression="gzip")
        if size:
            file.create_dataset("frame", data=frames_of(size), compression="gzip")
            file["frame_ts"] = np.array(FRAME_TIMES, np.uint32)
    return path
