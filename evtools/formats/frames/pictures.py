"""Decoding one picture."""

import io

import numpy as np
from PIL import Image, ImageOps

from evtools.core.columns import Array
from evtools.core.errors import InputError


def decode_picture(data: bytes) -> Array:
    try:
        with Image.open(
            io.BytesIO(data), formats=["PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP"]
        ) as image:
            upright = ImageOps.exif_transpose(image)
            is_plain = image.mode in ("L", "I;16", "RGB", "F")
            return np.atleast_3d(np.array(upright if is_plain else upright.convert("RGB")))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot be read as a picture ({error})") from error
