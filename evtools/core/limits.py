"""Stated limits, set above what real cameras and jobs need."""

import math
from numbers import Integral

from evtools.core.errors import LimitError, SettingsError

Size = tuple[int, int]
"""(width, height) in pixels."""

MAX_SIDE = 16_384
# Of a job that keeps a number for each pixel. An 8K picture has fewer.
MAX_PIXELS = 2**25
MAX_BINS = 4_096
MAX_CELLS = 2**28
MAX_WINDOWS = 1_000_000
MAX_THREADS = 256
# Times are whole microseconds.
MAX_FPS = 1_000_000
# Up to here (the year 2106 on a Unix clock), float64 seconds hold every microsecond.
MAX_TIME_US = 2**32 * 1_000_000
# The open end of a time range.
FOREVER_US = 2**63 - 1


def check_positive(name: str, value: object, limit: int = MAX_TIME_US) -> int:
    if not isinstance(value, (int, Integral)) or int(value) < 1:
        raise SettingsError(f"{name} must be a whole number above 0, not {value!r}")
    if int(value) > limit:
        raise LimitError(f"{name} is {int(value):,}, and the limit is {limit:,}")
    return int(value)


def check_fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise SettingsError(f"{name} must be from 0 to 1, not {value}")
    return float(value)


def check_seed(seed: object) -> int:
    if not isinstance(seed, (int, Integral)) or not 0 <= int(seed) < 2**64:
        raise SettingsError(f"--seed must be a whole number from 0, not {seed!r}")
    return int(seed)


def check_size(size: Size) -> Size:
    if len(size) != 2:
        raise SettingsError(f"a size is (width, height), not {size!r}")
    return (
        check_positive("the sensor's width", size[0], MAX_SIDE),
        check_positive("the sensor's height", size[1], MAX_SIDE),
    )


def check_pixels(size: Size) -> Size:
    width, height = check_size(size)
    if width * height > MAX_PIXELS:
        raise LimitError(
            f"a {width}x{height} sensor is past the limit of {MAX_PIXELS:,} pixels. Give its true "
            "size with --size, and --drop-outside if some events are damaged"
        )
    return width, height


def fits(extent: Size, size: Size) -> bool:
    return extent[0] <= size[0] and extent[1] <= size[1]


def check_cells(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_CELLS:
        raise LimitError(
            f"an array of shape {shape} has {math.prod(shape):,} cells, and the limit is "
            f"{MAX_CELLS:,}. Check the sensor size and the number of bins"
        )


def check_time_range(first_us: float, last_us: float) -> None:
    for t_us in (first_us, last_us):
        if not -MAX_TIME_US < t_us < MAX_TIME_US:
            raise LimitError(
                f"a time of {t_us / 1e6:.6g} s is past the limit of {MAX_TIME_US // 10**6:,} s "
                "(the year 2106). Check the unit of the times, which --time-unit sets for text and "
                "arrays"
            )
