"""What every format must do."""

import warnings

import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from evtools.formats.registry import FORMATS
from tests.builders import WRITERS
from tests.builders.common import SIZE, random_events
from tests.builders.prophesee import write_dat, write_evt3

each_format = pytest.mark.parametrize("name", WRITERS)


def read(path, **selection):
    with evtools.open(path, **selection) as recording:
        return recording.read()


def test_every_registered_format_has_a_builder(tmp_path, events):
    readers = {
        type(evtools.open(write(tmp_path / n, events)).reader) for n, write in WRITERS.items()
    }
    assert {f"{cls.__module__}:{cls.__name__}" for cls in readers} == {f.reader for f in FORMATS}


@each_format
@pytest.mark.parametrize(("n_bytes", "threads"), [(64, 1), (1024, 3), (2**19, 2)])
def test_events_come_back_whatever_the_name_and_block(
    tmp_path, events, block_bytes, name, n_bytes, threads
):
    block_bytes(n_bytes)
    with evtools.open(WRITERS[name](tmp_path / "any.txt", events), threads=threads) as recording:
        assert (recording.format, recording.size, recording.size_source) == (name, SIZE, "file")
        chunks = list(recording.events())
    assert all(map(len, chunks))
    assert Events.concatenate(chunks) == events
    assert [c.dtype.name for c in chunks[0].columns().values()] == [
        "int64",
        "uint16",
        "uint16",
        "int8",
    ]


def test_chunk_size_is_exact(raw, events, block_bytes):
    block_bytes(1024)
    chunks = list(evtools.open(raw).events(chunk_size=300))
    assert list(map(len, chunks)) == [300] * 6 + [200]
    assert Events.concatenate(chunks) == events


@each_format
def test_a_time_range(tmp_path, events, block_bytes, name):
    block_bytes(512)
    path = WRITERS[name](tmp_path / "in", events)
    start, end = int(events.t[700]), int(events.t[1200])
    expected = events[(start <= events.t) & (events.t < end)]
    assert evtools.open(path).read(start, end) == expected
    assert read(path, start=f"@{start}us", end=f"{end - events.t[0]}us") == expected
    assert len(read(path, start="1h")) == 0


@each_format
def test_a_missing_size_is_given_or_else_measured_and_said(tmp_path, name):
    events = Events(t=[1, 2], x=[30, 4], y=[2, 19], p=[1, 0])
    path = WRITERS[name](tmp_path / "in", events, size=None)
    assert evtools.open(path, size=(40, 30)).size == (40, 30)
    with pytest.warns(Note, match="extent, 31x20"):
        assert evtools.open(path, start="1us").size == (31, 20)


@each_format
@pytest.mark.parametrize("column", "xy")
def test_events_outside_the_sensor(tmp_path, events, name, column):
    getattr(events, column)[1000] = SIZE["xy".index(column)]
    path = WRITERS[name](tmp_path / "in", events)
    with pytest.raises(InputError, match=rf"t={events.t[1000]} us\) is outside the 64x48"):
        read(path)
    assert read(path, end=f"@{events.t[900]}us") == events[:900]
    with pytest.warns(Note, match="left out 1 events"):
        assert read(path, drop_outside=True) == events[np.arange(len(events)) != 1000]
    with pytest.warns(Note, match="left out 1 events"):
        assert len(read(path, drop_outside=True, start="1us")) == len(events) - 2
    with pytest.warns(Note, match="states a size of 64x48; using 65x49"):
        assert read(path, size=(65, 49)) == events


@each_format
@pytest.mark.parametrize("n_bytes", [64, 1000 * 8, 2**19])
def test_jitter_is_sorted_and_nothing_is_lost(tmp_path, events, block_bytes, name, n_bytes):
    block_bytes(n_bytes)
    random = np.random.default_rng(1)
    events.t[:] += random.integers(3_000, size=len(events)) * (random.random(len(events)) < 0.1)
    path = WRITERS[name](tmp_path / "in", events)
    expected = events[np.argsort(events.t, kind="stable")]
    assert read(path) == expected
    inside = (expected.t >= 100_000) & (expected.t < 200_000)
    assert evtools.open(path).read(100_000, 200_000) == expected[inside]


