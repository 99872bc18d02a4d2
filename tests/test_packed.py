from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

import evtools
from evtools import Events, InputError, LimitError, Note
from evtools.formats.hdf5.chunks import ChunkReader
from tests.builders import WRITERS
from tests.builders.common import SIZE, random_events
from tests.builders.packed import write_ms_evs, write_multispectral
from tests.builders.prophesee import write_dat

UNIX_US = 1_700_000_000_000_000


def content(path, device=0):
    with evtools.open(path, device=device) as r:
        frames = [(f.t, f.exposure_us, f.pixels.dtype, f.pixels.tolist()) for f in r.frames()]
        return r.size, r.bands, r.metadata, r.read(), frames, r.imu(), r.triggers(), r.boxes()


def with_plain_h5py(path):
    with h5py.File(path) as file:
        ts, x, y, p = (file[f"device0/events/{name}"][:] for name in ("ts", "xs", "ys", "ps"))
    return Events(np.rint(ts * 1e6), x, y, p)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.filterwarnings("ignore:.*states no sensor size")
def test_packing_loses_nothing(tmp_path, events, name):
    source = WRITERS[name](tmp_path / "in", events)
    evtools.pack(source, tmp_path / "a.h5")
    assert content(tmp_path / "a.h5") == content(source)
    assert with_plain_h5py(tmp_path / "a.h5") == events


def test_the_layout(tmp_path, davis, events):
    evtools.pack(davis, tmp_path / "a.h5")
    assert content(tmp_path / "a.h5") == content(davis)
    with h5py.File(tmp_path / "a.h5") as file:
        group = file["device0/events"]
        types = {name: leaf.dtype.name for name, leaf in group.items()}
        assert types == {"ts": "float64", "xs": "uint16", "ys": "uint16", "ps": "int8"}
        assert np.array_equal(group["ts"], events.t / 1e6)
        assert {leaf.compression for leaf in group.values()} == {"gzip"}
        assert group.attrs["resolution"].tolist() == [48, 64]
        assert file["device0/images/frames"].shape == (3, 48, 64, 1)
        assert file["device0/images/ts"][:].tolist() == [0.1, 0.2, 0.3]
        assert file.attrs["evtools_packed_version"] == 1


@pytest.mark.parametrize("start", [-300_000, 0, UNIX_US, 2**32 * 10**6 - 10**7])
@pytest.mark.parametrize("span", [1_000, 5_000_000], ids=["dense", "sparse"])
def test_many_chunks_keep_every_microsecond(tmp_path, start, span):
    events = random_events(n=300_000, start=start, span=span)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["device0/events/ts"] = events.t / 1e6
        for name in "xyp":
            file[f"device0/events/{name}s"] = getattr(events, name)
    for threads in 1, 3:
        evtools.pack(tmp_path / "in.h5", tmp_path / f"{threads}.h5", size=SIZE, threads=threads)
        packed = tmp_path / f"{threads}.h5"
        assert with_plain_h5py(packed) == events == evtools.open(packed, threads=threads).read()


@pytest.mark.parametrize("indexed", [True, False])
def test_a_window_reads_without_a_scan(tmp_path, monkeypatch, indexed):
    # Coarse times, so that ties straddle the chunks' edges.
    events = random_events(n=400_000, start=0, span=300)
    events.t[:] *= 1_000_000
    path = write_ms_evs(tmp_path / "theirs.h5", events)
    if indexed:
        evtools.pack(path, path := tmp_path / "ours.h5")
    rows_read, fetch = [], ChunkReader.fetch
    monkeypatch.setattr(
        ChunkReader, "fetch", lambda self, a, b: rows_read.append(b - a) or fetch(self, a, b)
    )
    recording = evtools.open(path)
    recording.read(0, 1)
    for start in [-5, *events.t[:: 2**14], events.t[-1], events.t[-1] + 1]:
        for begin, end in (start, start + 1), (start - 1_000_000, start):
            rows_read.clear()
            assert recording.read(begin, end) == events[(begin <= events.t) & (events.t < end)]
            assert sum(rows_read) <= 4 * 2 * 2**14


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip", "chunks": (70,)},
        {"compression": "gzip", "shuffle": True, "chunks": (333,)},
        {"compression": "gzip", "fletcher32": True},
        {"compression": "lzf"},
        dict(hdf5plugin.Blosc("zstd")),
    ],
)
def test_the_authors_files_in_any_compression(tmp_path, events, options):
    recording = evtools.open(write_ms_evs(tmp_path / "a.h5", events, **options))
    assert recording.read() == events
    assert recording.read(events.t[1501]) == events[1501:]


