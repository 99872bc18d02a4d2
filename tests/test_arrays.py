"""NPY, NPZ and Parquet in the shapes that other tools give them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import evtools
from evtools import Events, InputError, Note
from tests.builders.common import random_events
from tests.builders.tables import columns_of

EVENTS = random_events(start=1_600_000_000_000_000)
T, X, Y, P = EVENTS.t, EVENTS.x, EVENTS.y, EVENTS.p
PADDED = np.dtype([("timestamp", ">u8"), ("y", "<i2"), ("x", "<i2"), ("on", "?")], align=True)
TABLES = {
    "padded and big-endian": np.rec.fromarrays([T, Y, X, P > 0], dtype=PADDED),
    "seconds with a field more": np.rec.fromarrays([X, Y, P, T / 1e6, X], names="x,y,p,t,id"),
    "rows of integers": np.stack([X, Y, T, P], 1),
    "rows of floats": np.stack([T / 1e6, X, Y, P > 0], 1),
    "Fortran order": np.asfortranarray(np.stack([X, Y, P, T], 1)),
    "a row for each column": np.stack([T, X, Y, P]),
}


@pytest.fixture
def read(tmp_path, block_bytes):
    block_bytes(4096)

    def read(save, *arrays, selection=None, **named):
        with (tmp_path / "a").open("wb") as file:
            save(file, *arrays, **named)
        return evtools.open(tmp_path / "a", **selection or {}).read()

    return read


def save_parquet(file, **columns):
    pq.write_table(pa.table(columns), file)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("name", TABLES)
def test_one_table(read, save, name):
    assert read(save, TABLES[name]) == EVENTS


@pytest.mark.parametrize("save", [np.savez_compressed, save_parquet])
def test_named_columns(read, save):
    assert read(save, Polarity=P, Y=Y, X=X.astype(float), timestamp=T / 1e6, id=X) == EVENTS
    assert read(save, t_ns=T * 1000 + 499, x=X, y=Y, p=P > 0) == EVENTS
    with pytest.raises(InputError, match="do not name t, x, y and p"):
        read(save, a=T, b=X, c=Y, d=P)
    assert read(save, a=T, b=Y, c=X, d=P, selection={"columns": "t,y,x,p"}) == EVENTS


def test_a_unit_that_the_file_states(read):
    columns = columns_of(EVENTS)
    assert read(np.savez, **columns | {"t": T * 1000, "timestamp_scale_ms": [1e-6]}) == EVENTS
    assert read(save_parquet, **columns | {"t": pa.array(T * 1000, pa.timestamp("ns"))}) == EVENTS
    assert read(save_parquet, **columns | {"t": pa.array(T, pa.duration("us"))}) == EVENTS


def test_named_arrays_have_no_order_to_override(read):
    assert read(np.savez, t=T, y=Y, x=X, p=P, selection={"columns": "t,x,y,p"}) == EVENTS


def test_an_offset_is_added_only_as_dsec_means_it(read):
    assert read(np.savez, t=T - T[0], x=X, y=Y, p=P, t_offset=T[0]) == EVENTS
    with pytest.raises(InputError, match="t_offset"):
        read(np.savez, t=(T - T[0]) / 1e6, x=X, y=Y, p=P, t_offset=T[0] / 1e6)


def test_whole_floats_are_not_taken_for_seconds(read):
    table = np.stack([X, Y, T, P], 1).astype(float)
    with pytest.raises(InputError, match="--time-unit us"):
        read(np.save, table)
    assert read(np.save, table, selection={"time_unit": "us"}) == EVENTS


@pytest.mark.parametrize("dtype", ["u4", "i4"])
def test_a_32_bit_clock_unwraps_through_a_swapped_pair(read, dtype):
    t = np.arange(2_000) * 100 + np.iinfo(dtype).max - 99_950
    stored = t[[*range(999), 1000, 999, *range(1001, 2000)]].astype(dtype)
    assert read(np.savez, t=stored, x=X, y=Y, p=P).t.tolist() == t.tolist()


def test_coarse_floats_are_noted(read):
    with pytest.warns(Note, match="float32, in steps of 61 us"):
        read(np.savez, **columns_of(Events([0], [0], [0], [1])) | {"t": np.float32([1000.5])})


@pytest.mark.parametrize(
    ("save", "arrays", "message"),
    [
        (np.save, {"arr": np.array([{"t": 1}] * 4)}, "pickled objects"),
        (
            np.save,
            {"arr": np.zeros((9, 3))},
            r"holds no events, but a float64 array of shape \(9, 3",
        ),
        (np.savez, {"image": np.zeros((9, 28, 28)), "label": np.zeros(9)}, "holds no events"),
        (np.savez, columns_of(EVENTS) | {"x": X[1:]}, "differ in length: t has 2,000, x has 1,999"),
        (np.savez, columns_of(EVENTS) | {"x": X + 0.5}, "x must hold whole numbers"),
        (np.savez, columns_of(EVENTS) | {"t": T * np.nan}, "not a number"),
        (save_parquet, {"t": [1, None], "x": [1, 1], "y": [1, 1], "p": [1, 1]}, "empty cells"),
        (save_parquet, {"t": ["1"], "x": [1], "y": [1], "p": [1]}, "holds string"),
    ],
)
def test_what_is_not_events(read, save, arrays, message):
    with pytest.raises(InputError, match=message):
        read(save, **arrays)


def test_a_huge_claimed_length_allocates_nothing(tmp_path):
    with (tmp_path / "a").open("wb") as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": (10**15, 4)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(np.stack([T, X, Y, P], 1).data)
    with pytest.warns(Note, match="cut short after 2,000 of its"):
        assert evtools.open(tmp_path / "a").read() == EVENTS


@pytest.mark.parametrize("writer", [pq.ParquetWriter, pa.ipc.new_stream])
def test_an_offset_in_arrow_metadata_is_added_or_refused(read, writer):
    def save(file, t, offset):
        table = pa.table({"t": t, "x": X, "y": Y, "p": P}, metadata={"t_offset": offset})
        with writer(file, table.schema) as stream:
            stream.write_table(table)

    assert read(save, T - T[0], str(T[0])) == EVENTS
    assert read(save, T / 1e6, "0.0") == EVENTS
    for t, offset in ((T - T[0]) / 1e6, str(T[0])), (T, "1.5"), (T, "soon"):
        with pytest.raises(InputError, match="t_offset"):
            read(save, t, offset)
