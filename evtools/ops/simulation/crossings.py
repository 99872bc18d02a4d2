"""The pixel model's kernel: when each pixel's level crosses its thresholds.

An event is a key: the microseconds since the span's start, then y, x and polarity, in bit fields.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from evtools.core.columns import Array

# readout.py takes keys apart, and has these too, for numba's cache.
_X_SHIFT, _Y_SHIFT, _TIME_SHIFT = 1, 15, 29
# A level that returns to where it was has reached its threshold, whatever rounding says.
_REACH = 1e-9
# After this many time constants, nothing is left of the filter's past.
_SETTLED = 14.0
# Processors are slow at numbers near zero.
_NO_LAG = 1e-15
_PRECISION_US = 0.02
_MAX_ITERATIONS = 40

_kernel = njit(cache=True, nogil=True, error_model="numpy")
_inlined = njit(cache=True, nogil=True, error_model="numpy", forceinline=True)


class Pixels(NamedTuple):
    """Each is (height, width). `lag` is the filtered level less the true one."""

    reference: Array
    lag: Array
    on_share: Array
    off_share: Array


class Paths(NamedTuple):
    """How the picture moves between two frames, in square cells of `2**cell_bits` pixels.

    `flows` is (times, rows, columns, 2): at evenly spread times, the whole motion in pixels of
    what then covers each cell. `steps` is (rows, columns), and 1 where nothing moves.
    """

    flows: Array
    steps: Array
    cell_bits: int


NO_MOTION = Paths(np.zeros((1, 1, 1, 2), np.float32), np.ones((1, 1), np.int32), 14)


class Span(NamedTuple):
    """A part of the time between two frames, from `start` to `end` on a scale of 0 to 1."""

    start: float
    end: float
    duration_us: int
    time_constant_us: float
    on: float
    off: float


@_kernel
def cross(
    before: Array, after: Array, paths: Paths, pixels: Pixels, span: Span, rows: Array
) -> Array:
    """Advance the pixels of these rows, and give their keys, pixel by pixel."""
    width = before.shape[1]
    decays = np.zeros(paths.steps.max() + 1)
    for n_steps in range(1, len(decays)):
        decays[n_steps] = _decay(span.duration_us / n_steps, span.time_constant_us)
    cells = np.minimum(np.arange(width) >> paths.cell_bits, paths.steps.shape[1] - 1)
    steps, columns = np.empty(width, np.int32), np.empty(width, np.uint32)
    is_busy = np.empty(width, np.bool_)
    keys, n_keys, row = np.empty(len(rows) * width // 2 + 1, np.int64), 0, -1
    for y in rows:
        if row != min(y >> paths.cell_bits, len(paths.steps) - 1):
            row = min(y >> paths.cell_bits, len(paths.steps) - 1)
            for x in range(width):
                steps[x] = paths.steps[row, cells[x]]
        _settle(before, after, pixels, span, y, steps, decays[1], is_busy)
        n_busy = np.uint64(0)
        for x in range(width):
            columns[n_busy] = x
            n_busy += np.uint64(is_busy[x])
        left = columns[:n_busy]
        while len(left):
            n_done, n_keys = _fire(
                before, after, paths, pixels, span, y, row, left, decays, keys, n_keys
            )
            left = left[n_done:]
            if len(left):
                keys = np.concatenate((keys, np.empty_like(keys)))
    return keys[:n_keys]


@_kernel
def _settle(
    before: Array,
    after: Array,
    pixels: Pixels,
    span: Span,
    y: int,
    steps: Array,
    decay: float,
    is_busy: Array,
) -> None:
    """Advance a row's pixels that neither move nor can fire, in a loop with no branches."""
    earlier, later, lags, bases = before[y], after[y], pixels.lag[y], pixels.reference[y]
    ons, offs = pixels.on_share[y], pixels.off_share[y]
    is_part = span.start > 0 or span.end < 1
    for x in range(len(is_busy)):
        near = _may_fire(
            earlier[x], later[x], lags[x], bases[x], span.on * ons[x], span.off * offs[x]
        )
        is_busy[x] = near | (steps[x] > 1) | is_part
    lag_per_rise = span.time_constant_us / span.duration_us
    for x in range(len(is_busy) if lag_per_rise else 0):
        steady = (earlier[x] - later[x]) * lag_per_rise
        lag = steady + (lags[x] - steady) * decay
        lags[x] = lags[x] if is_busy[x] else lag * (abs(lag) > _NO_LAG)


@_inlined
def _may_fire(
    previous: float, level: float, lag: float, base: float, on: float, off: float
) -> bool:
    """The filtered level stays between where it was and where the true one goes."""
    high, low = max(previous + max(lag, 0.0), level), min(previous + min(lag, 0.0), level)
    return (high >= base + on - _REACH) | (low <= base - off + _REACH)


