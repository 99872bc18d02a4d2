"""Frames, checked and made ready for the pixels."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import check_pixels, check_time_range
from evtools.core.samples import Frame
from evtools.core.units import format_seconds
from evtools.ops.simulation.crossings import Paths
from evtools.ops.simulation.levels import Response, dark_value, usable

Mixes = Mapping[int | None, Array]
"""Each band's weights of the channels, by its channel, or None for grey."""


class Shot(NamedTuple):
    """A frame as given, its pixels as the sensor sees them, and how the picture got there."""

    frame: Frame
    pixels: Array
    response: Response
    paths: Mapping[int | None, Paths] = {}
    follows_cut: bool = False


def shots_of(frames: Iterable[Frame], dark: float, value: float | None) -> Iterator[Shot]:
    """`value` is `dark` in the frames' own values, if that is known."""
    last = None
    # Black has one level on any scale, so the scale can wait for a lit frame.
    response = Response(value or 1)
    for frame in frames:
        pixels = usable(_checked(frame, last))
        if value is None and (value := dark_value(pixels, dark)):
            response = Response(value)
        last = frame
        yield Shot(frame, pixels, response)


def _checked(frame: Frame, last: Frame | None) -> Array:
    pixels, at = frame.pixels, format_seconds(frame.t)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or not pixels.size:
        raise InputError(
            "a frame must be (height, width) or (height, width, channels) numbers, "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    check_pixels((pixels.shape[1], pixels.shape[0]))
    check_time_range(frame.t, frame.t)
    if last and (last.pixels.shape, last.pixels.dtype) != (pixels.shape, pixels.dtype):
        raise InputError(
            f"frames change from {last.pixels.dtype} {last.pixels.shape} to {pixels.dtype} "
            f"{pixels.shape} at {at}. Simulate the parts apart, with --start and --end"
        )
    if last and frame.t <= last.t:
        raise InputError(
            f"the frame at {at} follows one at {format_seconds(last.t)}, and times must rise. "
            "Give others with --fps or --timestamps"
        )
    return np.atleast_3d(pixels)
