"""Resizing grids as torch's antialiased bilinear mode does."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.limits import Size


def resampled(planes: Array, size: Size) -> Array:
    """(C, H, W) float32, from float32 or bool."""
    width, height = size
    result = np.empty((len(planes), height, width), np.float32)
    values = np.ascontiguousarray(planes.view(np.uint8) if planes.dtype == bool else planes)
    lefts, across = _taps(planes.shape[2], width)
    _resample(values, *_taps(planes.shape[1], height), lefts, across, (0,) * len(across), result)
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def _taps(old: int, new: int) -> tuple[Array, Array]:
    """For each new cell, its first old cell, and the weights of a triangle from there on."""
    step = old / new
    reach = max(step, 1.0)
    n_taps = min(int(np.ceil(2 * reach)), old)
    firsts, weights = np.empty(new, np.uint32), np.empty((n_taps, new), np.float32)
    for cell in range(new):
        centre = step * (cell + 0.5)
        first = min(max(int(np.floor(centre - reach + 0.5)), 0), old - n_taps)
        total = 0.0
        for tap in range(n_taps):
            weights[tap, cell] = max(1 - abs(first + tap + 0.5 - centre) / reach, 0)
            total += weights[tap, cell]
        for tap in range(n_taps):
            weights[tap, cell] /= total
        firsts[cell] = first
    return firsts, weights


# Not cached: workers that compile it for different taps at once could mix up its files.
@njit(nogil=True, fastmath={"contract"})
def _resample(
    planes: Array,
    tops: Array,
    down: Array,
    lefts: Array,
    across: Array,
    unrolled: tuple[int, ...],
    result: Array,
) -> None:
    """The length of a tuple is known when compiling, which unrolls the loop over the taps."""
    line = np.empty(planes.shape[2], np.float32)
    for channel in range(len(planes)):
        for y in range(result.shape[1]):
            line[:] = 0
            for tap in range(len(down)):
                source, weight = planes[channel, tops[y] + tap], down[tap, y]
                for x in range(len(line)):
                    line[x] += weight * np.float32(source[x])
            row = result[channel, y]
            for x in range(len(row)):
                total = np.float32(0)
                for tap in range(len(unrolled)):
                    total += across[tap, x] * line[np.uint32(lefts[x] + tap)]
                row[x] = total
