"""Writing the FlatBuffers of AEDAT 4, each of which is a root table with one vector.

A table's fields are given by index as NumPy types. Every field is stored, even at its default.
"""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

VECTOR = "<u4"
"""The type of the root's field that leads to the vector."""
_OPENING = struct.Struct("<II4s")


def _head(
    identifier: str,
    count: int,
    body_bytes: int,
    fields: Sequence[tuple[str, int]] = ((VECTOR, 0),),
) -> bytes:
    """All that comes before the vector's items, from the size prefix on. They start aligned."""
    types, values = zip(*fields, strict=True)
    table_type, vtable = _layout(types)
    table_at = _aligned(_OPENING.size + len(vtable))
    items_at = _aligned(table_at + table_type.itemsize + 4)
    table = np.zeros(1, table_type)
    table[0] = (table_at - _OPENING.size, *values)
    pointer = f"f{types.index(VECTOR) + 1}"
    table[pointer] = items_at - 4 - table_at - table_type.fields[pointer][1]
    opening = _OPENING.pack(items_at + body_bytes - 4, table_at - 4, identifier.encode()) + vtable
    tables = opening.ljust(table_at, b"\0") + table.tobytes()
    return tables.ljust(items_at - 4, b"\0") + struct.pack("<I", count)


def with_bytes(identifier: str, data: bytes, fields: Sequence[tuple[str, int]]) -> bytes:
    """A vector of bytes, with the zero after it that makes it a string too."""
    body = data.ljust(_aligned(len(data) + 1), b"\0")
    return _head(identifier, len(data), len(body), fields) + body


def with_tables(identifier: str, types: Sequence[str], columns: Sequence[Any]) -> bytes:
    """A vector of tables that share one vtable."""
    count = len(columns[0])
    table_type, vtable = _layout(tuple(types))
    first_at = _aligned(4 * count + len(vtable))
    positions = first_at + table_type.itemsize * np.arange(count)
    tables = np.zeros(count, table_type)
    for name, column in zip(table_type.names, [positions - 4 * count, *columns], strict=True):
        tables[name] = column
    pointers = (positions - 4 * np.arange(count)).astype("<u4")
    body = (pointers.tobytes() + vtable).ljust(first_at, b"\0") + tables.tobytes()
    return _head(identifier, count, len(body)) + body


@cache
def _layout(types: tuple[str, ...]) -> tuple[Any, bytes]:
    """A table as a record that opens with the distance back to its vtable, and that vtable."""
    table_type: Any = np.dtype(",".join(["<i4", *types]), align=True)
    offsets = [table_type.fields[name][1] for name in table_type.names[1:]]
    return table_type, np.array(
        [4 + 2 * len(types), table_type.itemsize, *offsets], "<u2"
    ).tobytes()


def _aligned(position: int) -> int:
    return position + -position % 8
