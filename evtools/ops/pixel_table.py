"""Sending each pixel's events to another pixel, or nowhere."""

import sys

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.ops.checks import kernel_columns
from evtools.ops.geometry import placed

_NOWHERE = 2**16 - 1
# After this many events, the kernels would have won back the time that numba takes to load.
_KERNEL_EVENTS = 2**26


def nearest_pixels(x: Array, y: Array, size: Size) -> Array:
    """A table's entries, for the places that pixel centres go to on a sensor of this size."""
    x, y = x + 0.5, y + 0.5
    is_off = ~((x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1]))
    x[is_off] = y[is_off] = _NOWHERE
    return np.stack([x, y], axis=-1, dtype=np.uint16, casting="unsafe")


class PixelTable:
    """`nearest` is (height, width, 2), from `nearest_pixels`. `lands` is a mask of its pixels."""

    def __init__(self, nearest: Array) -> None:
        self.nearest = np.ascontiguousarray(nearest, np.uint16)
        self.lands = self.nearest[..., 0] != _NOWHERE
        self._size = nearest.shape[1], nearest.shape[0]
        self._all_land = bool(self.lands.all())
        self._n_given = 0

    def moved(self, events: Events) -> Events:
        """The events that land, in their order."""
        if self._takes_kernels(events):
            from evtools.ops.selecting import rows_of, taken

            moved = self._looked_up(events)
            return moved if self._all_land else taken(moved, rows_of(moved.x != _NOWHERE))
        pairs = self.nearest.view(np.uint32).take(self._numbers(events))
        if not self._all_land:
            rows = np.flatnonzero(pairs != 2**32 - 1)
            kept = {name: c.take(rows) for name, c in events.columns().items() if name not in "xy"}
            events, pairs = Events.unchecked(**kept), pairs.take(rows)
        return placed(events, *pairs.view(np.uint16).reshape(-1, 2).T.copy())

    def count_lost(self, events: Events) -> int:
        """The number of events that land nowhere."""
        if self._all_land:
            return 0
        if self._takes_kernels(events):
            return int(np.count_nonzero(self._looked_up(events).x == _NOWHERE))
        return len(events) - int(np.count_nonzero(self.lands.take(self._numbers(events))))

    def _takes_kernels(self, events: Events) -> bool:
        self._n_given += len(events)
        return "numba" in sys.modules or self._n_given > _KERNEL_EVENTS

    def _numbers(self, events: Events) -> Array:
        _, x, y, _ = kernel_columns(events, self._size)
        numbers = np.multiply(y, self._size[0], dtype=np.uint32)
        return np.add(numbers, x, out=numbers)

    def _looked_up(self, events: Events) -> Events:
        from evtools.ops.selecting import looked_up

        return placed(events, *looked_up(events, self.nearest))
