"""TIFF: one picture, many pages, or a hyperstack of ImageJ or OME."""

import io
import logging
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

import numpy as np
from tifffile import TiffFile

from evtools.core.columns import Array
from evtools.core.errors import EvtoolsError, InputError
from evtools.core.limits import check_cells
from evtools.core.reader import Hints
from evtools.formats.frames.axes import ambiguous, given_axes, guessed_axes, is_timed
from evtools.formats.frames.pixels import NO_TURN, ORIENTATIONS, upright
from evtools.formats.frames.stack import Stack, StackReader, fill_from
from evtools.formats.frames.tiff_colour import as_shown
from evtools.formats.frames.tiff_metadata import declared_shape, stated_bands, stated_times

# Of tifffile's letters: channels, samples and wavelengths.
_ROLES = {"T": "T", "Y": "Y", "X": "X", "C": "C", "S": "C", "E": "C"}
_ALPHAS = ((1,), (2,))
# These kinds of TIFF would have tifffile open the files that they name.
_ALONE: dict[str, Any] = {"_multifile": False, "is_mmstack": False, "is_ndtiff": False}


@contextmanager
def _parsing() -> Iterator[list[str]]:
    """Gives the errors that tifffile goes on from, which it would print."""
    errors: list[str] = []
    thread = threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return record.thread != thread

    logger = logging.getLogger("tifffile")
    logger.addFilter(keep)
    try:
        yield errors
    except EvtoolsError:
        raise
    except Exception as error:
        # tifffile and its codecs raise nearly every kind.
        raise InputError(f"is not a sound TIFF file ({error}). Copy or save it again") from error
    finally:
        logger.removeFilter(keep)


