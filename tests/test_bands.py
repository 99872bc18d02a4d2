import json
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import evtools
from evtools import Events, InputError, Note, SettingsError
from evtools.core.bands import name_bands
from evtools.core.ordering import merge_bands
from evtools.core.reader import Band
from evtools.formats.hdf5.chunks import ChunkReader
from tests import reference
from tests.builders.aedat4 import events_packet, write_aedat4_packets
from tests.builders.common import SIZE, random_events
from tests.builders.packed import write_ms_evs, write_multispectral
from tests.builders.prophesee import write_dat
from tests.builders.warps import write_camera


def write_bands(path, *devices):
    """Each device is a list of names, or one for a plain stream. Returns the events by number."""
    bands = []
    for number, device in enumerate(devices):
        is_plain = not isinstance(device, list)
        for channel, name in enumerate([device] if is_plain else device):
            group = f"device{number}/events" + f"_ch{channel}" * (not is_plain)
            bands.append(random_events(len(bands), 300, span=100_000))
            write_ms_evs(path, bands[-1], group=group)
            name, _, wavelength = (name or "").partition(":")
            with h5py.File(path, "a") as file:
                file[group].attrs.update({"name": name} if name else {})
                file[group].attrs.update({"wavelength_nm": int(wavelength)} if wavelength else {})
    return bands


def test_band_names_as_people_write_them():
    expected = [("Grey", 550), ("ir", None), ("nir", 940.5), ("thermal", 10_000)]
    assert name_bands("Grey:550, ir,nir:940.5 nm,thermal:10µm") == expected
    assert name_bands(expected) == name_bands(["Grey:550", "ir", *expected[2:]]) == expected


@pytest.mark.parametrize(
    "text", ["", "a,,b", "8", "all", "device1", "a/b", "gray,GREY", "ir:0.85", "ir:", "ir:nan"]
)
def test_band_names_that_cannot_be(text):
    with pytest.raises(SettingsError):
        name_bands(text)


@pytest.mark.parametrize(
    ("bands", "numbers"),
    [
        ("blue,green,red,ir", [2, 1, 0, 3]),
        ("IR, Grey", [3, 4]),
        ("3,1", [3, 1]),
        ("ir", [3]),
        ("5", [5]),
        ("all", [0, 1, 2, 3, 4, 5]),
        ("device2,device0/green", [4, 5, 1]),
        ("device2/1,device1/0", [5, 3]),
    ],
)
def test_bands_stack_across_devices(run, bands, numbers):
    stored = write_bands("a.h5", ["red", "green", "blue"], "ir", ["gray", None])
    Path("times.txt").write_text("60000\n")
    parts = [stored[n][(stored[n].t >= 10_000) & (stored[n].t <= 60_000)] for n in numbers]
    for command, output in ("voxelize", "v.npy"), ("render", "r.npy"):
        assert not run(command, "a.h5", "--bands", bands, "--at", "times.txt", "-o", output).stderr
    grids = np.concatenate([reference.equation_8(part, SIZE, 10) for part in parts])
    np.testing.assert_allclose(np.load("v.npy")[0], grids, atol=1e-5)
    marks = [reference.marked(part, SIZE) for part in parts]
    assert np.array_equal(np.load("r.npy").squeeze(), np.squeeze(marks))
    with evtools.open("a.h5", bands=bands.split(",")) as recording:
        (window,) = evtools.cut_windows(recording, evtools.Windows(at=[60_000]))
        grid = evtools.VoxelGrid().draw(window, recording.size, recording.bands)
    assert np.array_equal(grid, np.load("v.npy")[0])


def test_numbers_run_on_as_in_ms_evs(run):
    gray, infrared = random_events(1), random_events(2)
    write_ms_evs("a.h5", gray, group="device0/events_ch8")
    write_ms_evs("a.h5", infrared, group="device1/events_ch0")
    evtools.pack("a.h5", "b.h5")
    for path in "a.h5", "b.h5":
        both = evtools.open(path, bands=[8, 9]).read()
        assert np.array_equal(np.lexsort((both.band, both.t)), np.arange(4_000))
        for number, events in (8, gray), (9, infrared):
            assert Events(*list(both[both.band == number].columns().values())[:4]) == events
        assert evtools.open(path).read() == gray
        assert evtools.open(path, device=1, bands=[0]).read() == infrared
    assert "Band 9    device 1" in run("info", "a.h5").stdout
    with pytest.raises(InputError, match=r"from: 8, 9 \(device1/0\)"):
        evtools.open("a.h5", bands=[0])
    with pytest.raises(InputError, match=r"from: 8$"):
        evtools.open("a.h5", device=0, bands=[9])


