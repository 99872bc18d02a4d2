"""Prophesee HDF5 and its codec."""

import warnings

import h5py
import hdf5plugin
import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from evtools.formats.prophesee import ecf
from tests.builders.common import SIZE, random_events
from tests.builders.ecf import LAYOUTS, encode, table, write_prophesee_hdf5


def read(path, **selection):
    with evtools.open(path, **selection) as recording:
        return recording.read()


def decode(chunk, n_room=2_000):
    room = Events.empty(n_room + ecf.SLACK)
    return room[: ecf.decode_into(memoryview(bytearray(chunk)), room, 0)]


def runs_of_every_length(random, n):
    def runs(values):
        return np.repeat(values, random.choice([1, 1, 2, 8, 9, 14, 15, 30, 31, 126, 127, 300], n))[
            :n
        ]

    steps = random.choice([1, 14, 15, 16, 255, 4096, 2**40], n)
    return Events(
        t=runs(np.cumsum(steps) - 5_000),
        x=np.cumsum(random.choice([0, 1, 1, 2, 5, 6, 700], n)) % 2048,
        y=runs(random.integers(2048, size=n)),
        p=runs(np.arange(n) % 2),
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_decodes_in_exactly_its_room(layout):
    random = np.random.default_rng(layout)
    for n in [*range(1, 10), *random.integers(10, 2_000, 20)]:
        events = runs_of_every_length(random, n)
        assert decode(encode(events, layout), n) == events
        assert not len(decode(encode(events, layout), n - 1))


def test_a_chunk_worked_by_hand():
    header = "0c000000 6400000000000000"
    times, rows, columns, polarities = "02 f1f2 31", "2300", "5101", "81 02"
    events = decode(bytes.fromhex(header + times + rows + columns + polarities))
    assert events == Events(t=[100, 100, 136], x=[10, 11, 15], y=[1, 1, 1], p=[1, 0, 0])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_decoder_stays_in_bounds_on_any_bytes(layout):
    random = np.random.default_rng(3)
    chunk = encode(runs_of_every_length(random, 500), layout)
    assert not any(len(decode(chunk[:length])) for length in range(len(chunk)))
    assert not len(decode(chunk + b"\0"))
    for _ in range(500):
        data = np.frombuffer(chunk, np.uint8).copy()
        data[random.integers(len(data), size=3)] = random.choice([0, 255, *random.bytes(2)], 3)
        assert len(decode(data, 500)) <= 500


@pytest.mark.parametrize("chunk_rows", [7, 256, 16_384])
def test_events_triggers_and_size(tmp_path, events, chunk_rows, monkeypatch):
    monkeypatch.setattr("evtools.formats.prophesee.hdf5._BATCH_ROWS", 600)
    triggers = [(1, 1_500, 6), (0, 2_500, 0)]
    path = write_prophesee_hdf5(tmp_path / "in", events, triggers=triggers, chunk_rows=chunk_rows)
    with evtools.open(path) as recording:
        assert (recording.format, recording.size) == ("prophesee-hdf5", SIZE)
        assert recording.metadata["format"] == "EVT3"
        assert recording.read() == events
        found = recording.triggers()
        assert recording.reader.unread() == []
    assert [c.tolist() for c in found.columns().values()] == [[1_500, 2_500], [1, 2], [6, 0]]
    with pytest.raises(InputError, match="is closed"):
        recording.read()


@pytest.mark.parametrize(
    "filters", [{}, {"compression": "gzip", "chunks": (300,)}, hdf5plugin.Zstd()], ids=str
)
def test_ordinary_filters(tmp_path, events, filters):
    path = write_prophesee_hdf5(tmp_path / "in", events, filters=filters)
    assert read(path) == events
    assert read(path, start="@300ms") == events[events.t >= 300_000]


def test_a_chunk_that_skips_the_filter(tmp_path, events):
    events.t[[300, 301]] = events.t[[301, 300]]
    assert (
        read(write_prophesee_hdf5(tmp_path / "in", events))
        == events[np.argsort(events.t, stable=True)]
    )


def test_no_events_other_tables_and_a_size_in_the_format(tmp_path):
    path = write_prophesee_hdf5(tmp_path / "in", Events.empty(), size=None)
    with h5py.File(path, "r+") as file:
        file.attrs["format"] = "EVT3;height=720;width=1280"
        file["MONITORING/events"] = [1]
    with evtools.open(path) as recording:
        assert (recording.size, len(recording.read())) == ((1280, 720), 0)
        assert recording.reader.unread() == ["MONITORING/events"]


def test_a_time_range_seeks(tmp_path):
    events = random_events(span=4_000_000)
    path = write_prophesee_hdf5(tmp_path / "in", events)
    with evtools.open(path) as recording:
        for start in [0, *events.t[::97], events.t[-1] + 1]:
            inside = (start <= events.t) & (events.t < start + 50_000)
            assert recording.read(start, start + 50_000) == events[inside]
    with h5py.File(path, "r+") as file:
        file["CD/events"].id.write_direct_chunk((0,), b"junk")
    assert read(path, start="@2s") == events[events.t >= 2_000_000]


@pytest.mark.parametrize("fault", ["stale", "no offset", "absent", "past the end", "not a table"])
def test_a_wrong_index_is_not_believed(tmp_path, fault):
    events = random_events(span=4_000_000)
    path = write_prophesee_hdf5(tmp_path / "in", events)
    with h5py.File(path, "r+") as file:
        index = file["CD/indexes"]
        if fault in ("stale", "past the end"):
            index["id"] += 500 if fault == "stale" else 2**63
        elif fault == "no offset":
            del index.attrs["offset"]
        else:
            del file["CD/indexes"]
        if fault == "not a table":
            file.create_dataset("CD/indexes", data=[1.5, 2]).attrs["offset"] = "0"
    assert read(path, start="@2s") == events[events.t >= 2_000_000]


def test_damaged_and_absent_chunks_are_left_out_and_named(tmp_path, events):
    path = write_prophesee_hdf5(tmp_path / "in", events[:1024])
    with h5py.File(path, "r+") as file:
        file["CD/events"].id.write_direct_chunk((256,), encode(events[256:512], 0)[:-2])
        file["CD/events"].resize((2**50,))
    with pytest.warns(Note, match="lacks 256 events after 256, and is cut short after 1,024"):
        assert read(path) == Events.concatenate([events[:256], events[512:1024]])


def test_zeros_among_the_attributes_do_not_hang(tmp_path, events):
    data = bytearray(write_prophesee_hdf5(tmp_path / "in", events).read_bytes())
    start = data.index(b"GCOL") + 40
    data[start : start + 200] = bytes(200)
    (tmp_path / "in").write_bytes(data)
    with pytest.raises(InputError, match="damaged attributes"):
        read(tmp_path / "in")


def test_a_table_of_another_layout_is_refused(tmp_path, events):
    with h5py.File(tmp_path / "in", "w") as file:
        file["CD/events"] = table(events)[["x", "y", "t"]]
    with pytest.raises(InputError, match="must be a table of the whole numbers t, x, y, p"):
        read(tmp_path / "in")


def test_damage_gives_a_result_or_an_evtools_error(tmp_path):
    path = write_prophesee_hdf5(tmp_path / "in", random_events(n=600), triggers=[(1, 5, 0)])
    sound, random, outcomes = path.read_bytes(), np.random.default_rng(4), set()
    for trial in range(150):
        data = np.frombuffer(sound, np.uint8).copy()
        data[random.integers(len(data), size=4)] = random.integers(256, size=4)
        path = tmp_path / f"damaged{trial}"
        path.write_bytes(data[: random.integers(len(data))] if trial % 10 == 0 else data)
        try:
            with warnings.catch_warnings(action="ignore", category=Note):
                read(path, start="200ms" if trial % 2 else None)
            outcomes.add("result")
        except evtools.EvtoolsError:
            outcomes.add("error")
    assert outcomes == {"result", "error"}
