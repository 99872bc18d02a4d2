"""Noise filters that remember when each pixel fired. Each takes one stream's chunks in order."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.ops.checks import kernel_columns

_NEVER_US = -(2**62)


class BackgroundActivity:
    """Keeps an event if one of its 8 neighbours fired at most `duration_us` before it."""

    def __init__(self, size: Size, duration_us: int) -> None:
        self._size = size
        self._duration_us = duration_us
        # With a margin of pixels that never fire.
        self._fired_us = np.full((size[1] + 2, size[0] + 2), _NEVER_US)

    def __call__(self, events: Events) -> Array:
        t, x, y, _ = kernel_columns(events, self._size)
        keep = np.empty(len(t), np.bool_)
        _supported(t, x, y, self._duration_us, self._fired_us, keep)
        return keep


class Refractory:
    """Keeps an event that is at least `period_us` after its pixel's last kept event.

    With `from_any`, a removed event starts the period anew as well.
    """

    def __init__(self, size: Size, period_us: int, from_any: bool) -> None:
        self._size = size
        self._period_us = period_us
        self._from_any = from_any
        self._fired_us = np.full(size[::-1], _NEVER_US)

    def __call__(self, events: Events) -> Array:
        t, x, y, _ = kernel_columns(events, self._size)
        keep = np.empty(len(t), np.bool_)
        _rested(t, x, y, self._period_us, self._from_any, self._fired_us, keep)
        return keep


@njit(cache=True, nogil=True)
def _supported(
    t: Array, x: Array, y: Array, duration_us: int, fired_us: Array, keep: Array
) -> None:
    one, two = np.uint64(1), np.uint64(2)
    stride = np.uint64(fired_us.shape[1])
    cells = fired_us.reshape(-1)
    for i in range(len(t)):
        above = np.uint64(y[i]) * stride + np.uint64(x[i])
        beside = above + stride
        below = beside + stride
        latest = max(
            max(max(cells[above], cells[above + one]), max(cells[above + two], cells[beside])),
            max(
                max(cells[below], cells[below + one]), max(cells[below + two], cells[beside + two])
            ),
        )
        cells[beside + one] = t[i]
        keep[i] = t[i] - latest <= duration_us


@njit(cache=True, nogil=True)
def _rested(
    t: Array, x: Array, y: Array, period_us: int, from_any: bool, fired_us: Array, keep: Array
) -> None:
    for i in range(len(t)):
        since_us = t[i] - fired_us[y[i], x[i]]
        is_rested = since_us >= period_us
        fired_us[y[i], x[i]] = t[i] - since_us * (not (is_rested | from_any))
        keep[i] = is_rested
