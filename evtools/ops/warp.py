"""Moving events, frames and boxes to another camera's sensor, through a homography."""

from functools import cached_property

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.limits import Size, check_pixels
from evtools.core.rig import is_mirror, project
from evtools.ops.geometry import Bend, as_pixels
from evtools.ops.pixel_table import PixelTable, nearest_pixels

# Tables are worked out in pieces that stay in the cache.
_PIECE_PIXELS = 2**15
# With longer steps through a frame, bilinear samples alias, so the frame is averaged first.
_MAX_STEP = 1.4
_OPENCV_TYPES = ("uint8", "uint16", "int16", "float32")
_OPENCV_CHANNELS = 4


class Warp(Bend):
    """`homography` maps pixel centres from a sensor of `before` to one of `size`.

    It must be one that `Rig.check` passes for the first.
    """

    # Straight lines stay straight.
    box_samples = 2

    def __init__(self, homography: Array, before: Size, size: Size) -> None:
        self.before, self.size = check_pixels(before), check_pixels(size)
        self._homography = np.asarray(homography, np.float64)
        self._inverse = np.linalg.inv(self._homography)
        self.mirrors = is_mirror(self._homography)

    @cached_property
    def forth(self) -> PixelTable:
        return _table(self._homography, self.before, self.size)

    @cached_property
    def back(self) -> PixelTable:
        """From the new sensor. Its pixels that land are the common view."""
        return _table(self._inverse, self.size, self.before)

    def events(self, events: Events) -> Events:
        return self.forth.moved(events)

    def points(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return project(self._homography, points - 0.5) + 0.5

    def pixels(self, pixels: Array) -> Array:
        """Bilinear, and black outside the common view."""
        if pixels.dtype.name not in _OPENCV_TYPES or not pixels.dtype.isnative:
            return as_pixels(self._sampled(pixels.astype(np.float64)), pixels)
        return self._sampled(pixels)

    def _sampled(self, pixels: Array) -> Array:
        from evtools.ops.opencv import cv2

        shrunk, x, y = self._samples
        parts = []
        for first in range(0, pixels.shape[2], _OPENCV_CHANNELS):
            part = np.ascontiguousarray(pixels[..., first : first + _OPENCV_CHANNELS])
            if shrunk != self.before:
                part = cv2.resize(part, shrunk, interpolation=cv2.INTER_AREA)
            parts.append(np.atleast_3d(cv2.remap(part, x, y, cv2.INTER_LINEAR)))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    @cached_property
    def _samples(self) -> tuple[Size, Array, Array]:
        """The size that frames are averaged down to, and where each new pixel lies in that."""
        moved = self.points(np.divide(self.before, 2) + np.array([(0, 0), (1, 0), (0, 1)]))
        scales = np.hypot(*(moved[1:] - moved[0]).T)
        width, height = (
            max(round(side * scale), 1) if scale * _MAX_STEP < 1 else side
            for side, scale in zip(self.before, scales.tolist(), strict=True)
        )
        places = _mapped(self._inverse, self.size[0], range(self.size[1]))
        # Clipped, so that the outer halves of the border's pixels do not fade to black.
        x, y = (
            np.where(self.back.lands, ((axis + 0.5) * (new / old) - 0.5).clip(0, new - 1), -2)
            for axis, new, old in zip(places, (width, height), self.before, strict=True)
        )
        return (width, height), x.astype(np.float32), y.astype(np.float32)


def _table(homography: Array, before: Size, size: Size) -> PixelTable:
    rows, step = range(before[1]), max(_PIECE_PIXELS // before[0], 1)
    pieces = (_mapped(homography, before[0], rows[top : top + step]) for top in rows[::step])
    return PixelTable(np.concatenate([nearest_pixels(x, y, size) for x, y in pieces]))


def _mapped(homography: Array, width: int, rows: range) -> tuple[Array, Array]:
    """As `project` gives for these rows of pixels, in a fifth of the time."""
    x, y = np.arange(width), np.array(rows)[:, np.newaxis]
    new_x, new_y, depth = (a * x + (b * y + c) for a, b, c in homography)
    with np.errstate(all="ignore"):
        return new_x / depth, new_y / depth
