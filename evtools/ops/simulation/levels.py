"""From stored pixel values to the log brightness that a pixel responds to."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import note

_STEPS_TO_MEDIAN = 500
# Floats have no least step, and this share of the median stands in for one.
_FAINTEST_SHARE = 1e-6
# With fewer different values, they may be multiples of a step by design, as 1.0 is.
_TELLING_VALUES = 16
_WEIGHT_UNIT = 256
_LUMA = np.array([77, 150, 29]) / _WEIGHT_UNIT


def gray_weights(n_channels: int, channels: Sequence[int] | None = None) -> Array:
    """Luma if these channels, or else all, are three, and otherwise their mean."""
    mix = list(channels or range(n_channels))
    weights = np.zeros(n_channels)
    weights[mix] = _LUMA if len(mix) == 3 else 1 / len(mix)
    return weights


def usable(pixels: Array) -> Array:
    """The picture with black in place of values that no brightness can have."""
    if pixels.dtype.kind in "bu" or (pixels.min() >= 0 and np.isfinite(pixels.max())):
        return pixels
    note("values that are negative or not finite count as black. Frames should hold brightness")
    return np.where(np.isfinite(pixels) & (pixels > 0), pixels, 0)


def dark_value(pixels: Array, dark: float) -> float | None:
    """`dark` steps of 8-bit data in such pictures' own values, or for 0 their least step.

    None if this picture is all black, and does not tell.
    """
    if pixels.dtype in (np.uint8, bool):
        return (dark or 1) / (255 if pixels.dtype == bool else 1)
    lit = pixels[pixels > 0]
    if not lit.size:
        return None
    values = np.unique(lit).astype(np.float64)
    # The ways in which 8-bit pictures are widened.
    likely = (257,) if dark else ()
    for step in (257, 256, 1, 1 / 255) if len(values) >= _TELLING_VALUES else likely:
        counts = values / step
        if np.allclose(counts, counts.round().clip(1, 255), rtol=0, atol=1e-4):
            return (dark or 1) * step
    step = float(np.median(lit)) * (1 / _STEPS_TO_MEDIAN if dark else _FAINTEST_SHARE)
    return (dark or 1) * (step if pixels.dtype.kind == "f" else max(step, 1))


def mixed(pixels: Array, weights: Array) -> Array:
    """The weighted sum of a picture's channels, as float64 unless they are float32."""
    first, *others = np.flatnonzero(weights)
    weights = weights.astype(np.float32 if pixels.dtype == np.float32 else np.float64)
    total = np.multiply(pixels[..., first], weights[first], dtype=weights.dtype)
    for channel in others:
        total += pixels[..., channel] * weights[channel]
    return total


class Response:
    """`ln(value / dark)`, and below `dark` the tangent to that, down to -1 at black."""

    def __init__(self, dark: float) -> None:
        self._dark = dark
        self._tables: dict[int, Array] = {}

    def levels(self, pixels: Array, weights: Array) -> Array:
        """Of a (height, width, channels) picture's weighted channels, as (height, width)."""
        channels = weights.nonzero()[0]
        if pixels.dtype != np.uint8 or len(channels) > 3:
            return self._of_values(mixed(pixels, weights))
        # The weights of `gray_weights` are whole in these units.
        unit = 1 if len(channels) == 1 else _WEIGHT_UNIT
        if unit not in self._tables:
            self._tables[unit] = self._of_values(np.arange(255 * unit + 1) / unit)
        terms = np.zeros((2, 3), np.uint64)
        terms[:, : len(channels)] = channels, weights[channels] * unit
        values, levels = pixels.ravel(), np.empty(pixels.shape[:2])
        values.flags.writeable = False
        _look_up(values, pixels.shape[2], terms, self._tables[unit], levels.ravel())
        return levels

    def _of_values(self, values: Array) -> Array:
        values /= self._dark
        levels = np.log(values.clip(min=1))
        levels += values.clip(max=1) - 1
        return levels.astype(np.float64, copy=False)


@njit(cache=True, nogil=True)
def _look_up(values: Array, n_channels: int, terms: Array, table: Array, levels: Array) -> None:
    """`terms` has three channels, and their shares."""
    (a, b, c), (of_a, of_b, of_c) = terms
    for pixel in range(len(levels)):
        at = np.uint64(pixel * n_channels)
        levels[pixel] = table[values[at + a] * of_a + values[at + b] * of_b + values[at + c] * of_c]
