"""Voxel grids and stacked histograms."""

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from evtools.core.choices import Scaling, VoxelType, check_choice
from evtools.core.columns import Array
from evtools.core.errors import LimitError, SettingsError
from evtools.core.events import Events
from evtools.core.limits import MAX_BINS, Size, check_positive
from evtools.ops.checks import kernel_columns, output_array, time_bounds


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
    t, x, y, p = kernel_columns(events, size)
    start_us, end_us = time_bounds(t, bounds_us)

    grid = result if result.dtype == np.float32 else np.empty(result.shape, np.float32)
    reach = bins if scaling == "tonic" else bins - 1
    _spread(t, x, y, p, start_us, max(end_us - start_us, 1), reach, bins, grid)
    if standardize or grid is not result:
        _finish(grid, standardize, result)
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


def _finish(grid: Array, standardize: bool, result: Array) -> None:
    # Most cells are zero and stay zero, so only the others are touched.
    cells = np.flatnonzero(grid != 0)
    values = grid.take(cells).astype(np.float64)
    if standardize and len(values) and values.min() < values.max():
        values -= values.mean()
        values /= np.sqrt(np.square(values).mean())
    if result is not grid:
        if np.abs(values).max(initial=0) > np.finfo(result.dtype).max:
            raise LimitError(
                f"a cell reaches {np.abs(values).max():,.0f}, more than float16 holds. "
                "Use float32 or shorter windows"
            )
        result.fill(0)
    result.reshape(-1)[cells] = values.astype(np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def _spread(
    t: Array,
    x: Array,
    y: Array,
    p: Array,
    start_us: int,
    span_us: int,
    reach: int,
    bins: int,
    grid: Array,
) -> None:
    channels, height, width = grid.shape
    cells = grid.reshape(-1)
    cells[:] = 0
    slice_cells = height * width
    split = channels != bins
    for index in range(len(t)):
        # A true division, so that an event on a slice leaves its neighbour exactly zero.
        position = np.float64(t[index] - start_us) * reach / span_us
        lower = int(position)
        sign = np.float64(p[index])
        cell = lower * slice_cells + np.int64(y[index]) * width + np.int64(x[index])
        if split:
            cell += bins * slice_cells * (sign > 0)
            sign = abs(sign)
        upper_weight = sign * (position - lower)
        if lower < bins:
            cells[np.uint64(cell)] += np.float32(sign - upper_weight)
        if lower + 1 < bins:
            cells[np.uint64(cell + slice_cells)] += np.float32(upper_weight)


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
