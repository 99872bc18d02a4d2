"""Events drawn as uint8 images: (height, width), or (3, height, width) in RGB."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import Size, check_positive
from evtools.ops.checks import kernel_columns, output_array, time_bounds
from evtools.ops.colour import to_rgb

_OFF_CHANNEL, _ON_CHANNEL = 0, 1


def binary_frame(events: Events, size: Size, *, out: Array | None = None) -> Array:
    """The MS-EVS frame: 255 where any event fell, of either polarity, and 0 elsewhere."""
    return _tally(events, size, (), 255, out)


def count_frame(events: Events, size: Size, *, out: Array | None = None) -> Array:
    """The number of events at each pixel, stopping at 255."""
    return _tally(events, size, (), 1, out)


def polarity_frame(events: Events, size: Size, *, out: Array | None = None) -> Array:
    """Green where an ON event fell, red where an OFF event fell, and so yellow for both."""
    return _tally(events, size, (3,), 255, out)


def time_surface(
    events: Events,
    size: Size,
    *,
    decay_us: int | None = None,
    bounds_us: tuple[int, int] | None = None,
    out: Array | None = None,
) -> Array:
    """`255 * exp(-age / decay_us)` of each pixel's latest event, and 0 where there is none.

    Age counts back from the end of `bounds_us`, or else from the latest event. The decay is a
    third of the window's length unless given.
    """
    image = output_array((), size, np.uint8, out)
    t, x, y, _ = kernel_columns(events, size)
    start_us, end_us = time_bounds(t, bounds_us)
    decay = max(end_us - start_us, 1) / 3 if decay_us is None else check_positive("decay", decay_us)
    image.fill(0)
    _fade(t, x, y, end_us, float(decay), image)
    return image


def overlay_frame(events: Events, size: Size, pixels: Array, *, out: Array | None = None) -> Array:
    """The polarity frame over a camera frame, whose `pixels` are (height, width, channels)."""
    image = polarity_frame(events, size, out=out)
    pixels = np.atleast_3d(pixels)
    if pixels.shape[:2] != image.shape[1:]:
        raise InputError(
            f"a {pixels.shape[1]}x{pixels.shape[0]} frame does not match the "
            f"{size[0]}x{size[1]} sensor. Choose a style that shows events alone"
        )
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        # A fourth channel is alpha.
        pixels = to_rgb(pixels, range(3 if pixels.shape[2] == 4 else pixels.shape[2]))
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    image |= planes & ~(image[_OFF_CHANNEL] | image[_ON_CHANNEL])
    return image


def _tally(
    events: Events, size: Size, channels: tuple[int, ...], step: int, out: Array | None
) -> Array:
    image = output_array(channels, size, np.uint8, out)
    _, x, y, p = kernel_columns(events, size)
    image.fill(0)
    _add(x, y, p, step, _ON_CHANNEL if channels else 0, image.reshape(-1, *image.shape[-2:]))
    return image


@njit(cache=True, nogil=True)
def _add(x: Array, y: Array, p: Array, step: int, on_channel: int, image: Array) -> None:
    for index in range(len(x)):
        cell = np.uint64(on_channel * (p[index] > 0)), y[index], x[index]
        image[cell] = 255 if step == 255 else min(image[cell] + step, 255)


@njit(cache=True, nogil=True, error_model="numpy")
def _fade(t: Array, x: Array, y: Array, end_us: int, decay_us: float, image: Array) -> None:
    level, level_us = 255, end_us
    for index in range(len(t)):
        if t[index] != level_us:
            level_us = t[index]
            level = int(255 * np.exp((level_us - end_us) / decay_us) + 0.5)
        image[y[index], x[index]] = max(image[y[index], x[index]], level)