def test_a_name_that_two_devices_share(tmp_path):
    stored = write_bands(path := tmp_path / "a.h5", "gray", "Grey")
    with pytest.raises(InputError, match=r"0 \(device0/gray\) or 1 \(device1/Grey\)"):
        evtools.open(path, bands="gray")
    assert evtools.open(path, bands="device1/gray").read() == stored[1]
    assert evtools.open(path, bands="gray", device=1).read() == stored[1]
    with pytest.raises(InputError, match="each band once"):
        evtools.open(path, bands="all,0")
    # Among the tracks of device 0, a name has always meant that device's.
    stored = write_bands(path := tmp_path / "b.h5", ["red", "ir"], ["ir", "uv"])
    with pytest.warns(Note, match="device 0's ir, and not device1/ir"):
        assert evtools.open(path, bands="ir").read() == stored[1]
    with pytest.raises(InputError, match="2 bands named ir"):
        evtools.open(path, bands="ir,uv")


def test_devices_that_cannot_be_stacked(run, raw):
    write_multispectral(Path("sizes.h5"))
    said = run("voxelize", "sizes.h5", "--bands", "all", "-o", "v.h5", status=1).stderr
    assert "64x48 and 32x24" in said and "evtools align" in said
    write_dat(Path("late.dat"), random_events(start=10**6))
    for sources in [raw, "late.dat"], ["late.dat", raw]:
        run("pack", *sources, "-o", "late.h5", "-f")
        said = run("render", "late.h5", "--bands", "0,1", "-o", "v.h5", status=1).stderr
        assert "not on one clock" in said and "evtools align" in said
    run("pack", raw, raw, "-o", "twice.h5")
    assert "no rig aligned" in run("render", "twice.h5", "--bands", "0,1", "-o", "v.h5").stderr
    run("render", "twice.h5", "--bands", "0,1", "--segment", "join", "-o", "w.h5", status=2)


def test_two_cameras_of_one_aedat4_stream(run):
    left, right = random_events(1), random_events(2)
    streams = {0: ("EVTS", "left"), 1: ("EVTS", "right")}
    path = write_aedat4_packets(
        Path("a.aedat4"), streams, enumerate(map(events_packet, [left, right]))
    )
    options = "--bands", "1,0", "--duration", "1s", "-o", "r.npy"
    assert "no rig aligned" in run("render", "-", *options, input=path.read_bytes()).stderr
    assert np.array_equal(np.load("r.npy")[0], [reference.marked(e, SIZE) for e in (right, left)])


def test_devices_of_no_stated_size_share_their_extent(tmp_path):
    for device, size in enumerate([(9, 4), (5, 7)]):
        write_camera(tmp_path / "a.h5", random_events(size=size), None, device=device)
    with pytest.warns(Note, match="extent"):
        assert evtools.open(tmp_path / "a.h5", bands="all").size == (9, 7)


def test_a_range_across_devices_seeks(tmp_path, monkeypatch):
    events = random_events(n=200_000, span=10**7)
    write_camera(tmp_path / "a.h5", events)
    evtools.pack([tmp_path / "a.h5"] * 2, tmp_path / "b.h5", align=evtools.Rig(np.eye(3)))
    n_rows, fetch = [], ChunkReader.fetch
    monkeypatch.setattr(
        ChunkReader, "fetch", lambda self, a, b: n_rows.append(b - a) or fetch(self, a, b)
    )
    found = evtools.open(tmp_path / "b.h5", bands="all").read(5_000_000, 5_050_000)
    assert np.array_equal(found.t[::2], events.t[(events.t >= 5_000_000) & (events.t < 5_050_000)])
    assert 0 < sum(n_rows) < 2 * 4 * 40_000


@pytest.mark.parametrize("seed", range(5))
def test_merging_is_a_stable_sort_whatever_the_chunks(seed):
    random = np.random.default_rng(seed)
    bands = {k: random_events(seed + k, random.integers(60), span=20) for k in (7, 0, 3)}

    def chunks(events):
        cuts = sorted([0, *random.integers(len(events) + 1, size=9), len(events)])
        return (events[a:b] for a, b in pairwise(cuts))

    found = Events.concatenate(list(merge_bands({k: chunks(e) for k, e in bands.items()})))
    rows = [(t, x, k) for k, e in bands.items() for t, x in zip(e.t, e.x, strict=True)]
    assert list(zip(found.t, found.x, found.band, strict=True)) == sorted(rows, key=lambda r: r[0])


