"""Events in memory, drawn as pictures of change."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.ops.alignment.footage import PAIR_SPAN, Footage
from evtools.ops.alignment.pose import Grid

_BURST_US, _AROUND_BURST = 500, 12
_LAG_EVENTS = 2**19
# More in one window would cost time and show no more.
_EVENTS_A_CELL = 10


class EventFootage(Footage):
    """It takes the events over. `counts` masks the pixels that count, and covers every event."""

    def __init__(self, events: Events, counts: Array, duration: float) -> None:
        self._events = events
        _mute_bursts(events.t, events.p)
        self._weights = counts.astype(np.float32)
        self._rate = len(events) / max(duration, 1)

    def changes(self, times: Array, reach: float, grid: Grid, signed: bool) -> Array:
        bound = reach * (1 + PAIR_SPAN / 2)
        return self._drawn(times, reach, (-bound, bound), grid, signed)

    def cost(self, reach: float, grid: Grid) -> float:
        return min(2.3 * reach * self._rate, _EVENTS_A_CELL * grid.n_cells) / 2

    def likenesses(self, t: float, reach: float, grid: Grid) -> Iterator[Array]:
        """The past events add up to the picture now, less its mean over that past."""
        for past in reach, 4 * reach, 16 * reach:
            yield self._drawn(np.array([t]), past, (-past, 0), grid, signed=True)[0, 1]

    def lag(self, longest: float) -> float:
        """An event reports the change since its pixel's last one, which is half a gap old."""
        middle = len(self._events) // 2
        events = self._events[max(middle - _LAG_EVENTS, 0) : middle + _LAG_EVENTS]
        pixels = events.y.astype(np.uint32) << 16 | events.x
        order = pixels.argsort(kind="stable")
        gaps = np.diff(events.t[order])
        repeats = (np.diff(pixels[order]) == 0) & (np.diff(events.p[order]) == 0)
        weights = self._weights[events.y, events.x][order[1:]] * (repeats & (gaps < longest))
        return float(gaps @ weights / (weights.sum() + 1) / 2)

    def _drawn(
        self, times: Array, reach: float, bounds: tuple[float, float], grid: Grid, signed: bool
    ) -> Array:
        events = self._events
        rows = events.t.searchsorted(np.ceil(times[:, None] + bounds).astype(np.int64))
        padded = np.zeros((len(times), grid.size[1] + 2, grid.size[0] + 2), np.complex64)
        columns = events.t, events.x, events.y, events.p
        _splat(*columns, self._weights, rows, times, float(reach), grid.matrix, signed, padded)
        inner = padded[:, 1:-1, 1:-1]
        return np.stack([inner.real, inner.imag], axis=1)


@njit(cache=True, nogil=True)
def _mute_bursts(t: Array, p: Array) -> None:
    """Thins the bursts that a DAVIS makes whenever it reads a frame out, on its own clock."""
    start = 0
    while start < len(t):
        stop = np.searchsorted(t, t[start] + _BURST_US)
        around = np.searchsorted(t, t[start] + _AROUND_BURST * _BURST_US)
        around -= np.searchsorted(t, t[start] - _AROUND_BURST * _BURST_US)
        usual = (around - (stop - start)) / (2 * _AROUND_BURST)
        if stop - start > 3 * usual + 12:
            step = int((stop - start) / (usual + 1))
            for i in range(start, stop):
                p[i] *= i % step == 0
        start = stop


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _splat(
    t: Array,
    x: Array,
    y: Array,
    p: Array,
    weights: Array,
    rows: Array,
    times: Array,
    reach: float,
    matrix: Array,
    signed: bool,
    padded: Array,
) -> None:
    """A cell holds a window's earlier picture as its real part, and the later as its imaginary."""
    height, width = padded.shape[1:]
    (xx, xy, x0), (yx, yy, y0), (wx, wy, w0) = matrix[0], matrix[1], matrix[2]
    for number in range(len(times)):
        cells, centre = padded[number].reshape(-1), times[number]
        first, stop = rows[number]
        step = 1 + (stop - first) // (_EVENTS_A_CELL * height * width)
        for row in range(first, stop, step):
            i = np.uint64(row)
            scale = 1 / (wx * x[i] + wy * y[i] + w0)
            across = (xx * x[i] + xy * y[i] + x0) * scale + 1
            down = (yx * x[i] + yy * y[i] + y0) * scale + 1
            column, line = np.int64(across), np.int64(down)
            if not (
                across >= 0 and down >= 0 and 0 <= column < width - 1 and 0 <= line < height - 1
            ):
                continue
            u = (t[i] - centre) / reach
            early, late = max(1 - (u + PAIR_SPAN / 2) ** 2, 0), max(1 - (u - PAIR_SPAN / 2) ** 2, 0)
            weight = weights[y[i], x[i]] * (p[i] if signed else abs(p[i])) * step
            early, late = early * early * weight, late * late * weight
            right, low = across - column, down - line
            corner = line * width + column
            for offset, share in (
                (0, (1 - right) * (1 - low)),
                (1, right * (1 - low)),
                (width, (1 - right) * low),
                (width + 1, right * low),
            ):
                cells[np.uint64(corner + offset)] += np.complex64(
                    complex(early * share, late * share)
                )