class TiffStack(Stack):
    def __init__(self, file: IO[bytes], hints: Hints, is_one_frame: bool = False) -> None:
        self._file = file
        n_bytes = file.seek(0, io.SEEK_END)
        with _parsing() as errors:
            self._tiff = TiffFile(file, offset=0, **_ALONE)
            series = _full_size_series(self._tiff)
            first = series[0]
            self._key = first.keyframe
            check_cells(self._key.shape)
            is_many = len(series) > 1
            shape = (len(series),) * is_many + tuple(first.shape)
            axes = "Q" * is_many + first.axes
            self._offset = None if is_many else first.dataoffset
            self._pages = [] if self._offset else [page for each in series for page in each]
            if any("page offset" in error or "corrupted" in error for error in errors):
                self.damage = "is cut short or damaged, and may have had more frames"
                if not is_many and first.kind != "ome":
                    shape, axes = self._as_declared() or (shape, axes)
            if self._tiff.is_ome and first.kind != "ome" and axes[0] in "IQ" and not hints.axes:
                raise InputError(
                    "is part of an OME data set with other files, which are not read. Save the "
                    "set as one file, or say what its pages are with --axes TYX or --axes CYX"
                )
            self._is_described = first.kind == "ome" or not self._tiff.is_ome
            self.shape = shape
            self.axes = self._axes(axes, hints, is_one_frame)
            self.dtype = first.dtype
            if self._offset is None:
                lacking = (n for n, page in enumerate(self._pages) if not _is_whole(page, n_bytes))
                self.n_stored = next(lacking, len(self._pages)) * self._key.size
            else:
                self.dtype = self.dtype.newbyteorder(self._tiff.byteorder)
                self.n_stored = (n_bytes - self._offset) // self.dtype.itemsize
            self.bands = stated_bands(self._tiff, self.length("C")) if self._is_described else ()
        self._held: tuple[int, Array] = -1, np.empty(0)

    def __exit__(self, *exception: object) -> None:
        self._tiff.close()

    def times(self) -> Array | None:
        with _parsing():
            return stated_times(self._tiff, self.length("T")) if self._is_described else None

    def _axes(self, stated: str, hints: Hints, is_one_frame: bool) -> str:
        if hints.axes:
            return given_axes(hints.axes, self.shape)
        # An array that was saved with no names for its axes may have channels as page columns.
        if self._tiff.is_shaped and stated.lstrip("Q") == "YX":
            return guessed_axes(self.shape, hints, is_one_frame)
        roles = "".join(
            _ROLES.get(axis, "?" if n > 1 else "C")
            for axis, n in zip(stated, self.shape, strict=True)
        )
        if roles.count("?") + roles.count("T") > 1:
            raise ambiguous(
                self.shape, [roles.replace("?", "T", "T" not in roles).replace("?", "C")]
            )
        # tifffile takes a first axis for channels unless it is told otherwise.
        if roles == "CYX" and is_timed(hints) and not is_one_frame:
            raise ambiguous(self.shape, ["TYX", "CYX"])
        return roles.replace("?", "C" if is_one_frame and "C" not in roles else "T")

    def _as_declared(self) -> tuple[tuple[int, ...], str] | None:
        """Without its last pages, tifffile forgets a stack's shape, and so mixes its channels."""
        if not self._key.description and self._has_lost_tags():
            raise InputError("is cut short before the description of its pages. Copy it again")
        if declared := declared_shape(self._tiff, self._key):
            self._pages = list(self._tiff.pages)
            is_one_run = len(self._pages) == 1 and self._key.is_final
            self._offset = self._key.dataoffsets[0] if is_one_run else self._offset
        return declared

    def _has_lost_tags(self) -> bool:
        """tifffile drops, without an error, a tag whose value lies past the end of the file."""
        form, first = self._tiff.tiff, self._tiff.pages.first
        self._file.seek(first.offset)
        [n_listed] = struct.unpack(form.tagnoformat, self._file.read(form.tagnosize))
        return n_listed > len(first.tags)

    def _fill(self, start: int, values: Array) -> None:
        if self._offset is not None:
            fill_from(self._file, self._offset + start * self.dtype.itemsize, values)
            return
        while len(values):
            number, skipped = divmod(start, self._key.size)
            if self._held[0] != number:
                with _parsing():
                    page = self._pages[number].asarray(maxworkers=1)
                    self._held = number, page.reshape(self._key.size)
            part = self._held[1][skipped : skipped + len(values)]
            values[: len(part)] = part
            start, values = start + len(part), values[len(part) :]

    def _finished(self, pixels: Array) -> Array:
        pixels = pixels[..., :-1] if self._has_alpha else pixels
        with _parsing():
            turn = ORIENTATIONS.get(self._key.tags.valueof("Orientation"), NO_TURN)
            return upright(as_shown(pixels, self._key), turn)

    @cached_property
    def _has_alpha(self) -> bool:
        if self._key.extrasamples not in _ALPHAS or self.length("C") != self._key.samplesperpixel:
            return False
        if not (self._key.is_shaped or self._tiff.is_geotiff or self._tiff.is_ome):
            return True
        # Array libraries mark any fourth band as alpha, so only an opaque one is taken as such.
        opaque = 1 if self.dtype.kind == "f" else 2**self._key.bitspersample - 1
        return bool((next(self._as_stored(range(1)))[1][..., -1] == opaque).all())


def _full_size_series(tiff: TiffFile) -> list[Any]:
    """A loop that saves a frame at a time makes a series of each. Thumbnails are passed over."""
    if tiff.is_shaped and len(tiff.pages) > 1:
        # Such series take a time that grows with the square of their number, and pages do not.
        declared = declared_shape(tiff, tiff.pages.first)
        if declared and declared[0] == tiff.pages.first.shape:
            tiff.is_shaped = False  # type: ignore[attr-defined]
    series = [each for each in tiff.series if not each.keyframe.is_reduced] or list(tiff.series)
    if not series:
        raise InputError("is cut short before its first page. Copy it again")
    forms = list(dict.fromkeys(f"{each.dtype} {each.shape}" for each in series))
    if len(forms) > 1:
        raise InputError(
            f"its pages change from {forms[0]} to {forms[1]}. A recording has one size and depth: "
            "save each series as a file of its own"
        )
    return series


def _is_whole(page: Any, n_bytes: int) -> bool:
    if page is None:
        return False
    return max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) <= n_bytes


class TiffReader(StackReader):
    format = "tiff"
    _stack = TiffStack
