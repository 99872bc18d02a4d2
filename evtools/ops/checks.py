"""The checks that stand between a caller and a kernel, since numba checks no bounds."""

import numpy as np
from numpy.typing import DTypeLike

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.events import Events
from evtools.core.limits import Size, check_cells, check_size, check_time_range, fits

_COLUMN_TYPES = [np.dtype(name) for name in ("int64", "uint16", "uint16", "int8")]


def plain_columns(events: Events) -> list[Array]:
    """t, x, y and p, contiguous, of their usual types and of one length."""
    if not isinstance(events, Events):
        raise TypeError("events must be an evtools.Events(t=..., x=..., y=..., p=...)")
    columns = list(map(np.ascontiguousarray, (events.t, events.x, events.y, events.p)))
    shape = (len(events.t),)
    if [(column.dtype, column.shape) for column in columns] != [(t, shape) for t in _COLUMN_TYPES]:
        raise InputError("the events' columns were reshaped. Make a new evtools.Events")
    return columns


def kernel_columns(events: Events, size: Size) -> list[Array]:
    """As `plain_columns`, with every event on the sensor."""
    columns = plain_columns(events)
    if not fits(events.extent(), size):
        raise InputError(f"{events.describe_outside(size)}. Note that a size is (width, height)")
    return columns


def time_bounds(t: Array, bounds_us: tuple[int, int] | None = None) -> tuple[int, int]:
    """The given bounds if they hold every event, or else the earliest and the latest time."""
    first, last = (int(t.min()), int(t.max())) if len(t) else bounds_us or (0, 0)
    start, end = (first, last) if bounds_us is None else map(int, bounds_us)
    if not start <= first <= last <= end:
        raise InputError(f"events from {first} to {last} us do not fit the bounds {bounds_us}")
    check_time_range(start, end)
    return start, end


def output_array(
    channels: tuple[int, ...], size: Size, dtype: DTypeLike, out: Array | None
) -> Array:
    """An array of shape (*channels, height, width) to fill; its content is undefined."""
    width, height = check_size(size)
    shape = (*channels, height, width)
    check_cells(shape)
    if out is None:
        return np.empty(shape, dtype)
    if out.shape != shape or out.dtype != dtype or not out.flags.carray:
        raise SettingsError(f"out must be a contiguous {np.dtype(dtype)} array of shape {shape}")
    return out
