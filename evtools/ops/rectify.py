"""Moving each pixel to where a map says, as DSEC's `rectify_map` does."""

from functools import cached_property

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.ops.geometry import Bend, as_pixels
from evtools.ops.pixel_table import PixelTable, nearest_pixels

# A coordinate beyond this counts as NaN, so that no product overflows.
_FAR = 1e9
# Neighbours that land further apart than this have a tear between them, which stays black.
_MAX_STRETCH = 16


class Rectify(Bend):
    """`targets` is (height, width, 2): the x and y that each pixel's centre goes to."""

    box_samples = 17

    def __init__(self, size: Size, targets: Array) -> None:
        if targets.shape != (size[1], size[0], 2):
            raise InputError(
                f"the rectification map has shape {targets.shape}, and a {size[0]}x{size[1]} "
                f"sensor needs {(size[1], size[0], 2)}. Give this camera's map, or its true --size"
            )
        self.before = self.size = size
        self._targets = np.where(np.abs(targets) < _FAR, targets, np.nan).astype(np.float64)
        self._table = PixelTable(nearest_pixels(self._targets[..., 0], self._targets[..., 1], size))
        right, down = np.diff(self._targets[:-1], axis=1), np.diff(self._targets[:, :-1], axis=0)
        areas = right[..., 0] * down[..., 1] - right[..., 1] * down[..., 0]
        self.mirrors = bool(np.nansum(np.sign(areas)) < 0)

    def events(self, events: Events) -> Events:
        return self._table.moved(events)

    def pixels(self, pixels: Array) -> Array:
        is_seen, taps = self._inverse
        result = np.zeros(pixels.shape, pixels.dtype)
        result[is_seen] = as_pixels(_blend(pixels, taps), pixels)
        return result

    def points(self, points: Array) -> Array:
        is_known = (np.abs(points) < _FAR).all(axis=-1, keepdims=True)
        taps = _bilinear_taps(np.where(is_known, points - 0.5, 0), self.size)
        return np.where(is_known, _blend(self._targets, taps) + 0.5, np.nan)

    @cached_property
    def _inverse(self) -> tuple[Array, list[tuple[Array, Array]]]:
        """The new pixels that show a part of the sensor, and how to sample that part."""
        sources = np.full(self._targets.shape, np.nan)
        # Continued by a pixel, to reach the outer halves of the pixels on the border.
        mesh = np.pad(self._targets, [(1, 1), (1, 1), (0, 0)], "reflect", reflect_type="odd")
        _invert(np.ascontiguousarray(mesh), sources)
        is_seen = _on_sensor(sources, self.size)
        # Beside a tear or a NaN, a pixel that gets events shows the pixel that they come from.
        old_y, old_x = np.nonzero(self._table.lands)
        new_x, new_y = self._table.nearest[self._table.lands].T
        gaps = ~is_seen[new_y, new_x]
        sources[new_y[gaps], new_x[gaps]] = np.stack([old_x[gaps], old_y[gaps]], axis=1)
        is_seen[new_y, new_x] = True
        return is_seen, _bilinear_taps(
            sources[is_seen].clip(0, np.subtract(self.size, 1)), self.size
        )


def _on_sensor(centres: Array, size: Size) -> Array:
    return np.asarray(((centres + 0.5 >= 0) & (centres + 0.5 < size)).all(axis=-1))


def _bilinear_taps(centres: Array, size: Size) -> list[tuple[Array, Array]]:
    """Four pixel numbers with their weights, for each point. Past the border they extrapolate."""
    last = np.subtract(size, 1)
    low = np.floor(centres).clip(0, np.maximum(last - 1, 0)).astype(np.intp)
    share = centres - low
    # A pixel with no weight is swapped for the other one, as it may hold NaN.
    first, second = low + (share == 1), np.minimum(low + (share != 0), last)
    sides = (np.minimum(first, last), 1 - share), (second, share)
    return [
        (y[..., 1] * size[0] + x[..., 0], x_weight[..., :1] * y_weight[..., 1:])
        for x, x_weight in sides
        for y, y_weight in sides
    ]


def _blend(image: Array, taps: list[tuple[Array, Array]]) -> Array:
    flat = image.reshape(-1, image.shape[2])
    return np.asarray(sum(flat.take(numbers, axis=0) * weights for numbers, weights in taps))


@njit(cache=True, nogil=True)
def _invert(mesh: Array, sources: Array) -> None:
    """Draw each cell between four targets as two triangles, coloured by where they come from."""
    height, width = sources.shape[:2]
    for row in range(mesh.shape[0] - 1):
        for column in range(mesh.shape[1] - 1):
            for y, x, step in (row, column, 1), (row + 1, column + 1, -1):
                x0, y0 = mesh[y, x, 0], mesh[y, x, 1]
                ux, uy = mesh[y, x + step, 0] - x0, mesh[y, x + step, 1] - y0
                vx, vy = mesh[y + step, x, 0] - x0, mesh[y + step, x, 1] - y0
                area = ux * vy - uy * vx
                if not (abs(area) > 0 and max(abs(ux), abs(uy), abs(vx), abs(vy)) <= _MAX_STRETCH):
                    continue
                for new_y in _span(y0, uy, vy, height):
                    for new_x in _span(x0, ux, vx, width):
                        u = ((new_x - x0) * vy - (new_y - y0) * vx) / area
                        v = ((new_y - y0) * ux - (new_x - x0) * uy) / area
                        if min(u, v, 1 - u - v) > -1e-9:
                            sources[new_y, new_x, 0] = x - 1 + step * u
                            sources[new_y, new_x, 1] = y - 1 + step * v


@njit(cache=True, nogil=True)
def _span(origin: float, u: float, v: float, side: int) -> range:
    first, last = origin + min(0.0, u, v), origin + max(0.0, u, v)
    return range(max(int(np.ceil(first)), 0), min(int(np.floor(last)) + 1, side))
