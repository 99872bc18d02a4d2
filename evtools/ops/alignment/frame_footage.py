"""Frames in memory, drawn as pictures of change or of edges."""

from collections.abc import Iterator, Sequence

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.ops.alignment.features import edge_field, halved, sampling
from evtools.ops.alignment.footage import PAIR_SPAN, Footage
from evtools.ops.alignment.pose import Grid, resizing
from evtools.ops.opencv import cv2

_EDGE_SIDE = 256


class FrameFootage(Footage):
    """`levels` are frames as log brightness, perhaps shrunk, and `numbers` count all frames."""

    def __init__(self, size: Size, times: Array, numbers: Array, levels: Sequence[Array]) -> None:
        self._size = size
        self._times = times
        self._is_interval = np.diff(numbers) == 1
        self._levels = levels
        self._period = float(np.median(np.diff(times))) if len(times) > 1 else 1
        # Coarse grids ask for the same few small pictures again and again.
        self._small: dict[tuple[int, bool, int], Array] = {}

    def changes(self, times: Array, reach: float, grid: Grid, signed: bool) -> Array:
        n_halvings, warp = sampling(self._levels[0].shape[::-1], self._size, grid)
        pictures = np.zeros((len(times), 2, *grid.size[::-1]), np.float32)
        for pair, t in zip(pictures, times, strict=True):
            centres = t + np.array([[-0.5], [0.5]]) * PAIR_SPAN * reach
            first, stop = self._times.searchsorted(centres[:, 0] + (-reach, reach))
            first = max(first - 1, 0)
            knots = self._times[first : stop + 1]
            # The window's mean over each interval between frames.
            u = ((knots - centres) / reach).clip(-1, 1)
            shares = np.diff(u - 2 * u**3 / 3 + u**5 / 5) * reach / np.diff(knots).clip(1)
            shares *= self._is_interval[first : first + len(knots) - 1]
            if shares.any():
                numbers = range(first, first + len(knots) - 1)
                steps = np.array([self._step(n, signed, n_halvings) for n in numbers], np.float32)
                pair[:] = list(map(warp, np.tensordot(shares.astype(np.float32), steps, 1)))
        return pictures

    def cost(self, reach: float, grid: Grid) -> float:
        return (1 + 2.3 * reach / max(self._period, 1)) * grid.n_cells / 8 + 5_000

    def likenesses(self, t: float, reach: float, grid: Grid) -> Iterator[Array]:
        yield self.looks(self._times[[abs(self._times - t).argmin()]], grid)[0]

    def looks(self, times: Array, grid: Grid) -> Array:
        """(N, height, width): the log brightness at each time, between the frames around it."""
        n_halvings, warp = sampling(self._levels[0].shape[::-1], self._size, grid)
        pictures = []
        for place in np.interp(times, self._times, np.arange(len(self._times))).tolist():
            before, after = self._levels[int(place)], self._levels[int(np.ceil(place))]
            blend = cv2.addWeighted(before, 1 - place % 1, after, place % 1, 0, dtype=cv2.CV_32F)
            pictures.append(warp(halved(blend, n_halvings)))
        return np.array(pictures)

    def edges(self, times: Array, grid: Grid, mask: Array) -> Array:
        """(N, 2, height, width). Bands share fine edges more than coarse shapes, so edges are
        found in fine cells and then averaged."""
        factor = int(np.clip(round(_EDGE_SIDE / max(grid.size)), 1, 6))
        size = grid.size[0] * factor, grid.size[1] * factor
        looks = self.looks(times, Grid(resizing(grid.size, size) @ grid.matrix, size))
        field = edge_field(looks, mask.repeat(factor, 0).repeat(factor, 1))
        # A whole factor keeps the pictures apart, though they are shrunk as one.
        tall = grid.size[0], 2 * len(times) * grid.size[1]
        shrunk = cv2.resize(field.reshape(-1, size[0]), tall, interpolation=cv2.INTER_AREA)
        return shrunk.reshape(-1, 2, *mask.shape)

    def _step(self, number: int, signed: bool, n_halvings: int) -> Array:
        """The change from one frame to the next."""
        if (key := (number, signed, n_halvings)) in self._small:
            return self._small[key]
        step = (cv2.subtract if signed else cv2.absdiff)(
            self._levels[number + 1], self._levels[number]
        )
        if n_halvings:
            step = self._small[key] = halved(step, n_halvings)
        return step