def test_bands_frames_labels_and_devices(tmp_path):
    theirs, ours = tmp_path / "theirs.h5", tmp_path / "ours.h5"
    bands = write_multispectral(theirs)
    evtools.pack(theirs, ours)
    assert [content(ours, n) for n in (0, 1)] == [content(theirs, n) for n in (0, 1)]
    assert evtools.open(ours, bands=["ir"]).read() == bands[2]
    merged = evtools.open(ours).read()
    assert (np.diff(merged.t) >= 0).all()
    for channel, events in bands.items():
        assert np.array_equal(merged[merged.band == channel].x, events.x)
    with pytest.raises(InputError, match=r"0 \(red\), 2 \(IR\), 10 \(blue\)"):
        evtools.open(ours, bands=[1])
    with h5py.File(ours) as file:
        assert set(file["device0/gt/bbox_landmarks/ts"]) <= set(file["device0/images/ts"])


def test_merged_bands_do_not_depend_on_the_chunks(tmp_path, block_bytes):
    for channel in range(3):
        events = random_events(channel, n=300, span=40)
        write_ms_evs(tmp_path / "a.h5", events, group=f"device0/events_ch{channel}")
    whole = evtools.open(tmp_path / "a.h5").read()
    assert np.array_equal(np.lexsort((whole.band, whole.t)), np.arange(900))
    block_bytes(56)
    assert evtools.open(tmp_path / "a.h5").read() == whole


def test_several_sources_share_one_time_range(tmp_path, davis, events):
    other = random_events(5, start=90_000)
    sources = [davis, write_dat(tmp_path / "b.dat", other)]
    evtools.pack(sources, tmp_path / "a.h5", start="100ms", end="@250ms")
    for device, source in enumerate([events, other]):
        inside = (source.t >= events.t[0] + 100_000) & (source.t < 250_000)
        assert evtools.open(tmp_path / "a.h5", device=device).read() == source[inside]
    first = evtools.open(tmp_path / "a.h5")
    assert (first.frame_times().tolist(), first.triggers().t.tolist()) == ([200_000], [170_000])


def test_clocks_that_do_not_overlap_are_noted(tmp_path, raw):
    later = write_dat(tmp_path / "b.dat", random_events(start=10**8))
    with pytest.warns(Note, match="do not overlap"):
        evtools.pack([raw, later], tmp_path / "a.h5")
    with pytest.raises(InputError, match=r"b\.dat: has no events or frames between"):
        evtools.pack([raw, later], tmp_path / "b.h5", end="100ms")


def test_packing_a_packed_file_again_is_silent_and_whole(tmp_path, davis):
    evtools.pack(davis, tmp_path / "a.h5")
    evtools.pack(tmp_path / "a.h5", tmp_path / "b.h5")
    assert content(tmp_path / "b.h5") == content(davis)


