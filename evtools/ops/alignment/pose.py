"""A guess at the rig, and the grids that two cameras are compared on.

A is the camera whose pixels and clock the comparison runs on, and B is the other. Times are float
microseconds from each one's own start.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.core.rig import project


class Clock(NamedTuple):
    """A's time t is B's time `t + offset + drift * t`."""

    offset: float = 0.0
    drift: float = 0.0

    def of(self, t: Any) -> Any:
        return t + self.offset + self.drift * t

    def inverse(self) -> Clock:
        return Clock(-self.offset / (1 + self.drift), -self.drift / (1 + self.drift))


class Reading(NamedTuple):
    """A clock with its standard error.

    One that is not `whole` says nothing of the drift. One that is not `sure` cannot settle which
    of a scene's repeats is meant.
    """

    clock: Clock
    error: float
    source: str
    whole: bool = True
    sure: bool = True
    bias: float = 0.0
    """What may add to its error, and that the standard error leaves out."""

    @property
    def tolerance(self) -> float:
        return 4 * self.error + self.bias


class Pose(NamedTuple):
    """`homography` maps B's pixel centres to A's."""

    homography: Array
    clock: Clock

    def inverse(self) -> Pose:
        return Pose(np.linalg.inv(self.homography), self.clock.inverse())


class Region(NamedTuple):
    """A rectangle in the coordinates of pixel centres."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def of_sensor(cls, size: Size) -> Region:
        return cls(-0.5, -0.5, *size)

    @classmethod
    def around(cls, points: Array, margin: float = 0.0) -> Region:
        corner = points.min(axis=0) - margin
        return cls(*corner, *(points.max(axis=0) + margin - corner))

    @property
    def side(self) -> float:
        return max(self.width, self.height)

    @property
    def centre(self) -> Array:
        return np.array([self.left + self.width / 2, self.top + self.height / 2])

    def lattice(self, n_points: int = 9) -> Array:
        """Points spread over it, n to a side."""
        steps = np.linspace(0, 1, n_points)
        shares = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        return shares * (self.width, self.height) + (self.left, self.top)


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells to draw on. `matrix` maps a sensor's pixel centres to the cells' centres."""

    matrix: Array
    size: Size

    @classmethod
    def over(cls, region: Region, cell: float) -> Grid:
        """Square cells, each `cell` pixels wide."""
        size = (max(round(region.width / cell), 1), max(round(region.height / cell), 1))
        return cls(moving(region.centre, np.subtract(size, 1) / 2, np.eye(2) / cell), size)

    @property
    def n_cells(self) -> int:
        return self.size[0] * self.size[1]

    def through(self, homography: Array) -> Grid:
        """The same cells, for the camera that `homography` maps to this one."""
        return Grid(self.matrix @ homography, self.size)

    def seen_by(self, sensor: Size) -> Array:
        """A mask of the cells whose centres the sensor sees."""
        x, y = np.arange(self.size[0]), np.arange(self.size[1])[:, None]
        u, v, depth = (row[0] * x + row[1] * y + row[2] for row in np.linalg.inv(self.matrix))
        with np.errstate(all="ignore"):
            return np.asarray(
                (abs((u / depth + 0.5) / sensor[0] - 0.5) < 0.5)
                & (abs((v / depth + 0.5) / sensor[1] - 0.5) < 0.5)
            )


def moving(source: Array, target: Array, linear: Array) -> Array:
    """The affine map that takes one point to another, and applies a 2x2 matrix around it."""
    return np.vstack([np.column_stack([linear, target - linear @ source]), [0, 0, 1]])


def resizing(old: Size, new: Size) -> Array:
    """What resizing a picture does to its pixel centres."""
    return moving(np.full(2, -0.5), np.full(2, -0.5), np.diag(np.divide(new, old)))


def jacobian(homography: Array, point: Array) -> Array:
    steps = np.eye(2) / 2
    return (project(homography, point + steps) - project(homography, point - steps)).T


def is_sane(homography: Array) -> bool:
    """A search that has nothing to hold on to may run off to any matrix."""
    return bool(np.isfinite(homography).all() and np.linalg.cond(homography) < 1e10)


def has_flip(homography: Array, flip: str | None) -> bool:
    """Whether a view is within a quarter turn of flipping the axes that are named."""
    if flip is None:
        return True
    rest = homography[:2, :2] / homography[2, 2] * [-1 if axis in flip else 1 for axis in "xy"]
    return bool(np.linalg.det(rest) > 0 and np.trace(rest) > 0)


def magnification(homography: Array, point: Array) -> float:
    return float(np.sqrt(abs(np.linalg.det(jacobian(homography, point)))))
