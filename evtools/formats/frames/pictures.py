"""Decoding one picture, and a picture as a recording of one frame."""

import io
import pkgutil
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import IO, Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import EvtoolsError, InputError
from evtools.core.reader import Hints, Request
from evtools.core.source import Source
from evtools.formats.frames import marks
from evtools.formats.frames.base import Form, FrameReader, Numbered
from evtools.formats.frames.pixels import NO_TURN, ORIENTATIONS, check_picture, is_grey, upright

MAX_PICTURE_BYTES = 2**31
_ORIENTATION_TAG = 0x0112
_PNG_DEPTH_AT = 24
_PNM_HEADER = re.compile(rb"P([2356])" + rb"\s+(?:#[^\n]*\n\s*)*(\d{1,9})" * 3 + rb"\s")
# What the decoders raise for damaged data.
_ERRORS = (OSError, ValueError, SyntaxError, RuntimeError, LookupError, TypeError, EOFError)


def read_picture(file: Traversable, axes: str | None = None) -> Array:
    """(height, width, channels): upright, grey or RGB with no alpha, and in its stored depth."""
    try:
        with file.open("rb") as opened:
            return _decoded(_content(opened), axes)
    except EvtoolsError as error:
        raise type(error)(f"its image {file.name}: {error}") from error
    except OSError as error:
        raise InputError(f"its image {file.name} cannot be read: {error.strerror}") from error


def is_animated_gif(file: Path) -> bool:
    if file.suffix.lower() == ".gif":
        from PIL.GifImagePlugin import GifImageFile
        from PIL.Image import DecompressionBombError

        # Reading it as a picture names any damage.
        with suppress(*_ERRORS, struct.error, DecompressionBombError), GifImageFile(file) as image:
            return image.is_animated
    return False


class PictureReader(FrameReader):
    format = "picture"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with source.open() as file:
            self._pixels = _decoded(_content(file), None)
        self._describe(Form.of(self._pixels))

    def _count(self) -> int:
        return 1

    def _pictures(self, wanted: range, request: Request) -> Iterator[Numbered]:
        yield 0, self._pixels.copy()


def _content(file: IO[bytes]) -> bytes:
    parts: list[bytes] = []
    while part := file.read(2**22):
        parts.append(part)
        if sum(map(len, parts)) > MAX_PICTURE_BYTES:
            raise InputError(f"is larger than the limit of {MAX_PICTURE_BYTES:,} bytes")
    return b"".join(parts)


def _decoded(data: bytes, axes: str | None) -> Array:
    if re.match(marks.TIFF + rb"|\x93NUMPY", data):
        name = "npy:NpyStack" if data.startswith(b"\x93") else "tiff:TiffStack"
        stack = pkgutil.resolve_name(f"evtools.formats.frames.{name}")
        with stack(io.BytesIO(data), Hints(axes=axes), is_one_frame=True) as opened:
            return opened.only_frame()
    kind = marks.kind_of(data, marks.PICTURES | {"Gif": marks.VIDEOS["gif"]})
    if kind is None:
        raise InputError("is not PNG, JPEG, TIFF, BMP, PNM, WebP, GIF or NPY. Convert or remove it")
    try:
        header = _PNM_HEADER.match(data)
        return _deep_pnm(header, data) if header and int(header[4]) > 255 else _plain(kind, data)
    except EvtoolsError:
        raise
    except (*_ERRORS, struct.error) as error:
        raise InputError(f"is cut short or damaged ({error}). Copy it again") from error


def _plain(kind: str, data: bytes) -> Array:
    image = pkgutil.resolve_name(f"PIL.{kind}ImagePlugin:{kind}ImageFile")(io.BytesIO(data))
    check_picture((image.height, image.width, len(image.getbands())))
    if getattr(image, "n_frames", 1) > 1:
        raise InputError("is an animation. Convert it to a video or a folder of frames")
    if kind == "Png" and (data[_PNG_DEPTH_AT] == 16 or image.mode in ("RGB", "RGBA")):
        # Pillow is slower, and keeps only the high bytes of 16-bit colour.
        from imagecodecs import png_decode, spng_decode

        # libpng complains of harmless colour profiles, and libspng lacks some 16-bit forms.
        pixels = np.atleast_3d(png_decode(data) if data[_PNG_DEPTH_AT] == 16 else spng_decode(data))
        pixels = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    else:
        mode = "L" if _is_grey(image) else "RGB"
        if image.mode != mode:
            image.info.pop("transparency", None)
        pixels = np.array(image if image.mode == mode else image.convert(mode))
    # Asking a PNG for tags that it lacks would decode it again.
    tags = image.getexif() if kind != "Png" or "exif" in image.info else {}
    return upright(pixels, ORIENTATIONS.get(tags.get(_ORIENTATION_TAG, 1), NO_TURN))


def _is_grey(image: Any) -> bool:
    if image.mode == "P":
        return is_grey(np.array(image.getpalette()).reshape(-1, 3))
    return image.mode in ("1", "L", "LA")


def _deep_pnm(header: re.Match[bytes], data: bytes) -> Array:
    """Pillow would rescale grey values, and cut colour to 8 bits."""
    kind, width, height, _ = map(int, header.groups())
    shape = height, width, 3 if kind in (3, 6) else 1
    check_picture(shape)
    count = height * width * shape[2]
    if kind in (5, 6):
        return upright(np.frombuffer(data, ">u2", count, header.end()).reshape(shape))
    values = np.array(data[header.end() :].split()[:count], "S6").astype(np.int64)
    return values.astype(np.uint16, casting="unsafe").reshape(shape)
