"""NPY arrays that are frames and not events."""

import io
from typing import IO

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import MAX_SIDE
from evtools.core.reader import Hints, Reader
from evtools.core.source import Source
from evtools.formats.arrays.npy import Header, NpyReader, is_table, read_header
from evtools.formats.frames.axes import given_axes, guessed_axes
from evtools.formats.frames.stack import Stack, StackReader, fill_from

# A narrower array is more likely a table of events with the wrong columns.
_MIN_PICTURE_SIDE = 12


def open_npy(source: Source, hints: Hints) -> Reader:
    with source.open() as file:
        header = read_header(file)
    return (NpyStackReader if _holds_frames(header, hints) else NpyReader)(source, hints)


def _holds_frames(header: Header, hints: Hints) -> bool:
    shape = header.shape
    if is_table(header) or header.dtype.kind not in "buif" or len(shape) < 2:
        return False
    is_picture = min(shape) >= _MIN_PICTURE_SIDE and max(shape) <= MAX_SIDE
    return len(shape) > 2 or is_picture or bool(hints.axes)


class NpyStack(Stack):
    def __init__(self, file: IO[bytes], hints: Hints, is_one_frame: bool = False) -> None:
        header = read_header(file)
        shape = header.shape
        if not _holds_frames(header, hints):
            raise InputError(f"is no picture, but a {header.dtype} array of shape {shape}")
        axes = (
            given_axes(hints.axes, shape)
            if hints.axes
            else guessed_axes(shape, hints, is_one_frame)
        )
        if header.is_fortran and axes.count("C") > 1:
            raise InputError("is in Fortran order, with several axes of channels. Join those")
        self.shape, self.axes = (shape[::-1], axes[::-1]) if header.is_fortran else (shape, axes)
        self.dtype = header.dtype
        self._file, self._offset = file, header.offset
        self.n_stored = (file.seek(0, io.SEEK_END) - header.offset) // self.dtype.itemsize

    def _fill(self, start: int, values: Array) -> None:
        fill_from(self._file, self._offset + start * self.dtype.itemsize, values)


class NpyStackReader(StackReader):
    format = "npy"
    _stack = NpyStack
