"""Frames that cover only a region of the sensor."""

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size, check_cells


def placed(pixels: Array, left: int, top: int, size: Size | None) -> Array:
    """On a black frame of the sensor's size, if it fits, so that it lines up with the events."""
    height, width, channels = pixels.shape
    if not size or size == (width, height) or left + width > size[0] or top + height > size[1]:
        return pixels
    check_cells((size[1], size[0], channels))
    return np.pad(pixels, ((top, size[1] - top - height), (left, size[0] - left - width), (0, 0)))
