"""Between Arrow and NumPy by way of buffers: the usual calls import pandas, which is slow."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from evtools.core.columns import Array
from evtools.core.errors import EvtoolsError, InputError
from evtools.core.reader import Hints
from evtools.formats import tables
from evtools.formats.tables import Block, Layout, choose_order

_NUMPY_TYPES = {
    pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code)
    for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()
} | {kind("us").id: np.dtype(np.int64) for kind in (pa.timestamp, pa.duration)}


@contextmanager
def parsing(title: str) -> Iterator[None]:
    try:
        yield
    except EvtoolsError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"is {title} that is cut short or damaged ({cause})") from error


def to_batch(columns: Mapping[str, Array], schema: pa.Schema) -> pa.RecordBatch:
    arrays = [
        pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(np.ascontiguousarray(column))])
        for column, kind in zip(columns.values(), schema.types, strict=True)
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def schema_of(types: Mapping[str, str], facts: Mapping[str, str]) -> pa.Schema:
    fields = [pa.field(name, pa.from_numpy_dtype(kind), False) for name, kind in types.items()]
    return pa.schema(fields, metadata=facts)


def facts_of(schema: pa.Schema) -> dict[str, str]:
    pairs = (schema.metadata or {}).items()
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs}


def to_numpy(batch: pa.RecordBatch, place: int) -> Array:
    array = batch.column(place)
    dtype = _NUMPY_TYPES.get(array.type.id)
    if dtype is None:
        raise InputError(
            f"its column {batch.schema.names[place]!r} holds {array.type}, not numbers"
        )
    if array.null_count:
        raise InputError(
            f"its column {batch.schema.names[place]!r} has empty cells. Remove those rows"
        )
    if not len(array):
        return np.empty(0, dtype)
    if dtype == np.dtype(bool):
        bits = np.unpackbits(np.frombuffer(array.buffers()[1], np.uint8), bitorder="little")
        return bits[array.offset : array.offset + len(array)].view(bool)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def layout_of(schema: pa.Schema, batches: Iterator[pa.RecordBatch], hints: Hints) -> Layout:
    order = choose_order(schema.names, len(schema), hints)
    assert order is not None
    unit = getattr(schema.field(order[0]).type, "unit", None) or hints.time_unit
    # Metadata is all text, and an offset that is no whole number must be refused.
    facts = facts_of(schema)
    whole = re.fullmatch(r"(-?\d{1,18})(\.0*)?", facts.get("t_offset", "0").strip())
    offset = {"t_offset": int(whole[1]) if whole else np.nan}
    # Other columns may hold anything.
    sample: Iterator[Block] = (
        [to_numpy(batch, place if place in order else order[0]) for place in range(len(schema))]
        for batch in batches
    )
    hints = replace(hints, time_unit=unit)
    return tables.layout_of(schema.names, len(schema), sample, hints, facts | offset)
