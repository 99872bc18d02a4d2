import h5py
import numpy as np

from tests.builders.common import SIZE, random_events


def write_ms_evs(path, events, size=SIZE, group="device0/events", **dataset_options):
    """Adds a group as the MS-EVS authors might write it: other types, and none of our extras."""
    with h5py.File(path, "a") as file:
        leaves = {
            "xs": events.x.astype(np.int16),
            "ys": events.y.astype(np.int64),
            "ts": events.t * 1e-6,
            "ps": events.p > 0,
        }
        for name, values in leaves.items():
            file.create_dataset(f"{group}/{name}", data=values, **dataset_options)
        if size:
            file[group].attrs["resolution"] = size[::-1]
    return path


def write_multispectral(path):
    """Three bands with frames and labels, and a second device. Returns the bands' events."""
    bands = {channel: random_events(seed=channel, n=900 + channel) for channel in (0, 2, 10)}
    for channel, events in bands.items():
        write_ms_evs(path, events, group=f"device0/events_ch{channel}")
    write_ms_evs(path, random_events(7, size=(32, 24)), (32, 24), "device1/events")
    with h5py.File(path, "a") as file:
        for channel, name, wavelength in (0, "red", 650), (2, "IR", 850), (10, "blue", 450):
            file[f"device0/events_ch{channel}"].attrs.update(name=name, wavelength_nm=wavelength)
        pixels = np.arange(3 * 48 * 64 * 11).reshape(3, 48, 64, 11) % 251
        file["device0/images/frames"] = pixels.astype(np.uint8)
        file["device0/images/ts"] = [0.1, 0.2, 0.3]
        file["device0/gt/bbox_landmarks/descriptor"] = np.arange(42.0).reshape(3, 14)
        file["device0/gt/bbox_landmarks/ts"] = [0.3, 0.1, 0.3]
    return bands
