"""Moving events, frames and boxes alike.

Points are in edge coordinates: pixel (x, y) is the square from (x, y) to (x + 1, y + 1).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.events import Events
from evtools.core.limits import Size, fits
from evtools.core.samples import Boxes

_WITH_LANDMARKS = 14
# The eyes, the nose, and the corners of the mouth.
_MIRRORED_LANDMARKS = [1, 0, 2, 4, 3]
_BOXES_AT_ONCE = 512


class Move(ABC):
    """One step from a sensor to another, of `size`. It is given only events on the first."""

    size: Size
    mirrors = False

    @abstractmethod
    def events(self, events: Events) -> Events: ...

    @abstractmethod
    def pixels(self, pixels: Array) -> Array:
        """A (height, width, channels) picture."""

    @abstractmethod
    def points(self, points: Array) -> Array:
        """Points, with x and y on the last axis."""

    def corners(self, corners: Array) -> Array:
        """Boxes as (N, 2, 2): the top left corner, then the bottom right."""
        return _in_order(self.points(corners))


class Bend(Move):
    """A move that is known only on the first sensor, of size `before`, and may slant a box."""

    before: Size
    box_samples: int
    """A box is followed at this many points each way."""

    def corners(self, corners: Array) -> Array:
        steps = np.linspace(0, 1, self.box_samples)
        grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        is_seen = overlap(corners, self.before)
        bounds = np.where(is_seen[:, None, None], corners.clip(0, self.before), np.nan)
        for start in range(0, len(bounds), _BOXES_AT_ONCE):
            part = bounds[start : start + _BOXES_AT_ONCE]
            points = self.points(part[:, :1] + grid * (part[:, 1:] - part[:, :1]))
            part[:, 0], part[:, 1] = np.fmin.reduce(points, 1), np.fmax.reduce(points, 1)
        return bounds


class Crop(Move):
    def __init__(self, size: Size, x: int, y: int, width: int, height: int) -> None:
        if not fits((x + width, y + height), size):
            raise InputError(
                f"--crop of {width}x{height} pixels from x={x}, y={y} reaches past the "
                f"{size[0]}x{size[1]} sensor. Give X,Y,W,H (a corner, then a size), or the "
                "sensor's true --size"
            )
        self._x, self._y = x, y
        self.size = width, height

    def events(self, events: Events) -> Events:
        # Imported here, since it loads numba, which `pack --align` does without.
        from evtools.ops.selecting import rows_of, taken

        # Coordinates before the corner wrap around to beyond the far side.
        moved = placed(events, events.x - np.uint16(self._x), events.y - np.uint16(self._y))
        return taken(moved, rows_of(moved.inside(self.size)))

    def pixels(self, pixels: Array) -> Array:
        return pixels[self._y : self._y + self.size[1], self._x : self._x + self.size[0]]

    def points(self, points: Array) -> Array:
        return points - (self._x, self._y)


class Turn(Move):
    """Flips the axes that `flips` names, and then, with `transposes`, swaps the two."""

    def __init__(self, size: Size, flips: str, transposes: bool = False) -> None:
        self._before = size
        self._flips = "x" in flips, "y" in flips
        self._order = -1 if transposes else 1
        self.size = (size[1], size[0]) if transposes else size
        self.mirrors = (len(flips) + transposes) % 2 == 1

    @classmethod
    def clockwise(cls, size: Size, degrees: int) -> Turn:
        return cls(size, {90: "y", 180: "xy", 270: "x"}[degrees], transposes=degrees != 180)

    def events(self, events: Events) -> Events:
        axes = zip((events.x, events.y), self._before, self._flips, strict=True)
        columns = [np.uint16(side - 1) - axis if flips else axis for axis, side, flips in axes]
        return placed(events, *columns[:: self._order])

    def pixels(self, pixels: Array) -> Array:
        x_step, y_step = (-1 if flips else 1 for flips in self._flips)
        flipped = pixels[::y_step, ::x_step]
        return flipped if self._order == 1 else flipped.swapaxes(0, 1)

    def points(self, points: Array) -> Array:
        return np.where(self._flips, self._before - points, points)[..., :: self._order]


class Shrink(Move):
    """An event goes to the pixel that its own pixel's centre falls in."""

    def __init__(self, size: Size, scale: Fraction | Size) -> None:
        if isinstance(scale, Fraction):
            self._factors = [scale, scale]
        elif fits(scale, size):
            self._factors = [Fraction(new, old) for new, old in zip(scale, size, strict=True)]
        else:
            raise InputError(
                f"--scale only shrinks, and {scale[0]}x{scale[1]} does not fit in the "
                f"{size[0]}x{size[1]} that it is given. A size is the width, then the height"
            )
        self._tables = [
            ((2 * np.arange(side) + 1) * f.numerator // (2 * f.denominator)).astype(np.uint16)
            for side, f in zip(size, self._factors, strict=True)
        ]
        self.size = int(self._tables[0][-1]) + 1, int(self._tables[1][-1]) + 1

    def events(self, events: Events) -> Events:
        return placed(events, self._shrunk(events.x, 0), self._shrunk(events.y, 1))

    def _shrunk(self, column: Array, axis: int) -> Array:
        factor, table = self._factors[axis], self._tables[axis]
        if factor.numerator == 1:
            # The same as the table gives, in a tenth of the time.
            return column // np.uint16(min(factor.denominator, len(table)))
        return table.take(column)

    def pixels(self, pixels: Array) -> Array:
        sums, heights = _sum_rows(pixels, self._factors[1], self.size[1])
        sums, widths = _sum_rows(sums.swapaxes(0, 1), self._factors[0], self.size[0])
        means = sums.swapaxes(0, 1) / np.outer(heights, widths)[..., np.newaxis]
        return as_pixels(means, pixels)

    def points(self, points: Array) -> Array:
        return points * [float(factor) for factor in self._factors]


def placed(events: Events, x: Array, y: Array) -> Events:
    return Events.unchecked(**events.columns() | {"x": x, "y": y})


def as_pixels(values: Array, like: Array) -> Array:
    return (values if like.dtype.kind == "f" else np.floor(values + 0.5)).astype(like.dtype)


def move_boxes(boxes: Boxes, moves: Sequence[Move]) -> Boxes:
    """Clips boxes to the sensor after each step, and leaves out those that lie outside one."""
    given = boxes.descriptor
    if given.ndim != 2 or given.shape[1] < 4 or given.dtype.kind not in "iuf":
        raise InputError(f"its boxes, of shape {given.shape}, are not rows of x1, y1, x2, y2")
    rows = given.astype(np.float64)
    corners = _in_order(rows[:, :4].reshape(-1, 2, 2))
    is_blank = ~np.isfinite(corners).all(axis=(1, 2))
    is_seen = np.ones(len(rows), bool)
    for move in moves:
        corners = move.corners(corners)
        is_seen &= overlap(corners, move.size)
        corners = corners.clip(0, move.size)
    rows[:, :4] = corners.reshape(-1, 4)

    if rows.shape[1] == _WITH_LANDMARKS:
        # A landmark names a pixel, as an event does, and so stands for its centre.
        landmarks = rows[:, 4:].reshape(-1, 5, 2) + 0.5
        for move in moves:
            landmarks = move.points(landmarks)[:, _MIRRORED_LANDMARKS if move.mirrors else ...]
        rows[:, 4:] = landmarks.reshape(-1, 10) - 0.5
    elif rows.shape[1] > 4:
        note(
            f"boxes have {rows.shape[1]} columns, and not {_WITH_LANDMARKS} as with five "
            "landmarks, so only the first four were moved"
        )
    moved = replace(boxes, descriptor=rows.astype(np.promote_types(given.dtype, np.float32)))
    return moved[is_seen | is_blank]


def overlap(corners: Array, size: Size) -> Array:
    """A mask of the boxes that cover some of a sensor."""
    return np.asarray(((corners[:, 1] > 0) & (corners[:, 0] < size)).all(axis=1))


def _in_order(corners: Array) -> Array:
    return np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)


def _sum_rows(pixels: Array, factor: Fraction, n_rows: int) -> tuple[Array, Array]:
    """For each new row, the sum of the old rows weighted by overlap, and the sum of the weights."""
    # In these units every overlap is a whole number, so that the sums are exact.
    old, new = factor.numerator, factor.denominator
    starts = np.arange(n_rows) * new
    ends = np.minimum(starts + new, len(pixels) * old)
    sums = np.zeros((n_rows, *pixels.shape[1:]))
    first_rows = starts // old
    for offset in range(((ends - 1) // old - first_rows).max() + 1):
        rows = first_rows + offset
        overlaps = (np.minimum(ends, (rows + 1) * old) - np.maximum(starts, rows * old)).clip(0)
        sums += pixels[rows.clip(max=len(pixels) - 1)] * overlaps[:, None, None].astype(float)
    return sums, ends - starts
