"""What every format must do."""

import gzip
import io
import warnings

import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from evtools.core.source import Source
from evtools.formats.registry import FORMATS
from tests.builders import WRITERS
from tests.builders.common import SIZE, random_events
from tests.builders.prophesee import write_dat, write_evt3
from tests.builders.tables import wrapped

STATE_NO_SIZE = {"nmnist", "npy"}
HAVE_FIXED_SIZES = {"aedat2"}
NEED_A_SIZE = {"aedat2", "dsec", "es"}
STORE_TIME_STEPS = {"es", "prophesee-hdf5"}
NEED_THEIR_END = {"packed", "dsec", "v2e", "hdf5", "prophesee-hdf5", "npz", "parquet", "arrow"}
NEED_A_FILE = {"ros1", "ros2"}


def formats_but(*left_out):
    return pytest.mark.parametrize("name", [n for n in WRITERS if n not in set().union(*left_out)])


each_format = formats_but()


def read(path, **selection):
    with evtools.open(path, **selection) as recording:
        return recording.read()


def test_every_registered_format_has_a_builder(tmp_path, events):
    sources = [Source(write(tmp_path / name, events)) for name, write in WRITERS.items()]
    firsts = {next(f for f in FORMATS if f.recognizes(s, s.head(512))) for s in sources}
    # These hold no events, and have tests of their own.
    assert {each.title for each in set(FORMATS) - firsts} == {"video", "TIFF", "picture"}


@each_format
@pytest.mark.parametrize(("n_bytes", "threads"), [(64, 1), (1024, 3), (2**19, 2)])
def test_events_come_back_whatever_the_name_and_block(
    tmp_path, events, block_bytes, name, n_bytes, threads
):
    block_bytes(n_bytes)
    with evtools.open(WRITERS[name](tmp_path / "any.txt", events), threads=threads) as recording:
        size = None if name in STATE_NO_SIZE else (240, 180) if name in HAVE_FIXED_SIZES else SIZE
        assert (recording.format, recording.stated_size) == (name, size)
        chunks = list(recording.events())
    assert all(map(len, chunks))
    assert Events.concatenate(chunks) == events
    assert [c.dtype.name for c in chunks[0].columns().values()] == [
        "int64",
        "uint16",
        "uint16",
        "int8",
    ]


@formats_but(NEED_A_FILE)
@pytest.mark.parametrize("wrapper", ["gz", "zst", "zip"])
def test_a_compressed_copy_reads_the_same(tmp_path, events, name, wrapper):
    assert read(wrapped(WRITERS[name](tmp_path / "in", events), wrapper)) == events


@formats_but(NEED_A_FILE, {"nmnist"})
def test_standard_input_reads_the_same(tmp_path, events, monkeypatch, block_bytes, name):
    block_bytes(1024)
    data = WRITERS[name](tmp_path / "in", events).read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read("-") == events


@pytest.mark.parametrize("wrapper", ["gz", "zst"])
@pytest.mark.parametrize("name", ["text", "evt2"])
def test_a_cut_compressed_file_gives_its_beginning(tmp_path, name, wrapper):
    events = random_events(n=60_000)
    path = wrapped(WRITERS[name](tmp_path / "in", events), wrapper)
    path.write_bytes(path.read_bytes()[:-2_000])
    with pytest.warns(Note, match="cut short"):
        found = read(path)
    assert found == events[: len(found)] and len(found) > (40_000 if wrapper == "zst" else 58_000)


def test_gzip_members_that_were_joined(tmp_path, raw, events):
    data = raw.read_bytes()
    (tmp_path / "a").write_bytes(gzip.compress(data[:999]) + gzip.compress(data[999:]) + bytes(9))
    assert read(tmp_path / "a") == events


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


@formats_but(NEED_A_SIZE)
def test_a_missing_size_is_given_or_else_measured_and_said(tmp_path, name):
    events = Events(t=[1, 2], x=[30, 4], y=[2, 19], p=[1, 0])
    path = WRITERS[name](tmp_path / "in", events, size=None)
    assert evtools.open(path, size=(40, 30)).size == (40, 30)
    with pytest.warns(Note, match="extent, 31x20"):
        assert evtools.open(path, start="1us").size == (31, 20)


@formats_but(STATE_NO_SIZE, HAVE_FIXED_SIZES, {"es"})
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


@formats_but(STORE_TIME_STEPS)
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


@formats_but(STORE_TIME_STEPS)
@pytest.mark.parametrize("n_bytes", [64, 2**19])
def test_a_clock_reset_is_named_with_a_way_on(tmp_path, events, block_bytes, name, n_bytes):
    block_bytes(n_bytes)
    path = WRITERS[name](tmp_path / "in", Events.concatenate([events, events]), size=None)
    with pytest.raises(InputError, match="clock jumps back") as failure:
        read(path)
    end = str(failure.value).split()[-1]
    assert read(path, end=end) == events
    with warnings.catch_warnings(action="ignore"):
        evtools.pack(path, tmp_path / "part.h5", end=end)
    assert read(tmp_path / "part.h5") == read(path, segment=1) == events


def test_a_clock_that_stands_still_does_not_fill_memory(tmp_path, block_bytes, monkeypatch):
    monkeypatch.setattr("evtools.core.ordering._MAX_HELD_EVENTS", 100)
    block_bytes(80)
    done = []
    path = write_dat(tmp_path / "in", random_events(span=1))
    next(evtools.open(path, threads=1).events(advance=done.append))
    assert done[-1] < 0.1


@formats_but(NEED_THEIR_END)
def test_a_cut_file_gives_its_whole_events_and_says_so(tmp_path, events, name):
    path = WRITERS[name](tmp_path / "in", events)
    data = path.read_bytes()
    # Two cuts, since one that falls between two events cannot be seen.
    with pytest.warns(Note, match=r"cut short.*whole events end at 0\.3"):
        for length in len(data) * 9 // 10, len(data) * 9 // 10 + 1:
            path.write_bytes(data[:length])
            found = read(path)
            assert found == events[: len(found)] and len(found) >= 1_500


@pytest.mark.parametrize("name", sorted(NEED_THEIR_END))
def test_a_cut_file_that_cannot_be_read_in_part_says_so(tmp_path, events, name):
    path = WRITERS[name](tmp_path / "in", events)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        read(path)


@each_format
def test_damage_gives_a_result_or_an_evtools_error(tmp_path, name):
    sound = WRITERS[name](tmp_path / "sound", random_events(n=400)).read_bytes()
    random = np.random.default_rng(2)
    outcomes = set()
    for trial in range(80):
        data = np.frombuffer(sound, np.uint8).copy()
        reach = len(data) if trial % 2 else 400
        data[random.integers(reach, size=2)] = random.integers(256, size=2)
        path = tmp_path / f"damaged{trial}.bin"
        path.write_bytes(data[: random.integers(len(data))] if trial % 5 == 0 else data)
        with warnings.catch_warnings(action="ignore"):
            try:
                events = read(path)
                assert (np.diff(events.t) >= 0).all()
                outcomes.add("result")
            except evtools.EvtoolsError as error:
                assert str(error).startswith(str(path))
                outcomes.add("error")
    assert "error" in outcomes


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
