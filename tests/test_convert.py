"""Every writable format: the round trip, its declared losses, and other tools' readers."""

from pathlib import Path
from typing import get_args

import faery
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import evtools
from evtools import Events, Frame, Imu, Triggers
from evtools.core.choices import TargetName
from evtools.formats.targets import TARGETS
from tests.builders.common import SIZE, random_events
from tests.builders.dialects import write_m3ed, write_mvsec
from tests.builders.packed import write_multispectral
from tests.builders.tables import write_npz

each_target = pytest.mark.parametrize("name", TARGETS)
UNIX_US = 1_600_000_000_000_000
CAMERA_CLOCKS = ("evt2", "evt3", "dat")


def with_faery(path):
    events = faery.events_stream_from_file(path).to_array()
    return events["t"], events["x"], events["y"], events["on"]


def with_h5py(path):
    with h5py.File(path) as file:
        if "t_offset" in file:
            t, x, y, p = (file["events"][name][:] for name in "txyp")
            return t.astype(np.int64) + file["t_offset"][()], x, y, p
        t, x, y, p = (file["device0/events"][f"{name}s"][:] for name in "txyp")
        return np.rint(t * 1e6), x, y, p


def by_name(table):
    return [np.asarray(table[name]) for name in "txyp"]


INDEPENDENT_READERS = {
    **dict.fromkeys(["evt2", "evt3", "dat", "aedat4", "csv"], with_faery),
    **dict.fromkeys(["packed", "dsec"], with_h5py),
    "npz": lambda path: by_name(np.load(path)),
    "parquet": lambda path: by_name(pq.read_table(path)),
    "arrow": lambda path: by_name(pa.ipc.open_stream(str(path)).read_all()),
}


def convert(run, source, name, *options, status=0):
    output = Path(f"out{TARGETS[name].suffixes[0]}")
    return output, run(
        "convert", source, "-o", output, "--to", name, *options, status=status
    ).stderr


def test_the_choices_are_the_registry():
    assert list(get_args(TargetName)) == list(TARGETS)


@each_target
@pytest.mark.parametrize(
    ("n", "size", "span"), [(1, (1, 1), 1), (3_000, (1280, 720), 9), (300_000, SIZE, 5_000_000)]
)
def test_the_round_trip(run, name, n, size, span):
    events = random_events(n, n, size, start=n - 1, span=span)
    output, notes = convert(run, write_npz(Path("in"), events, size), name)
    with evtools.open(output) as recording:
        assert (recording.format, recording.size, notes) == (name.replace("csv", "text"), size, "")
        assert recording.read() == events
    assert Events(*INDEPENDENT_READERS[name](output)) == events


@each_target
def test_what_is_not_carried_is_counted(run, davis, events, name):
    output, notes = convert(run, davis, name)
    before, after = evtools.open(davis), evtools.open(output)
    assert after.read() == events
    for kind, words, content in [
        (Frame, "3 frames", lambda each: [(f.t, f.pixels.tolist()) for f in each.frames()]),
        (Imu, "2 IMU samples", evtools.Recording.imu),
        (Triggers, "3 triggers", evtools.Recording.triggers),
    ]:
        if kind in TARGETS[name].carries:
            assert content(after) == content(before) and words not in notes
        else:
            assert not len(content(after)) and words in notes


@each_target
def test_bands_and_devices(run, name):
    write_multispectral(Path("in.h5"))
    output, notes = convert(run, "in.h5", name)
    target, before, after = TARGETS[name], evtools.open("in.h5"), evtools.open(output)
    assert ("cannot carry bands" in notes) != target.bands
    assert ("holds one device" in notes) != target.devices
    assert after.n_devices == 1 + target.devices
    events = before.read()
    if target.bands:
        assert (after.bands, after.read(), after.boxes()) == (before.bands, events, before.boxes())
    else:
        assert after.read() == Events(events.t, events.x, events.y, events.p)


@each_target
def test_unix_times_are_kept_or_refused_with_a_way_on(run, name):
    events = random_events(start=UNIX_US)
    write_npz(Path("in"), events)
    if name in CAMERA_CLOCKS:
        output, message = convert(run, "in", name, status=1)
        assert "--zero-time" in message and not output.exists()
    else:
        assert evtools.open(convert(run, "in", name)[0]).read() == events
    output, _ = convert(run, "in", name, "--zero-time", "--force")
    assert evtools.open(output).read() == events.shifted(-events.t[0])


@pytest.mark.parametrize("name", CAMERA_CLOCKS)
def test_faerys_own_origin_is_added_back(run, name):
    events = random_events(start=UNIX_US)
    source, _ = convert(run, write_npz(Path("in"), events), "csv")
    output = f"faery{TARGETS[name].suffixes[0]}"
    faery.events_stream_from_file(source).to_file(output, version=name.replace("dat", "dat2"))
    assert evtools.open(output).read() == events


def test_csv_spells_every_length_of_time(run):
    t = np.unique(
        [sign * (10**n + step) for n in range(16) for step in (-1, 0, 7) for sign in (1, -1)]
    )
    events = Events(t, np.arange(len(t)) * 150, np.arange(len(t)), t % 2)
    output, _ = convert(run, write_npz(Path("in"), events, (16_000, 100)), "csv")
    rows = [
        f"{t},{x},{y},{int(p > 0)}" for t, x, y, p in zip(*events.columns().values(), strict=True)
    ]
    assert output.read_text().splitlines() == ["t,x@16000,y@100,on", *rows]


def test_dsecs_index_and_its_limit(run):
    events = random_events(n=300_000, start=UNIX_US)
    with h5py.File(convert(run, write_npz(Path("in"), events), "dsec")[0]) as file:
        t, index = file["events/t"][:], file["ms_to_idx"][:]
    assert t.dtype == np.uint32 and index[-1] == len(t)
    assert index.tolist() == np.searchsorted(t, 1000 * np.arange(t[-1] // 1000 + 2)).tolist()
    events.t[-1] += 2**32
    assert "would wrap" in convert(run, write_npz(Path("in"), events), "dsec", "-f", status=1)[1]


def test_zero_time_and_a_range_take_in_every_device(run, events):
    write_m3ed(Path("in"), events.shifted(500_000), events)
    run("convert", "in", "-o", "a.aedat4", "--zero-time")
    assert evtools.open("a.aedat4", device=1).read() == events.shifted(-events.t[0])
    assert "device 1 holds nothing" in run("convert", "in", "-o", "a.h5", "--start", "0s").stderr


def test_one_device_of_several(run, events):
    write_mvsec(Path("in"), random_events(5), events)
    assert evtools.open(convert(run, "in", "csv", "--device", 1)[0]).read() == events


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o a.xyz", "end the output in"),
        ("-o a.csv --to evt3", "does not go with .csv"),
        ("-o a.csv.gz --to csv", "end the output in"),
        ("-o out/", "is a folder"),
        ("-o - --to parquet", "cannot go to a pipe"),
    ],
)
def test_an_output_that_names_no_format(run, raw, options, message):
    assert message in run("convert", raw, *options.split(), status=2).stderr


def test_the_extension_names_the_format(run, raw):
    for output, name in ("a.H5", "packed"), ("a.raw", "evt3"), ("a.parquet", "parquet"):
        run("convert", raw, "-o", output)
        assert evtools.open(output).format == name


def test_a_failure_leaves_no_new_folders(run, raw):
    run("convert", raw, "-o", "a/b/c.csv", "--size", "9x9", status=1)
    assert not Path("a").exists()
