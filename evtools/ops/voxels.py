"""Voxel grids and stacked histograms."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from evtools.core.choices import Scaling, VoxelType, check_choice
from evtools.core.columns import Array
from evtools.core.errors import LimitError, SettingsError
from evtools.core.events import Events
from evtools.core.limits import MAX_BINS, MAX_TIME_US, Size, check_positive
from evtools.ops.checks import kernel_columns, output_array, plain_columns, time_bounds

_TILE_EVENTS = 1024
_SPARSE_CELLS = 16


def voxel_grid(
    events: Events,
    size: Size,
    bins: int = 10,
    *,
    scaling: Scaling = "events",
    bounds_us: tuple[int, int] | None = None,
    split_polarity: bool = False,
    standardize: bool = False,
    dtype: DTypeLike = "float32",
    out: Array | None = None,
) -> Array:
    """The (bins, height, width) grid of Hu, Delbruck and Liu's equation 8.

    With t1 and tN the earliest and latest event, `t~ = (bins - 1)(t - t1)/(tN - t1)`, and each
    event adds `p * max(0, 1 - |d - t~|)` to slice d.

    scaling: "window" takes t1 and tN from `bounds_us`; "tonic" scales by `bins`, as tonic does.
    split_polarity: `bins` slices of OFF events, then `bins` of ON, none negative.
    standardize: give the non-zero cells mean 0 and standard deviation 1.
    out: an array to overwrite, in place of a new one.
    """
    bins = check_positive("bins", bins, MAX_BINS)
    check_choice("scaling", scaling, Scaling)
    if dtype != "float32":
        check_choice("dtype", np.dtype(dtype).name, VoxelType)
    if (scaling == "window") != (bounds_us is not None):
        raise SettingsError('scaling="window" and bounds_us=(start, end) go together')
    result = output_array((2 * bins if split_polarity else bins,), size, dtype, out)
    t, x, y, p = plain_columns(events)

    grid = result if result.dtype == np.float32 else np.empty(result.shape, np.float32)
    reach = bins if scaling == "tonic" else bins - 1
    # Few events are quicker to follow to their cells than all the cells are to read.
    is_sparse = standardize and len(t) * _SPARSE_CELLS < grid.size
    touched = np.empty(len(t) if is_sparse else 0, np.int32)
    # The kernel checks events as it goes, which spares sound and ordered ones a pass of checks.
    ends_us = (t[0], t[-1]) if len(t) else (0, 0)
    if bounds_us is not None or not _spread(t, x, y, p, *ends_us, reach, bins, grid, touched):
        t, x, y, p = kernel_columns(events, size)
        _spread(t, x, y, p, *time_bounds(t, bounds_us), reach, bins, grid, touched)
    if is_sparse:
        _standardize_touched(grid.reshape(-1), touched, grid[0].size if bins > 1 else 0)
    elif standardize:
        _standardize(grid.reshape(-1))
    if grid is not result:
        _narrow(grid, result)
    return result


def stacked_histogram(
    events: Events, size: Size, bins: int = 10, *, cutoff: int = 255, out: Array | None = None
) -> Array:
    """RVT's (2 * bins, height, width) uint8 counts: OFF bins, then ON, stopping at `cutoff`."""
    bins = check_positive("bins", bins, MAX_BINS)
    cutoff = check_positive("cutoff", cutoff, 255)
    counts = output_array((2 * bins,), size, np.uint8, out)
    t, x, y, p = kernel_columns(events, size)
    start_us, end_us = time_bounds(t)
    counts.fill(0)
    _count(t, x, y, p, start_us, max(end_us - start_us, 1), cutoff, counts)
    return counts


def _narrow(grid: Array, result: Array) -> None:
    # Converting to float16 is slow and most cells are zero, so only the others are converted.
    cells = np.flatnonzero(grid != 0)
    values = grid.take(cells)
    if (peak := np.abs(values).max(initial=0)) > np.finfo(result.dtype).max:
        raise LimitError(
            f"a cell reaches {peak:,.0f}, more than float16 holds. Use float32 or shorter windows"
        )
    result.view(np.uint8).fill(0)
    result.reshape(-1)[cells] = values.astype(result.dtype)