@_kernel
def _fire(
    before: Array,
    after: Array,
    paths: Paths,
    pixels: Pixels,
    span: Span,
    y: int,
    row: int,
    columns: Array,
    decays: Array,
    keys: Array,
    n_keys: int,
) -> tuple[int, int]:
    """Advance a row's `columns` until `keys` is full. Gives how many were done, and of keys."""
    reference, lags, on_shares, off_shares = pixels
    flows, steps, bits = paths
    tau, is_whole = span.time_constant_us, span.start == 0 and span.end == 1
    for n_done in range(len(columns)):
        x = columns[n_done]
        cell = np.uint64(min(x >> bits, steps.shape[1] - 1))
        n_steps, n_held = steps[row, cell], n_keys
        level, lag, base = before[y, x], np.float64(lags[y, x]), reference[y, x]
        on, off = span.on * on_shares[y, x], span.off * off_shares[y, x]
        step_us, step_share = span.duration_us / n_steps, (span.end - span.start) / n_steps
        per_us = n_steps / span.duration_us
        place = (y << _Y_SHIFT) | (np.int64(x) << _X_SHIFT)
        for step in range(1 if span.start == 0 else 0, n_steps + 1):
            previous, level = level, after[y, x]
            if step < n_steps or not is_whole:
                share = span.end - step_share * (n_steps - step)
                time = np.uint64(min(int(share * len(flows)), len(flows) - 1))
                dx, dy = flows[time, row, cell, 0], flows[time, row, cell, 1]
                if share < 1:
                    level = _between(before, after, x, y, dx, dy, share)
                if step == 0:
                    continue
            # The filtered level is a line, and a transient that dies away.
            slope = (level - previous) * per_us
            old_lag, transient = lag, lag + slope * tau
            lag = transient * decays[n_steps] - slope * tau
            if not _may_fire(previous, level, old_lag, base, on, off):
                continue
            line = previous - slope * tau, slope, transient, tau
            start_us, end_us, reached = 0.0, step_us, level + lag
            if _may_fire(previous, previous, old_lag, base, on, off) and old_lag * lag < 0:
                # It still follows the last change, and then turns where it meets the true level.
                end_us = min(tau * math.log(transient / (slope * tau)), step_us)
                reached = previous + slope * end_us
            while True:
                is_on = reached > base
                threshold = on * is_on - off * (1 - is_on)
                while abs(reached - base) >= abs(threshold) - _REACH:
                    if n_keys == len(keys):
                        return n_done, n_held
                    base += threshold
                    t_us = (step - 1) * step_us + _when(line, base, is_on, start_us, end_us)
                    keys[n_keys] = (int(t_us + 0.5) << _TIME_SHIFT) | place | is_on
                    n_keys += 1
                if end_us == step_us:
                    break
                start_us, end_us, reached = end_us, step_us, level + lag
        reference[y, x], lags[y, x] = base, lag * (abs(lag) > _NO_LAG)
    return len(columns), n_keys


@_inlined
def _decay(t_us: float, tau: float) -> float:
    return math.exp(-t_us / tau) if t_us < _SETTLED * tau else 0.0


@_inlined
def _when(
    line: tuple[float, float, float, float], target: float, rises: bool, start: float, end: float
) -> float:
    """When `offset + slope * t + transient * exp(-t / tau)` meets `target`, between two times."""
    offset, slope, transient, tau = line
    t = (target - offset) / slope
    if tau == 0 or _SETTLED * tau < t <= end:
        return min(max(t, start), end)
    # Newton's method cannot overshoot from the side to which the curve bends.
    if not (start < t) & (t < end) & ((slope > 0) == rises):
        t = end if (transient > 0) == rises else start
    for _ in range(_MAX_ITERATIONS):
        rest = transient * math.exp(-t / tau)
        later = t - (offset + slope * t + rest - target) / (slope - rest / tau)
        if not start <= later <= end:
            return start if later < start else end
        # What error is left goes with the square of the step.
        if (later - t) ** 2 < _PRECISION_US * tau:
            return later
        t = later
    return t


@_inlined
def _between(
    before: Array, after: Array, x: int, y: int, dx: float, dy: float, share: float
) -> float:
    """The level of what is at (x, y) at `share` of its way, from the frames that show it."""
    earlier, was_seen = _sample(before, x - dx * share, y - dy * share)
    later, is_seen = _sample(after, x + dx * (1 - share), y + dy * (1 - share))
    weight = share if was_seen == is_seen else 1.0 * is_seen
    return earlier + (later - earlier) * weight


@_inlined
def _sample(levels: Array, x: float, y: float) -> tuple[float, bool]:
    """The bilinear level at a place, and whether that is in the picture."""
    last_y, last_x = levels.shape[0] - 1, levels.shape[1] - 1
    near_x, near_y = min(max(x, 0.0), last_x), min(max(y, 0.0), last_y)
    left, top = int(near_x), int(near_y)
    x0, x1 = np.uint64(left), np.uint64(min(left + 1, last_x))
    y0, y1 = np.uint64(top), np.uint64(min(top + 1, last_y))
    upper = levels[y0, x0] + (levels[y0, x1] - levels[y0, x0]) * (near_x - left)
    lower = levels[y1, x0] + (levels[y1, x1] - levels[y1, x0]) * (near_x - left)
    return upper + (lower - upper) * (near_y - top), abs(x - near_x) + abs(y - near_y) < 0.5
