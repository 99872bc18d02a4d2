"""Reading FlatBuffers tables. An offset that leads outside the buffer raises `struct.error`."""

import struct
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from evtools.core.columns import Array


def _read(code: str, buffer: bytes, position: int) -> Any:
    if position < 0:
        raise struct.error("an offset points before the start")
    return struct.unpack_from(code, buffer, position)[0]


def _gather(dtype: DTypeLike, buffer: bytes, positions: Array) -> Array:
    width = np.dtype(dtype).itemsize
    if len(positions) and not 0 <= positions.min() <= positions.max() <= len(buffer) - width:
        raise struct.error("an offset points outside the packet")
    at_every_byte = np.ndarray(len(buffer) - width + 1, dtype, buffer, strides=(1,))
    return at_every_byte[positions]


class Table:
    """The root table of the FlatBuffer that starts at `start`."""

    def __init__(self, buffer: bytes, start: int = 0) -> None:
        self._buffer = buffer
        self._position = start + _read("<I", buffer, start)
        self._vtable = self._position - _read("<i", buffer, self._position)
        self._vtable_bytes = _read("<H", buffer, self._vtable)

    def has(self, field: int) -> bool:
        return self._offset(field) != 0

    def scalar(self, field: int, code: str, default: int = 0) -> int:
        offset = self._offset(field)
        return _read("<" + code, self._buffer, self._position + offset) if offset else default

    def vector(self, field: int, dtype: DTypeLike) -> Array:
        """A read-only view of a vector of numbers or structs."""
        start, count = self._vector_span(field, np.dtype(dtype).itemsize)
        return np.frombuffer(self._buffer, dtype, count, start)

    def rows(self, field: int) -> "Rows":
        """A vector of tables."""
        start, count = self._vector_span(field, 4)
        pointers = np.frombuffer(self._buffer, "<u4", count, start)
        return Rows(self._buffer, np.arange(start, start + 4 * count, 4) + pointers)

    def _offset(self, field: int) -> int:
        slot = 4 + 2 * field
        return _read("<H", self._buffer, self._vtable + slot) if slot < self._vtable_bytes else 0

    def _vector_span(self, field: int, item_bytes: int) -> tuple[int, int]:
        if not self.has(field):
            return 0, 0
        pointer = self._position + self._offset(field)
        vector = pointer + _read("<I", self._buffer, pointer)
        count = _read("<I", self._buffer, vector)
        if vector + 4 + count * item_bytes > len(self._buffer):
            raise struct.error("a vector runs past the end of the packet")
        return vector + 4, count


class Rows(NamedTuple):
    """Tables of one type, by their positions in a buffer."""

    buffer: bytes
    positions: Array


def columns(parts: list[Rows], dtypes: list[str]) -> list[Array]:
    """One column for each of the tables' first scalar fields, over many buffers at once."""
    buffer = b"".join(part.buffer for part in parts)
    starts = accumulate((len(part.buffer) for part in parts), initial=0)
    tables = np.concatenate(
        [part.positions + start for part, start in zip(parts, starts, strict=False)]
    )
    vtables = tables - _gather("<i4", buffer, tables)
    vtable_bytes = _gather("<u2", buffer, vtables)
    found = []
    for index, dtype in enumerate(dtypes):
        slot = 4 + 2 * index
        listed = np.flatnonzero(slot < vtable_bytes)
        offsets = _gather("<u2", buffer, vtables[listed] + slot)
        present = listed[offsets != 0]
        column = np.zeros(len(tables), dtype)
        column[present] = _gather(dtype, buffer, tables[present] + offsets[offsets != 0])
        found.append(column)
    return found
