"""Pictures of any number of channels, in files that OpenCV reads as ultralytics expects."""

import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib

from evtools.core.columns import Array

_JPEG_QUALITY = 95
_GREY, _RGB = 0, 2
_NO_FILTER, _UP_FILTER = 0, 2


def suffix_for(n_channels: int, jpeg: bool) -> str:
    return ".tiff" if n_channels not in (1, 3) else ".jpg" if jpeg else ".png"


def save(path: Path, pixels: Array, *, is_smooth: bool) -> None:
    """`pixels` are (height, width, channels) uint8."""
    if path.suffix == ".png":
        path.write_bytes(_png(pixels, is_smooth))
    elif path.suffix == ".jpg":
        from PIL import Image

        picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
        picture.save(path, quality=_JPEG_QUALITY)
    else:
        import tifffile

        # A page for each channel.
        pages = np.ascontiguousarray(pixels.transpose(2, 0, 1))
        tifffile.imwrite(
            path,
            (isal_zlib.compress(page.data, 1) for page in pages),
            shape=pages.shape,
            dtype=np.uint8,
            photometric="minisblack",
            compression="zlib",
            rowsperstrip=pages.shape[1],
            metadata=None,
        )


def _png(pixels: Array, is_smooth: bool) -> bytes:
    """The libraries of pictures deflate with zlib, which takes several times as long as ISA-L."""
    height, width, n_channels = pixels.shape
    values = pixels.reshape(height, -1)
    rows = np.empty((height, 1 + values.shape[1]), np.uint8)
    rows[:, 0] = _UP_FILTER if is_smooth else _NO_FILTER
    rows[:, 1:] = values
    if is_smooth:
        rows[1:, 1:] -= values[:-1]
    header = struct.pack(">IIBB3x", width, height, 8, _RGB if n_channels == 3 else _GREY)
    parts = [b"\x89PNG\r\n\x1a\n"]
    for name, data in (
        (b"IHDR", header),
        (b"IDAT", isal_zlib.compress(rows.data, 1)),
        (b"IEND", b""),
    ):
        check = isal_zlib.crc32(data, isal_zlib.crc32(name))
        parts += [struct.pack(">I", len(data)), name, data, struct.pack(">I", check)]
    return b"".join(parts)