@njit(cache=True, nogil=True, error_model="numpy")
def _spread(
    t: Array,
    x: Array,
    y: Array,
    p: Array,
    start_us: int,
    end_us: int,
    reach: int,
    bins: int,
    grid: Array,
    touched: Array,
) -> bool:
    """Equation 8, a tile of events at a time, in loops plain enough for the compiler to vectorize.

    Gives up and returns False, before any harm, if an event is off the sensor or out of bounds.
    Unless `touched` is empty, it gets the lower of each event's two cells.
    """
    if not -MAX_TIME_US < start_us <= end_us < MAX_TIME_US:
        return False
    span_us = max(end_us - start_us, 1)
    channels, height, width = grid.shape
    cells = grid.reshape(-1)
    slice_cells = height * width
    split = channels != bins
    one, zero = np.float32(1), np.float32(0)
    on_offset, off_sign = (bins * slice_cells, one) if split else (0, -one)
    # Each event touches a lower and an upper slice, unless the grid has only one.
    top_lower = np.int32(max(bins - 2, 0))
    lower_cells = np.empty(_TILE_EVENTS, np.int32)
    lower_weights = np.empty(_TILE_EVENTS, np.float32)
    upper_weights = np.empty(_TILE_EVENTS, np.float32)
    n_cleared = 0
    for tile in range(0, len(t), _TILE_EVENTS):
        length = min(_TILE_EVENTS, len(t) - tile)
        stray, x_max, y_max = 0, np.uint16(0), np.uint16(0)
        for offset in range(length):
            index = np.uint64(tile + offset)
            x_max, y_max = max(x_max, x[index]), max(y_max, y[index])
        for offset in range(length):
            t_us = t[np.uint64(tile + offset)]
            stray |= (t_us - start_us) | (end_us - t_us)
            # A true division, so that an event on a slice leaves its neighbour exactly zero.
            position = np.float64(np.uint64(t_us - start_us)) * reach / span_us
            lower = min(np.int32(position), top_lower)
            lower_cells[offset], upper_weights[offset] = lower, position - lower
        if stray < 0 or x_max >= width or y_max >= height:
            return False
        highest: Any = np.int32(0)
        for offset in range(length):
            index = np.uint64(tile + offset)
            lower, past_lower, on = lower_cells[offset], upper_weights[offset], p[index] > 0
            highest = max(highest, lower)
            sign = one if on else off_sign
            lower_weights[offset] = sign * max(zero, one - past_lower)
            upper_weights[offset] = sign * min(past_lower, one + one - past_lower)
            # Narrowed at each step, or numba would widen it all to 64 bits.
            row_start = np.int32(y[index] * np.int32(width))
            slice_start = np.int32(lower * np.int32(slice_cells))
            cell = np.int32(np.int32(slice_start + row_start) + x[index])
            lower_cells[offset] = np.int32(cell + np.int32(on_offset)) if on else cell
        for offset in range(length if len(touched) else 0):
            touched[np.uint64(tile + offset)] = lower_cells[offset]
        # A slice is cleared just before its first event, so that it is still in the cache.
        while n_cleared < min(highest + 2, bins):
            for channel in range(n_cleared, channels, bins):
                for pixel in range(slice_cells):
                    cells[np.uint64(channel * slice_cells + pixel)] = 0
            n_cleared += 1
        for offset in range(length):
            cells[np.uint32(lower_cells[offset])] += lower_weights[offset]
        for offset in range(length if bins > 1 else 0):
            cells[np.uint64(lower_cells[offset] + slice_cells)] += upper_weights[offset]
    grid[n_cleared:bins] = 0
    grid[bins + n_cleared :] = 0
    return True


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
def _standardize(cells: Array) -> None:
    count, total, squares = 0, 0.0, 0.0
    for index in range(len(cells)):
        value = np.float64(cells[index])
        count += cells[index] != 0
        total += value
        squares += value * value
    mean = total / count
    variance = squares / count - mean * mean
    # Cells that are all alike have no spread to divide by, and keep their value.
    if count and variance > 1e-12 * mean * mean:
        centre, scale = np.float32(mean), np.float32(1 / np.sqrt(variance))
        for index in range(len(cells)):
            cells[index] = (cells[index] - centre) * scale if cells[index] != 0 else np.float32(0)


@njit(cache=True, nogil=True, error_model="numpy")
def _standardize_touched(cells: Array, touched: Array, to_upper: int) -> None:
    """A cell is emptied as it is taken, so that one with several events is taken once."""
    places = np.empty(2 * len(touched), np.uint32)
    values = np.empty(2 * len(touched), np.float32)
    count = np.uint64(0)
    for lower in touched:
        for place in (np.uint32(lower), np.uint32(lower + to_upper)):
            places[count], values[count] = place, cells[place]
            count += np.uint64(cells[place] != 0)
            cells[place] = 0
    _standardize(values[:count])
    for index in range(count):
        cells[places[index]] = values[index]


@njit(cache=True, nogil=True, error_model="numpy")
def _count(
    t: Array, x: Array, y: Array, p: Array, start_us: int, span_us: int, cutoff: int, counts: Array
) -> None:
    bins = len(counts) // 2
    for index in range(len(t)):
        # In float32 as in RVT, so that an event on a bin's edge falls on the same side.
        position = np.float32(t[index] - start_us) / np.float32(span_us) * np.float32(bins)
        channel = np.uint64(min(int(position), bins - 1) + bins * (p[index] > 0))
        counts[channel, y[index], x[index]] += counts[channel, y[index], x[index]] < cutoff
