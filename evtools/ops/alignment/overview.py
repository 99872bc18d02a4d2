"""A whole recording's activity in bounded memory: coarse cells by bins of time."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.ops.alignment.pose import Grid, resizing
from evtools.ops.checks import kernel_columns
from evtools.ops.opencv import cv2

_CELLS = 432
_MAX_BINS = 2**14
# The rate of the whole sensor is kept in bins that are this many times shorter, as a power of two.
_RATE_SHIFT = 5


class Overview:
    """Bins are 2 ** `shift` microseconds long, and merge in pairs when time outgrows them."""

    def __init__(self, size: Size, shift: int) -> None:
        cell = max(np.sqrt(size[0] * size[1] / _CELLS), max(size) / _CELLS, 1)
        shape = max(round(size[0] / cell), 1), max(round(size[1] / cell), 1)
        self.grid = Grid(resizing(size, shape), shape)
        self.duration = 0.0
        self._sensor = size
        self._shift = shift
        self._bins = np.zeros((_MAX_BINS, shape[0] * shape[1]), np.float32)
        self._rate = np.zeros(_MAX_BINS << _RATE_SHIFT, np.float32)
        across, down = (np.arange(n) * m // n for n, m in zip(size, shape, strict=True))
        self._cell_of = across.astype(np.uint32), (down * shape[0]).astype(np.uint32)

    @property
    def bin_us(self) -> int:
        return 1 << self._shift

    def add_events(self, events: Events) -> None:
        """In time order, from time 0 on."""
        t, x, y, _ = kernel_columns(events, self._sensor)
        self._reach(int(t[-1]))
        _count(t, x, y, self._shift, *self._cell_of, self._bins, self._rate)

    def add_change(self, start: float, end: float, change: Array) -> None:
        """A picture of how much changed between two times."""
        self._reach(end)
        first, last = int(start) >> self._shift, int(end) >> self._shift
        edges = (np.arange(first, last + 2) * self.bin_us).clip(start, end)
        cells = cv2.resize(change, self.grid.size, interpolation=cv2.INTER_AREA).reshape(-1)
        self._bins[first : last + 1] += np.outer(np.diff(edges) / max(end - start, 1), cells)

    def activity(self, bin_us: float) -> Array:
        """(bins, cells), for whole bins of any length."""
        n_used = (int(self.duration) >> self._shift) + 1
        places = np.arange(max(int(self.duration / bin_us), 1) + 1) * bin_us / self.bin_us
        rows = places.astype(int).clip(max=n_used - 1)
        # The part of its first row that lies before each edge.
        before = self._bins[rows] * (places - rows).clip(max=1).astype(np.float32)[:, None]
        whole = np.add.reduceat(self._bins[: rows[-1] + 1], rows)[:-1]
        whole[np.diff(rows) == 0] = 0
        return np.asarray((whole + np.diff(before, axis=0)).clip(0))

    def pixels_of(self, cells: Array) -> Array:
        """A picture of the cells as one of the sensor."""
        across, down = self._cell_of
        return cells.ravel()[down[:, None] + across]

    def rate(self) -> tuple[Array, int]:
        """The events of the whole sensor in fine bins, and the length of one."""
        shift = self._shift - _RATE_SHIFT
        return self._rate[: (int(self.duration) >> shift) + 1], 1 << shift

    def _reach(self, t: float) -> None:
        while int(t) >> self._shift >= _MAX_BINS:
            for bins in self._bins, self._rate:
                bins[: len(bins) // 2] = bins[::2] + bins[1::2]
                bins[len(bins) // 2 :] = 0
            self._shift += 1
        self.duration = float(t)


@njit(cache=True, nogil=True)
def _count(
    t: Array, x: Array, y: Array, shift: int, across: Array, down: Array, bins: Array, rate: Array
) -> None:
    for i in range(len(t)):
        bins[np.uint64(t[i] >> shift), across[x[i]] + down[y[i]]] += 1
        rate[np.uint64(t[i] >> (shift - _RATE_SHIFT))] += 1
