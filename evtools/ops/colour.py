"""Frames of any depth as 8-bit pictures, for detectors and for people."""

import math
from collections.abc import Sequence

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import SettingsError

Levels = tuple[float, float]

# Of the values, so that a few hot or dead pixels do not set the scale.
_TAIL = 0.001
_SAMPLED_VALUES = 2**14


def check_levels(levels: Sequence[float] | None) -> Levels | None:
    if levels is None:
        return None
    if len(levels) != 2 or levels[0] == levels[1] or not np.isfinite(levels).all():
        raise SettingsError("--levels takes the two values to show as black and white: 7000,9000")
    return float(levels[0]), float(levels[1])


def to_rgb(pixels: Array, channels: Sequence[int], levels: Levels | None = None) -> Array:
    """(H, W, 3) uint8. Three channels are red, green and blue; any others are averaged to grey.

    `levels` are the values that become 0 and 255; see `usual_levels`.
    """
    picked = pixels if list(channels) == list(range(pixels.shape[2])) else pixels[..., channels]
    if levels is None and picked.dtype == np.uint8 and len(channels) in (1, 3):
        shown = picked
    else:
        values = picked.astype(np.float32)
        if len(channels) not in (1, 3):
            values = values.mean(axis=2, keepdims=True)
        black, white = levels or usual_levels(values, picked.dtype)
        values -= black
        values *= 255 / (white - black or 1)
        # Unlike `clip`, `fmax` also turns NaN into black.
        shown = np.rint(np.fmax(values, 0, out=values).clip(max=255), out=values).astype(np.uint8)
    return np.ascontiguousarray(shown) if shown.shape[2] == 3 else np.dstack([shown] * 3)


def usual_levels(values: Array, stored: np.dtype) -> Levels:
    """The stored type's range, or the frame's own where it fills under half of that.

    12-bit and thermal frames lie in a narrow part of 16 bits. Floats range from 0 to 1.
    """
    top = float(np.iinfo(stored).max) if stored.kind in "iu" else 1.0
    if stored == np.uint8:
        return 0.0, top
    step = math.ceil(math.sqrt(values.size / _SAMPLED_VALUES))
    low, high = _range_of(values[::step, ::step], _TAIL)
    if low == high:
        low, high = _range_of(values, 0)
    is_plain = low >= 0 and high <= top and (high - low >= top / 2 or low == high)
    return (0.0, top) if is_plain else (low, high)


def _range_of(values: Array, tail: float) -> Levels:
    ordered = np.sort(values[np.isfinite(values)])
    n_left_out = int(len(ordered) * tail)
    return (float(ordered[n_left_out]), float(ordered[~n_left_out])) if len(ordered) else (0, 0)
