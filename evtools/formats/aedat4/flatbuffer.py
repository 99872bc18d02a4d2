"""Reading FlatBuffers tables. An offset that leads outside the buffer raises `struct.error`."""

import struct
from typing import Any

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

    def table_columns(self, field: int, dtypes: list[str]) -> list[Array]:
        """A vector of tables, as one column for each of their first scalar fields."""
        buffer = self._buffer
        start, count = self._vector_span(field, 4)
        tables = start + 4 * np.arange(count) + np.frombuffer(buffer, "<u4", count, start)
        vtables = tables - _gather("<i4", buffer, tables)
        vtable_bytes = _gather("<u2", buffer, vtables)
        columns = []
        for index, dtype in enumerate(dtypes):
            slot = 4 + 2 * index
            listed = np.flatnonzero(slot < vtable_bytes)
            offsets = _gather("<u2", buffer, vtables[listed] + slot)
            present = listed[offsets != 0]
            column = np.zeros(count, dtype)
            column[present] = _gather(dtype, buffer, tables[present] + offsets[offsets != 0])
            columns.append(column)
        return columns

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
