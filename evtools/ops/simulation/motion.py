"""Finding the motion between two frames, so that pixels can follow it."""

import math
from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.ops.opencv import cv2
from evtools.ops.simulation.crossings import NO_MOTION, Paths

MAX_AUTO_STEPS = 16
_MAX_CELLS_PER_SIDE = 256
# DIS needs room for its patches at two scales.
_MIN_FLOW_SIDE = 32
_MIN_SIDE = 16
# Up to this motion in pixels, a straight line between two levels is as good.
_STEP_PX = 1.5
_WINDOW = 5, 5
# Differences of level below this are rounding and noise.
_FAINT = 0.02
# Past this mean change of level, this share of the cells must be seen to move.
_FLASH, _SHARE_IN_A_FLASH = 0.2, 0.01


def cell_bits(size: Size) -> int:
    least = int(min(size) >= 2 * _MIN_FLOW_SIDE)
    return max(math.ceil(math.log2(max(size) / _MAX_CELLS_PER_SIDE)), least)


def cell_means(pixels: Array) -> Array:
    """A picture at the scale at which motion is measured. Partial cells are left out."""
    height, width, n_channels = pixels.shape
    side = 2 ** cell_bits((width, height))
    tall, wide = min(side, height), min(side, width)
    rows, columns = height // tall, width // wide
    # Not rounded, so that a picture has one sketch in 8 and in 16 bits.
    strips = pixels[: rows * tall].reshape(rows, tall, width, n_channels).sum(1, np.float32)
    sums = sum(strips[:, x : columns * wide : wide] for x in range(wide))
    return np.divide(sums, tall * wide, dtype=np.float64)


def optical_flow(before: Array, after: Array) -> Array:
    """Where each cell of one sketch is in the next, as (rows, columns, 2) offsets in cells."""
    # Its stubs do not allow the None that asks for no first guess.
    finder: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(0)
    rows, columns = before.shape
    margins = (0, max(_MIN_FLOW_SIDE - rows, 0), 0, max(_MIN_FLOW_SIDE - columns, 0))
    spread = max(float(np.ptp(before)), float(np.ptp(after)), _FAINT)
    images = [
        cv2.copyMakeBorder(
            cv2.convertScaleAbs(each - each.min(), alpha=255 / spread),
            *margins,
            cv2.BORDER_REPLICATE,
        )
        for each in (before, after)
    ]
    return np.nan_to_num(finder.calc(*images, None)[:rows, :columns])


def pulled_back(after: Array, flow: Array) -> Array:
    return cv2.remap(
        after, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE
    )


def find_paths(before: Array, after: Array, bits: int, n_steps: int | None) -> Paths:
    """Of two sketches. Moving cells get `n_steps`, or else as many as their speed needs."""
    change = after - before
    if np.ptp(change) < _FAINT or min(change.shape) < _MIN_SIDE:
        return NO_MOTION
    flow = optical_flow(before, after)
    moved = pulled_back(after, flow)
    still_error, flow_error = _spread(change), _spread(moved - before)
    is_sure = still_error > _FAINT**2
    is_sure &= flow_error < np.minimum(still_error, _spread(before)) / 4
    # A change of light alters levels and leaves the edges where they were.
    is_sure &= _disagreement(before, moved) < _disagreement(before, after) / 2 - 0.05
    # Lone cells match by chance, and a flash that clips moves a few edges.
    n_needed = is_sure.size * _SHARE_IN_A_FLASH if abs(change.mean()) > _FLASH else 0
    if np.count_nonzero(_mean(is_sure.astype(np.float32)) > 0.75) <= n_needed:
        return NO_MOTION
    flow[flow_error > still_error] = 0
    flow *= 2**bits
    reach = float(np.abs(flow[is_sure]).max())
    n_times = n_steps or min(math.ceil(reach / _STEP_PX), MAX_AUTO_STEPS)
    if n_times < 2:
        return NO_MOTION
    flows = np.empty((min(n_times, MAX_AUTO_STEPS), *flow.shape), np.float32)
    flows[:] = flow
    reaches = _carry(flow, np.abs(still_error - flow_error), 2.0**-bits, flows)
    steps = np.ceil(reaches / _STEP_PX).clip(1, n_times).astype(np.int32)
    return Paths(flows, np.where(reaches > 0.1, np.int32(n_steps), 1) if n_steps else steps, bits)


def _mean(values: Array) -> Array:
    return cv2.blur(values, _WINDOW)


def _spread(values: Array) -> Array:
    return _mean(values * values) - _mean(values) ** 2


def _disagreement(first: Array, second: Array) -> Array:
    """Around each cell, 0 if edges lie alike or are absent, and 1 if they are unrelated."""
    (ax, ay), (bx, by) = (
        [cv2.Sobel(each, -1, order, 1 - order, ksize=1) for order in (1, 0)]
        for each in (first, second)
    )
    most = _mean(cv2.magnitude(ax, ay) * cv2.magnitude(bx, by))
    return (most - np.abs(_mean(ax * bx + ay * by))) / (most + _FAINT**2)


@njit(cache=True, nogil=True)
def _carry(flow: Array, certainty: Array, cells_per_px: float, flows: Array) -> Array:
    """Write each cell's flow where the cell is at each time; the most certain one wins.

    Gives the longest motion that passes over each cell.
    """
    rows, columns = certainty.shape
    reaches = np.zeros((rows, columns), np.float32)
    for time in range(len(flows)):
        scale = (time + 0.5) / len(flows) * cells_per_px
        best = np.zeros((rows, columns), np.float32)
        for y in range(rows):
            for x in range(columns):
                dx, dy = flow[y, x, 0], flow[y, x, 1]
                to_x, to_y = math.floor(x + dx * scale + 0.5), math.floor(y + dy * scale + 0.5)
                if 0 <= to_x < columns and 0 <= to_y < rows and certainty[y, x] > best[to_y, to_x]:
                    best[to_y, to_x] = certainty[y, x]
                    flows[time, to_y, to_x, 0], flows[time, to_y, to_x, 1] = dx, dy
        for y in range(rows):
            for x in range(columns):
                reach = max(abs(flows[time, y, x, 0]), abs(flows[time, y, x, 1]))
                reaches[y, x] = max(reaches[y, x], reach)
    return reaches
