"""The times of frames, from a rate, a list or the names of their files."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError, reading
from evtools.core.limits import check_time_range
from evtools.core.reader import Hints
from evtools.core.units import format_seconds
from evtools.formats.timestamps import exact_microseconds, read_timestamps

MAX_FRAMES = 2**25
# Unix times from 2001 to 2033 open with 1. Ten digits could as well be a serial number.
_UNIX_UNITS = {13: "ms", 16: "us", 19: "ns"}
# Whole numbers are microseconds, but few cameras take 10,000 frames a second.
_MIN_UNSTATED_STEP_US = 100
_UNIT_OF_LIST = re.compile(r"(?:time|stamp|t)s?[_-]([mun]?s)$")
_TIMED_NAME = re.compile(r"(.*[_\- ]|\D*?)(\d{1,19}(?:\.\d{1,19})?)[_\- ]?([mun]?s\b)?(\D*)")


def check_count(n_frames: int) -> None:
    if not n_frames:
        raise InputError("holds no frames")
    if n_frames > MAX_FRAMES:
        raise LimitError(f"has {n_frames:,} frames, and the limit is {MAX_FRAMES:,}. Split it")


def evenly_spaced(n_frames: int, interval_us: float) -> Array:
    check_time_range(0, max(n_frames - 1, 1) * interval_us)
    return np.rint(np.arange(n_frames) * interval_us).astype(np.int64)


def given_times(hints: Hints, n_frames: int) -> Array | None:
    if hints.fps:
        return evenly_spaced(n_frames, 1e6 / hints.fps)
    return listed_times(hints.timestamps, hints.time_unit, n_frames) if hints.timestamps else None


def listed_times(path: Path, unit: str | None, n_frames: int) -> Array:
    named = _UNIT_OF_LIST.search(path.stem.lower())
    unit = named[1] if named else unit
    with reading(path):
        times = read_timestamps(path, unit)
        step = np.median(np.diff(times)) if len(times) > 1 else 0
        if 0 < step < _MIN_UNSTATED_STEP_US and (times != read_timestamps(path, unit, "ns")).any():
            raise InputError(
                f"has whole numbers about {step:g} apart, which may be milliseconds or count "
                "frames. Give their unit with --time-unit, or a rate with --fps"
            )
    if len(times) != n_frames:
        raise InputError(
            f"has {n_frames:,} frames, but {path} lists {len(times):,} times. List one time for "
            "each frame"
        )
    return times


def times_in_names(files: Sequence[Path], unit: str | None) -> Array | None:
    """Names are times if they are decimal seconds or Unix times, or end in a unit."""
    matches = [match for file in files if (match := _TIMED_NAME.fullmatch(file.stem))]
    if len(matches) < len(files) or len({match.group(1, 3, 4) for match in matches}) > 1:
        return None
    prefix, _, named_unit, _ = matches[0].groups()
    values = [match[2] for match in matches]
    digits = [int(value.replace(".", "")) for value in values]
    has_decimals = any("." in value for value in values)
    # `take1.0001` and `take1.0002` count frames.
    are_counted = len(values) > 1 and max(digits) - min(digits) == len(values) - 1
    if are_counted and named_unit in (None, "s") and (prefix or not has_decimals):
        return None
    if named_unit is None and has_decimals:
        named_unit = unit or "s"
    elif named_unit is None and {(len(v), v[0]) for v in values} == {(len(values[0]), "1")}:
        named_unit = _UNIX_UNITS.get(len(values[0]))
    return np.array(exact_microseconds(values, named_unit), np.int64) if named_unit else None


def check_rising(times: Array, name_of: Callable[[int], str]) -> None:
    for number in np.flatnonzero(times[1:] <= times[:-1])[:1].tolist():
        earlier, later = (
            f"{name_of(n)} is at {format_seconds(times[n])}" for n in (number, number + 1)
        )
        raise InputError(
            f"its times must rise, but {earlier} and {later}. Give true times with --timestamps, "
            "or a rate with --fps"
        )
