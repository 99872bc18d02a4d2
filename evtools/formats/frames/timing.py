"""The times of frames, from a rate or a list."""

from collections.abc import Callable

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.limits import check_time_range
from evtools.core.reader import Hints
from evtools.core.units import format_seconds
from evtools.formats.timestamps import read_timestamps


def evenly_spaced(n_frames: int, interval_us: float) -> Array:
    check_time_range(0, (n_frames - 1) * interval_us)
    return np.rint(np.arange(n_frames) * interval_us).astype(np.int64)


def given_times(hints: Hints, n_frames: int) -> Array | None:
    if hints.fps:
        return evenly_spaced(n_frames, 1e6 / hints.fps)
    if not hints.timestamps:
        return None
    with reading(hints.timestamps):
        times = read_timestamps(hints.timestamps, hints.time_unit)
    if len(times) != n_frames:
        raise InputError(
            f"has {n_frames:,} frames, but {hints.timestamps} lists {len(times):,} times. "
            "List one time for each frame"
        )
    return times


def check_rising(times: Array, name_of: Callable[[int], str]) -> None:
    for number in np.flatnonzero(times[1:] <= times[:-1])[:1].tolist():
        raise InputError(
            f"its times must rise, but {name_of(number)} is at {format_seconds(int(times[number]))} "
            f"and {name_of(number + 1)} at {format_seconds(int(times[number + 1]))}. Give true "
            "times with --timestamps, or a rate with --fps"
        )
