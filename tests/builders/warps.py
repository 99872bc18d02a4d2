"""Two cameras, and the definition of a rig written plainly."""

import json
import math
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np

from evtools import Events
from tests.builders.common import SIZE
from tests.builders.packed import write_ms_evs

OTHER_SIZE = (56, 40)
MIRROR = [[-1.25, 0.03, 66.5], [0.02, 1.2, -1.75], [0.0002, -0.0001, 1.0]]


def write_rig(path, **keys):
    Path(path).write_text(json.dumps(keys))
    return path


def write_camera(path, events, size=SIZE, frames=None, times=(), device=0):
    write_ms_evs(path, events, size, f"device{device}/events")
    if frames is not None:
        with h5py.File(path, "a") as file:
            file[f"device{device}/images/frames"] = frames
            file[f"device{device}/images/ts"] = np.array(times) / 1e6
    return path


def through(homography, x, y):
    u, v, w = (a * x + b * y + c for a, b, c in homography)
    return u / w, v / w


def lands(homography, x, y, size):
    """The nearest pixel, or None."""
    x, y = (math.floor(value + 0.5) for value in through(homography, x, y))
    return (x, y) if 0 <= x < size[0] and 0 <= y < size[1] else None


def ref_time(t, t0, offset_us, drift_ppm):
    return t + offset_us + math.floor((t - t0) * Fraction(drift_ppm) / 10**6 + Fraction(1, 2))


def warped(events, homography, size, t0=0, offset_us=0, drift_ppm=0):
    rows = [
        (ref_time(t, t0, offset_us, drift_ppm), *pixel, p)
        for t, x, y, p in zip(*(c.tolist() for c in events.columns().values()), strict=True)
        if (pixel := lands(homography, x, y, size))
    ]
    return Events(*np.array(rows, np.int64).reshape(-1, 4).T)