def test_an_index_left_behind_by_an_edit_is_ignored(tmp_path, raw, events):
    evtools.pack(raw, tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["device0/events/ts"][:] -= 5
    assert np.array_equal(evtools.open(tmp_path / "a.h5").read(end_us=0).t, events.t - 5_000_000)


def test_groups_with_no_leaves_count_as_absent(tmp_path, events):
    with h5py.File(
        write_ms_evs(tmp_path / "a.h5", events, group="device0/events_ch8"), "a"
    ) as file:
        for name in "events", "events_ch9", "images", "gt/bbox_landmarks":
            file["device0"].create_group(name)
    evtools.pack(tmp_path / "a.h5", tmp_path / "b.h5")
    assert evtools.open(tmp_path / "b.h5", bands=[8]).read() == events


def test_frames_whose_chunks_span_many(tmp_path, monkeypatch):
    monkeypatch.setattr("evtools.formats.hdf5.frames._BLOCK_BYTES", 40)
    pixels = np.arange(240, dtype=np.uint8).reshape(20, 3, 4)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("device0/images/frames", data=pixels, chunks=(7, 2, 2))
        file["device0/images/ts"] = np.arange(20.0)
    recording = evtools.open(tmp_path / "a.h5", start="2s")
    assert recording.size == (4, 3)
    assert np.array_equal([frame.pixels[..., 0] for frame in recording.frames()], pixels[2:])


def test_coarse_float32_times_and_odd_device_numbers_are_noted(tmp_path, events):
    with h5py.File(write_ms_evs(tmp_path / "a.h5", events, group="device3/events"), "a") as file:
        del file["device3/events/ts"]
        file["device3/events/ts"] = np.float32(100 + events.t / 1e6)
    with pytest.warns(Note, match="counts device3 from 0"):
        recording = evtools.open(tmp_path / "a.h5")
    with pytest.warns(Note, match="float32, in steps of 8 us"):
        assert np.abs(recording.read().t - events.t - 10**8).max() <= 4


def test_what_is_not_carried_over_is_named(tmp_path, events):
    with h5py.File(write_ms_evs(tmp_path / "a.h5", events), "a") as file:
        file["device0/flow"] = [1]
        file["device0"].attrs["subject"] = 7
    with pytest.warns(Note, match="not copied.*: device0/flow, attribute subject of /device0$"):
        evtools.pack(tmp_path / "a.h5", tmp_path / "b.h5")


@pytest.mark.parametrize(
    ("leaf", "values", "error", "message"),
    [
        ("xs", None, InputError, "has no xs"),
        ("xs", [1], InputError, "differ in length"),
        ("xs", [1, -1], InputError, "x holds -1"),
        ("ys", [1, 2.5], InputError, "whole numbers"),
        ("ps", [1, 2], InputError, "p must hold"),
        ("ts", [1, 2], InputError, "float seconds"),
        ("ts", [1, np.nan], InputError, "not a number"),
        ("ts", [1.7e15, 1.8e15], LimitError, "Check the unit"),
    ],
)
def test_unsound_leaves(tmp_path, leaf, values, error, message):
    with h5py.File(write_ms_evs(tmp_path / "a.h5", random_events(n=2)), "a") as file:
        del file["device0/events"][leaf]
        if values:
            file["device0/events"][leaf] = values
    with pytest.raises(error, match=message):
        evtools.open(tmp_path / "a.h5").read()


def test_a_later_version_is_refused(tmp_path, events):
    with h5py.File(write_ms_evs(tmp_path / "a.h5", events), "a") as file:
        file.attrs["evtools_packed_version"] = 2
    with pytest.raises(InputError, match="Upgrade evtools"):
        evtools.open(tmp_path / "a.h5")


def test_a_closed_file_is_an_error_and_not_an_empty_result(tmp_path, events):
    with evtools.open(write_ms_evs(tmp_path / "a.h5", events)) as recording:
        pass
    for ask in recording.read, recording.frame_times:
        with pytest.raises(InputError, match="is closed"):
            ask()


def test_version_1_keeps_opening(tmp_path, davis):
    """The stored file is never written again: it stands for users' files of that version."""
    stored = Path(__file__).parent / "data/packed_v1.h5"
    write_multispectral(bands := tmp_path / "bands.h5")
    expected = [content(davis), content(bands), content(bands, 1)]
    assert [content(stored, device) for device in range(3)] == expected