@pytest.mark.parametrize("name", sorted(WRITERS.keys() - {"packed"}))
@pytest.mark.parametrize("n_bytes", [64, 2**19])
def test_a_clock_reset_is_named_with_a_way_on(tmp_path, events, block_bytes, name, n_bytes):
    block_bytes(n_bytes)
    path = WRITERS[name](tmp_path / "in", Events.concatenate([events, events]), size=None)
    with pytest.raises(InputError, match="clock jumps back") as failure:
        read(path)
    end = str(failure.value).split()[-1]
    assert read(path, end=end) == events
    with pytest.warns(Note, match="extent"):
        evtools.pack(path, tmp_path / "part.h5", end=end)
    assert read(tmp_path / "part.h5") == events


def test_a_clock_that_stands_still_does_not_fill_memory(tmp_path, block_bytes, monkeypatch):
    monkeypatch.setattr("evtools.core.ordering._MAX_HELD_EVENTS", 100)
    block_bytes(80)
    done = []
    path = write_dat(tmp_path / "in", random_events(span=1))
    next(evtools.open(path).events(advance=done.append))
    assert done[-1] < 0.1


@pytest.mark.parametrize("name", sorted(WRITERS.keys() - {"packed"}))
def test_a_cut_file_gives_its_whole_events_and_says_so(tmp_path, events, name):
    path = WRITERS[name](tmp_path / "in", events)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.warns(Note, match="cut short"):
        assert read(path) == events[: 1800 if name == "aedat4" else -1]


@each_format
def test_damage_gives_a_result_or_an_evtools_error(tmp_path, name):
    sound = WRITERS[name](tmp_path / "sound", random_events(n=400)).read_bytes()
    random = np.random.default_rng(2)
    outcomes = set()
    for trial in range(120):
        data = np.frombuffer(sound, np.uint8).copy()
        reach = len(data) if trial % 2 else 400
        data[random.integers(reach, size=2)] = random.integers(256, size=2)
        path = tmp_path / f"damaged{trial}"
        path.write_bytes(data[: random.integers(len(data))] if trial % 5 == 0 else data)
        with warnings.catch_warnings(action="ignore"):
            try:
                events = read(path)
                assert (np.diff(events.t) >= 0).all()
                outcomes.add("result")
            except evtools.EvtoolsError as error:
                assert str(error).startswith(str(path))
                outcomes.add("error")
    assert outcomes == {"result", "error"}


def test_a_caller_who_stops_early_still_hears_of_dropped_events(tmp_path, events):
    events.x[0] = 99
    with pytest.warns(Note, match="left out 1 events"):
        next(evtools.open(write_dat(tmp_path / "in", events), drop_outside=True).events())


@pytest.mark.parametrize("name", ["evt2", "evt21", "evt3", "dat"])
def test_zeros_left_by_a_crash_are_not_events(tmp_path, events, block_bytes, name):
    block_bytes(1024)
    events.x[-1], events.y[-1], events.p[-1] = 1, 0, -1
    path = WRITERS[name](tmp_path / "in", events)
    path.write_bytes(path.read_bytes() + bytes(5_000))
    with pytest.warns(Note, match="ends in 5,000 zero bytes"):
        assert read(path) == events


def test_seconds_are_not_taken_for_microseconds(raw):
    with pytest.raises(evtools.SettingsError, match="whole microseconds"):
        evtools.open(raw).read(0.1, 0.5)


def test_an_unknown_keyword_is_refused(tmp_path, events):
    with pytest.raises(TypeError, match="sise"):
        evtools.open(write_evt3(tmp_path / "in", events), sise=(1, 1))
