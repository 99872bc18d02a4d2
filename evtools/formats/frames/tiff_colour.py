"""The ways in which TIFF stores colour."""

from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.formats.frames.pixels import from_palette


def as_shown(pixels: Array, page: Any) -> Array:
    """Grey or RGB, where the page stores them in another way."""
    kind, white = page.photometric, 2**page.bitspersample - 1
    # ImageJ's palettes are for display, and its values are the measurements.
    if kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.CFA) or page.is_imagej:
        return pixels
    if kind == PHOTOMETRIC.MINISWHITE:
        return pixels if pixels.dtype.kind in "if" else pixels ^ pixels.dtype.type(white)
    if kind == PHOTOMETRIC.PALETTE and pixels.shape[2] == 1:
        colours = page.colormap.T
        colours = colours >> 8 if colours.max() > 255 else colours
        return from_palette(pixels[..., 0], colours.astype(np.uint8))
    if kind == PHOTOMETRIC.SEPARATED and pixels.shape[2] == 4:
        light = white - pixels.astype(np.float32)
        return np.rint(light[..., :3] * light[..., 3:] / white).astype(pixels.dtype)
    if kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG:
        return pixels
    raise InputError(f"has {getattr(kind, 'name', kind)} colour. Save it as RGB or grey")
