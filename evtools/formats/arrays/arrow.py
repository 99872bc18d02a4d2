"""Between Arrow and NumPy by way of buffers: the usual calls import pandas, which is slow."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from evtools.core.columns import Array
from evtools.core.errors import EvtoolsError, InputError
from evtools.core.reader import Hints
from evtools.formats.naming import unit_in
from evtools.formats.tables import Block, Layout, choose_order, settle, stated_unit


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


def numpy_type(field: pa.Field) -> np.dtype:
    kind = field.type
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return np.dtype(np.int64)
    tests = {"i": pa.types.is_signed_integer, "u": pa.types.is_integer, "f": pa.types.is_floating}
    for code, is_kind in tests.items():
        if is_kind(kind):
            return np.dtype(f"<{code}{kind.byte_width}")
    raise InputError(f"its column {field.name!r} holds {kind}, not numbers")


def to_numpy(batch: pa.RecordBatch, place: int) -> Array:
    array, field = batch.column(place), batch.schema.field(place)
    dtype = numpy_type(field)
    if array.null_count:
        raise InputError(f"its column {field.name!r} has empty cells. Remove those rows")
    if not len(array):
        return np.empty(0, dtype)
    if dtype == np.dtype(bool):
        bits = np.unpackbits(np.frombuffer(array.buffers()[1], np.uint8), bitorder="little")
        return bits[array.offset : array.offset + len(array)].view(bool)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    return values if values.flags.writeable else values.copy()


def layout_of(schema: pa.Schema, batches: Iterator[pa.RecordBatch], hints: Hints) -> Layout:
    order = choose_order(schema.names, len(schema), hints)
    assert order is not None
    time = schema.field(order[0])
    unit = getattr(time.type, "unit", None) or hints.time_unit
    unit = unit or stated_unit(facts_of(schema)) or unit_in(time.name)
    # Only the times are looked at, and other columns may hold anything.
    sample: Iterator[Block] = ([to_numpy(batch, order[0])] * len(schema) for batch in batches)
    return settle(sample, order, unit)
