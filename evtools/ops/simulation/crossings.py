"""The pixel model's kernel: when each pixel's level crosses its thresholds.

An event is a key: the microseconds since the span's start, then y, x and polarity, in bit fields.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from evtools.core.columns import Array

# ops/simulation/readout.py takes keys apart, and has these too, for numba's cache.
_X_SHIFT, _Y_SHIFT, _TIME_SHIFT = 1, 15, 29
# A level that returns to where it was has reached its threshold, whatever rounding says.
_REACH = 1e-9
# After this many time constants, nothing is left of the filter's past.
_SETTLED = 24.0
_PRECISION_US = 0.01
_MAX_ITERATIONS = 40


class Pixels(NamedTuple):
    """Each is (height, width). `lag` is the filtered level less the true one."""

    reference: Array
    lag: Array
    on: Array
    off: Array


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


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def cross(
    before: Array,
    after: Array,
    paths: Paths,
    pixels: Pixels,
    span: Span,
    first: int,
    stop: int,
    keys: Array,
) -> tuple[int, int]:
    """Advance the pixels from `first` to `stop`, in row order, or until `keys` is full.

    Gives the next pixel and the number of keys.
    """
    reference, lags, ons, offs = pixels
    flows, steps, bits = paths
    width = before.shape[1]
    tau = span.time_constant_us
    decays = np.zeros(steps.max() + 1)
    for n_steps in range(1, len(decays)):
        decays[n_steps] = _decay(span.duration_us / n_steps, tau)
    is_whole = span.start == 0 and span.end == 1
    n_keys = 0
    for y in range(first // width, (stop + width - 1) // width):
        row = min(y >> bits, steps.shape[0] - 1)
        for column in range(max(first - y * width, 0), min(stop - y * width, width)):
            x, cell = np.uint64(column), np.uint64(min(column >> bits, steps.shape[1] - 1))
            n_steps = steps[row, cell]
            level, lag, base = before[y, x], lags[y, x], reference[y, x]
            on, off = ons[y, x], offs[y, x]
            is_plain = n_steps == 1 and is_whole
            step_us = span.duration_us / n_steps
            lag_per_rise = tau / step_us
            n_held = n_keys
            for step in range(1 if span.start == 0 else 0, n_steps + 1):
                previous, level = level, after[y, x]
                if not is_plain:
                    share = span.end - (span.end - span.start) * (n_steps - step) / n_steps
                    flow = flows[min(int(share * len(flows)), len(flows) - 1), row, cell]
                    if share < 1:
                        level = _between(before, after, column, y, flow[0], flow[1], share)
                    if step == 0:
                        continue
                # The filtered level is a line, and a transient that dies away.
                seen = previous + lag
                steady_lag = (previous - level) * lag_per_rise
                transient = lag - steady_lag
                lag = steady_lag + transient * decays[n_steps]
                high, low = max(seen, max(previous, level)), min(seen, min(previous, level))
                if high < base + on - _REACH and low > base - off + _REACH:
                    continue
                line = previous + steady_lag, (level - previous) / step_us, transient, tau
                place = (y << _Y_SHIFT) | (column << _X_SHIFT)
                start_us, end_us, turn = 0.0, step_us, level + lag
                if (previous - seen) * lag > 0:
                    # It still follows the last change, and then turns.
                    end_us = min(tau * math.log(-transient / steady_lag), step_us)
                    turn = previous + line[1] * end_us
                for reached in (turn, level + lag):
                    while reached >= base + on - _REACH or reached <= base - off + _REACH:
                        if n_keys == len(keys):
                            return y * width + column, n_held
                        is_on = reached > base
                        base += on if is_on else -off
                        t_us = (step - 1) * step_us + _when(line, base, is_on, start_us, end_us)
                        keys[n_keys] = (int(t_us + 0.5) << _TIME_SHIFT) | place | is_on
                        n_keys += 1
                    start_us, end_us = end_us, step_us
            # Processors are slow at numbers near zero.
            reference[y, x], lags[y, x] = base, lag if abs(lag) > 1e-15 else 0.0
    return stop, n_keys


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _decay(t_us: float, tau: float) -> float:
    return math.exp(-t_us / tau) if t_us < _SETTLED * tau else 0.0


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _when(
    line: tuple[float, float, float, float], target: float, rises: bool, start: float, end: float
) -> float:
    """When `offset + slope * t + transient * exp(-t / tau)` meets `target`. It does not turn."""
    offset, slope, transient, tau = line
    t = (target - offset) / slope
    if tau == 0 or (start <= t <= end and t > _SETTLED * tau):
        return t if start <= t <= end else start if t < start else end
    # Newton's method cannot overshoot from the side to which the curve bends.
    t = end if (transient > 0) == rises else start
    for _ in range(_MAX_ITERATIONS):
        rest = transient * _decay(t, tau)
        later = t - (offset + slope * t + rest - target) / (slope - rest / tau)
        if not start <= later <= end:
            return start if later < start else end
        if abs(later - t) < _PRECISION_US:
            return later
        t = later
    return t


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _between(
    before: Array, after: Array, x: int, y: int, dx: float, dy: float, share: float
) -> float:
    """The level of what is at (x, y) at `share` of its way, from the frames that show it."""
    earlier, was_seen = _sample(before, x - dx * share, y - dy * share)
    later, is_seen = _sample(after, x + dx * (1 - share), y + dy * (1 - share))
    weight = share if was_seen == is_seen else 1.0 * is_seen
    return earlier + (later - earlier) * weight


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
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
