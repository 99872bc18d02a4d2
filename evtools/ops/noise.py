"""Background activity and refractory period: each takes a stream's chunks, and gives rows to keep.

Both keep a deadline for each pixel, up to which it is supported or is still resting.
"""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import Size, check_pixels, check_time_range
from evtools.ops.checks import kernel_columns, plain_columns
from evtools.ops.selecting import room_for_rows

BACKGROUND, REFRACTORY_FROM_KEPT, REFRACTORY_FROM_ANY = range(3)

# Deadlines count from an origin that moves on this often, so that 32 bits hold them.
_EPOCH_US = 2**30
# So short that the processor fetches the next tile while it works on this one.
_TILE_EVENTS = 64
_REFUSED = -1


class NoiseFilter:
    """`rule` is one of:

    BACKGROUND keeps an event if one of its 8 neighbours fired at most `duration_us` before it.
    REFRACTORY_FROM_KEPT keeps one that is at least `duration_us` after its pixel's last kept one.
    REFRACTORY_FROM_ANY counts from the pixel's last event, kept or not.
    """

    def __init__(self, rule: int, size: Size, duration_us: int) -> None:
        self._rule = rule
        self._size = check_pixels(size)
        self._duration_us = duration_us
        # A margin takes the support that would cross the border.
        shape = size[1] + 2, size[0] + 2
        self._deadlines = np.zeros(shape, np.int32 if duration_us < _EPOCH_US else np.int64)
        self._origin_us: int | None = None
        self._last_us = -(2**63)

    def __call__(self, events: Events) -> Array:
        t, x, y, _ = plain_columns(events)
        rows = room_for_rows(len(t))
        first = n_kept = 0
        while first < len(t):
            check_time_range(first_us := int(t[first]), int(t[-1]))
            if first_us < self._last_us:
                raise _disordered()
            origin_us = self._origin_for(first_us)
            stop = first + max(int(t[first:].searchsorted(origin_us + _EPOCH_US)), 1)
            settings = self._rule, self._duration_us, origin_us
            n_kept = _scan(t, x, y, first, stop, *settings, self._deadlines, rows, n_kept)
            if n_kept == _REFUSED:
                kernel_columns(events, self._size)
                raise _disordered()
            first, self._last_us = stop, int(t[stop - 1])
        return rows[:n_kept]

    def _origin_for(self, t_us: int) -> int:
        """A time before `t_us`, so that a deadline of 0 is past, by less than an epoch."""
        if self._origin_us is None:
            self._origin_us = t_us - 1
        elif t_us - self._origin_us >= _EPOCH_US:
            step_us = min(t_us - 1 - self._origin_us, np.iinfo(self._deadlines.dtype).max)
            self._deadlines = np.maximum(self._deadlines - step_us, 0)
            self._origin_us = t_us - 1
        return self._origin_us


def _disordered() -> InputError:
    return InputError(
        "noise filters need events in time order. Sort them, and call `reset()` between streams"
    )


@njit(cache=True, nogil=True)
def _scan(
    t: Array,
    x: Array,
    y: Array,
    first: int,
    stop: int,
    rule: int,
    duration_us: int,
    origin_us: int,
    grid: Array,
    rows: Array,
    n_listed: int,
) -> int:
    """Add the kept rows to `rows`, and count them; refuse events outside or out of order."""
    one, two, stride = np.uint64(1), np.uint64(2), np.uint64(grid.shape[1])
    width, height = grid.shape[1] - 2, grid.shape[0] - 2
    deadlines = grid.reshape(-1)
    corners, keep = np.empty(_TILE_EVENTS, np.uint32), np.empty(_TILE_EVENTS, np.uint32)
    n_kept = np.uint64(n_listed)
    for tile in range(first, stop, _TILE_EVENTS):
        start, length = np.uint64(tile), np.uint64(min(_TILE_EVENTS, stop - tile))
        max_x, max_y, steps = np.uint16(0), np.uint16(0), 0
        for i in range(length):
            max_x, max_y = max(max_x, x[start + i]), max(max_y, y[start + i])
            corners[i] = y[start + i] * stride + x[start + i]
        for i in range(np.uint64(min(_TILE_EVENTS, len(t) - tile - 1))):
            steps |= t[start + i + one] - t[start + i]
        if max_x >= width or max_y >= height or steps < 0:
            return _REFUSED

        if rule == BACKGROUND:
            for i in range(length):
                above, now = np.uint64(corners[i]), t[start + i] - origin_us
                beside, below, until = above + stride, above + two * stride, now + duration_us
                keep[i] = now <= deadlines[beside + one]
                # Telling the neighbours is faster than asking them.
                deadlines[above] = deadlines[above + one] = deadlines[above + two] = until
                deadlines[beside] = deadlines[beside + two] = until
                deadlines[below] = deadlines[below + one] = deadlines[below + two] = until
        elif rule == REFRACTORY_FROM_ANY:
            for i in range(length):
                pixel, now = corners[i], t[start + i] - origin_us
                keep[i] = now >= deadlines[pixel]
                deadlines[pixel] = now + duration_us
        else:
            for i in range(length):
                pixel, now = corners[i], t[start + i] - origin_us
                until = deadlines[pixel]
                keep[i] = now >= until
                deadlines[pixel] = now + duration_us if now >= until else until

        # Every row is written, and the next overwrites it if it is not kept.
        for i in range(length):
            rows[n_kept] = start + i
            n_kept += keep[i]
    return int(np.int64(n_kept))
