"""Bringing pixels into the form of a `Frame`."""

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError
from evtools.core.limits import MAX_CELLS, MAX_SIDE

# For each EXIF orientation: whether to swap the axes, then whether to flip y and x.
ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
Turn = tuple[bool, bool, bool]
NO_TURN = False, False, False


def upright(pixels: Array, turn: Turn = NO_TURN) -> Array:
    """(height, width, channels), contiguous and in this machine's byte order."""
    swaps, flips_y, flips_x = turn
    pixels = np.atleast_3d(pixels * np.uint8(255) if pixels.dtype.kind == "b" else pixels)
    pixels = pixels.swapaxes(0, 1) if swaps else pixels
    pixels = pixels[:: -1 if flips_y else 1, :: -1 if flips_x else 1]
    return np.require(pixels, pixels.dtype.newbyteorder("="), ("C", "W"))


def is_grey(palette: Array) -> bool:
    """Of (N, 3) colours."""
    return bool((palette == palette[:, :1]).all())


def from_palette(indices: Array, palette: Array) -> Array:
    return palette[:, : 1 if is_grey(palette) else 3].take(indices, axis=0)


def check_picture(shape: tuple[int, ...]) -> None:
    height, width, n_channels = shape
    if min(shape) < 1:
        raise InputError(f"its frames, of shape {shape}, are empty")
    if max(height, width) > MAX_SIDE or height * width * n_channels > MAX_CELLS:
        raise LimitError(
            f"a frame of {width}x{height}x{n_channels} is past the limits of {MAX_SIDE:,} pixels a "
            f"side and {MAX_CELLS:,} values. Scale it down, or cut it into tiles"
        )
