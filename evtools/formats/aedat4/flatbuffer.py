"""Reading FlatBuffers tables, many at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from evtools.core.columns import Array


class Buffers(NamedTuple):
    """FlatBuffers in one array. Reading clears `sound` for any that points outside itself."""

    data: Array
    starts: Array
    stops: Array
    sound: Array

    @classmethod
    def of(cls, contents: list[bytes]) -> Buffers:
        edges = np.cumsum([0, *map(len, contents)])
        data = np.frombuffer(b"".join(contents), np.uint8)
        return cls(data, edges[:-1], edges[1:], np.ones(len(contents), bool))


class Tables:
    """Tables of one type. `owners` gives the buffer that each is in."""

    def __init__(self, buffers: Buffers, owners: Array, pointers: Array) -> None:
        self.buffers = buffers
        self.owners = owners
        self._starts, self._stops = buffers.starts[owners], buffers.stops[owners]
        self._positions = pointers + self.read("<u4", pointers)
        self._vtables = self._positions - self.read("<i4", self._positions)
        self._vtable_bytes = self.read("<u2", self._vtables)

    @classmethod
    def roots(cls, buffers: Buffers, prefix_bytes: int = 0) -> Tables:
        return cls(buffers, np.arange(len(buffers.starts)), buffers.starts + prefix_bytes)

    def has(self, field: int) -> Array:
        return self._offsets(field) != 0

    def scalars(self, field: int, dtype: DTypeLike, default: Any = 0) -> Array:
        offsets = self._offsets(field)
        return self.read(dtype, self._positions + offsets, offsets != 0, default)

    def vectors(self, field: int, item_bytes: int, is_cut: bool = False) -> tuple[Array, Array]:
        """Where each vector's items start, and their number. A cut one gives those it has."""
        offsets = self._offsets(field)
        pointers, present = self._positions + offsets, offsets != 0
        vectors = pointers + self.read("<u4", pointers, present)
        counts = self.read("<u4", vectors, present).astype(np.int64)
        room = np.maximum(self._stops - vectors - 4, 0) // item_bytes
        if not is_cut:
            self.reject(counts > room)
        return vectors + 4, np.minimum(counts, room) * self.buffers.sound[self.owners]

    def rows(self, field: int, limit: int) -> Tables:
        """The tables in a vector of each of these, which may have up to `limit`."""
        starts, counts = self.vectors(field, 4)
        self.reject(counts > limit)
        counts[counts > limit] = 0
        pointers = np.repeat(starts - 4 * (counts.cumsum() - counts), counts)
        pointers += 4 * np.arange(len(pointers))
        return Tables(self.buffers, np.repeat(self.owners, counts), pointers)

    def reject(self, unsound: Array) -> None:
        self.buffers.sound[self.owners[unsound]] = False

    def read(
        self, dtype: DTypeLike, positions: Array, present: Any = True, default: Any = 0
    ) -> Array:
        """A value for each table, from inside its own buffer."""
        data, width = self.buffers.data, np.dtype(dtype).itemsize
        inside = (self._starts <= positions) & (positions <= self._stops - width)
        at_every_byte = np.ndarray(max(len(data) - width + 1, 0), dtype, data, strides=(1,))
        usable = inside & present
        if usable.all():
            return at_every_byte[positions]
        self.reject(present & ~inside)
        values = np.full(len(positions), default, dtype)
        values[usable] = at_every_byte[positions[usable]]
        return values

    def _offsets(self, field: int) -> Array:
        slot = 4 + 2 * field
        return self.read("<u2", self._vtables + slot, slot < self._vtable_bytes)
