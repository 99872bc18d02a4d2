"""Guessing the view from a checkerboard that both cameras see."""

from itertools import product

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.core.rig import project
from evtools.ops.alignment.comparison import Comparison
from evtools.ops.alignment.footage import Footage
from evtools.ops.alignment.pose import Clock, Grid, Region
from evtools.ops.opencv import cv2

_SIDE = 640
_TIMES = 8


def board_views(comparison: Comparison, clock: Clock, corners: Size) -> list[Array]:
    """A homography for each way that the board can lie on itself; none if it is not found."""
    reach = comparison.schedule.reach
    for t in comparison.schedule.times(clock, reach, _TIMES):
        a = _corners(comparison.footage[0], comparison.a.size, t, reach, corners)
        if a is None:
            continue
        b = _corners(comparison.footage[1], comparison.b.size, clock.of(t), reach, corners)
        if b is not None:
            lattices = [b, b.swapaxes(0, 1)] if corners[0] == corners[1] else [b]
            orders = (each[::i, ::j] for each, i, j in product(lattices, (1, -1), (1, -1)))
            return [cv2.findHomography(each.reshape(-1, 2), a.reshape(-1, 2))[0] for each in orders]
    return []


def _corners(footage: Footage, sensor: Size, t: float, reach: float, corners: Size) -> Array | None:
    """(rows, columns, 2) in the sensor's pixels."""
    grid = Grid.over(Region.of_sensor(sensor), max(max(sensor) / _SIDE, 1))
    for picture in footage.likenesses(t, reach, grid):
        picture = cv2.GaussianBlur(picture, (0, 0), 1)
        low, high = np.quantile(picture, [0.02, 0.98])
        grey = ((picture - low) * (255 / (high - low + 1e-9))).clip(0, 255).astype(np.uint8)
        found, points = cv2.findChessboardCornersSB(grey, corners, flags=cv2.CALIB_CB_EXHAUSTIVE)
        if found:
            return project(np.linalg.inv(grid.matrix), points.reshape(corners[1], corners[0], 2))
    return None