@pytest.mark.parametrize(
    ("devices", "red_green_blue"),
    [
        (["gray:550", "ir:850"], [1, 0, 0]),
        (["gray", "ir:850"], [1, 0, 0]),
        ([None, "nir"], [1, 0, 0]),
        (["thermal", "Left-IR", "mono"], [0, 1, 2]),
        ([["red", "green", "blue"], "gray"], [0, 1, 2]),
        ([["red", "green", "blue"], "ir"], [3, 0, 2]),
        ([["R:620", "G:530", "B:450"], "infrared"], [3, 0, 2]),
        ([["940nm", "430nm", "third:700"]], [0, 2, 1]),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_false_colour_whatever_the_order(run, devices, red_green_blue, step):
    stored = write_bands("a.h5", *devices)
    bands = ",".join(map(str, range(len(stored))[::step]))
    run("render", "a.h5", "--bands", bands, "--duration", "1s", "-o", "out/")
    expected = np.dstack([reference.marked(stored[n], SIZE) for n in red_green_blue])
    assert np.array_equal(Image.open("out/frame_00000000.png"), expected)


def test_naming_streams_tracks_and_channels(run, raw):
    write_bands("two.h5", ["a:400", "b"])
    np.save("stack.npy", np.zeros((3, 48, 64, 3), np.uint8))
    command = "pack", raw, "two.h5", "--frames", "stack.npy", "--fps", 20, "-f", "-o", "a.h5"

    def named(names):
        run(*command, "--band-names", names)
        bands = json.loads(run("info", "a.h5", "--json").stdout)["file_bands"]
        return [(band["name"], band["wavelength_nm"]) for band in bands]

    assert named("x:850,A,z:500") == [*name_bands("x:850,A:400,z:500"), *[(None, None)] * 3]
    assert named("ir,r,g:530,blue") == name_bands("ir,a:400,b,r,g:530,blue")
    assert named("u,v,w,x,y,z:10um") == name_bands("u,v,w,x,y,z:10um")
    with h5py.File("a.h5") as file:
        assert file["device0/events"].attrs["name"] == "u"
        assert list(file["device2/images"].attrs["band_names"]) == ["x", "y", "z"]
    assert "Band 5    z, 10000 nm, device 2, frames only" in run("info", "a.h5").stdout
    assert "Band 2    z, 10000 nm, frames only" in run("info", "a.h5", "--device", 2).stdout
    piped = run("convert", "a.h5", "--device", 2, "-o", "-").stdout_bytes
    assert "Band 2    z, 10000 nm" in run("info", "-", input=piped).stdout
    assert "has no events" in run("render", "a.h5", "--bands", "z", "-o", "r.h5", status=1).stderr
    assert "3 for the frames' channels" in run(*command, "--band-names", "a,b", status=2).stderr


def test_writers_take_bands_across_devices(run):
    stored = write_bands("a.h5", ["red", "green"], "ir:850")
    run("convert", "a.h5", "--bands", "ir", "-o", "ir.npz")
    assert evtools.open("ir.npz").read() == stored[2]
    run("convert", "a.h5", "--bands", "ir,green", "-o", "b.h5")
    assert evtools.open("b.h5").read() == stored[1]
    assert evtools.open("b.h5", bands="ir").read() == stored[2]
    piped = run("filter", "a.h5", "--bands", "ir,red", "--polarity", "on", "-o", "-").stdout_bytes
    run("pack", "-", "-o", "c.h5", input=piped)
    assert evtools.open("c.h5").bands == (Band(0, "red"), Band(2, "ir", 850))
    assert evtools.open("c.h5", bands="ir").read() == stored[2][stored[2].p > 0]
    piped = run("convert", "a.h5", "--device", 1, "-o", "-").stdout_bytes
    assert "ir, 850 nm, 300 events" in run("info", "-", input=piped).stdout


def test_frames_labels_and_settings_of_a_stack(run, events):
    frames = np.zeros((2, 48, 64, 1), np.uint8)
    write_camera("a.h5", events, frames=frames, times=[70_000, 90_000])
    write_camera("a.h5", events, frames=frames, times=[75_000, 95_000], device=1)
    with h5py.File("a.h5", "a") as file:
        file["device0/gt/bbox_landmarks/descriptor"] = [[1.0, 2, 3, 4]]
        file["device0/gt/bbox_landmarks/ts"] = [0.09]
        file["device1/events"].attrs["name"] = "ir"
    for bands, at, expected in [
        ("ir", "frames", [75_000, 95_000]),
        ("ir", "labels", [90_000]),
        ("ir,0", "frames", [70_000, 90_000]),
    ]:
        run("voxelize", "a.h5", "--bands", bands, "--at", at, "-o", "v.h5", "-f")
        with h5py.File("v.h5") as file:
            assert file["t_anchor"][:].tolist() == expected
            assert file.attrs["band_names"][0] == "ir"
    summary = evtools.info("a.h5", bands="ir,0")
    assert (summary["first_frame_t_us"], summary["n_boxes"]) == (70_000, 1)
    assert summary["n_events"] == 2 * len(events)
