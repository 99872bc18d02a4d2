"""Recordings from real cameras. They are other people's, so these tests skip without them."""

import json
import os
import warnings
from pathlib import Path

import aedat
import h5py
import numpy as np
import pytest

import evtools
from tests import reference

FOLDER = Path(os.environ.get("EVTOOLS_RECORDINGS", Path(__file__).parents[2] / "shared/recordings"))
if not (FOLDER / "manifest.json").exists():
    pytest.skip("the sample recordings are absent", allow_module_level=True)

MANIFEST = {entry["path"]: entry for entry in json.loads((FOLDER / "manifest.json").read_text())}
DIGITS = [name for name in MANIFEST if name.startswith("nmnist/Train")]
ENTRIES = {n: entry for n, entry in MANIFEST.items() if n not in DIGITS and n != "es/generic.es"}
KEYS = "n_events t_first_us t_last_us sum_x sum_y n_on sum_t_rel_us x_max y_max".split()
KEYS += "n_frames n_imu n_triggers first_frame_t_us".split()


def check(summary, entry):
    entry = entry | {"sum_y": entry.get("sum_y_top_left", entry["sum_y"])}
    keys = [key for key in KEYS if entry.get(key) is not None]
    assert {key: summary[key] for key in keys} == {key: entry[key] for key in keys}


@pytest.mark.parametrize("packed", [False, True], ids=["original", "packed"])
@pytest.mark.parametrize("name", ENTRIES)
def test_the_manifests_values(tmp_path, name, packed):
    entry, path = ENTRIES[name], FOLDER / name
    # v2e's AEDAT 2 flips about a size that it does not store.
    selection = {"size": tuple(entry["sensor_size"])} if name == "aedat2/v2e_tennis.aedat" else {}
    with warnings.catch_warnings(action="ignore"):
        if packed and (entry["n_events"] or entry.get("n_frames")):
            evtools.pack(path, path := tmp_path / "packed.h5", **selection)
        summary = evtools.info(path, check=True, **selection)
        check(summary, entry)
        if entry["width"]:
            assert (summary["width"], summary["height"]) == (entry["width"], entry["height"])
        assert not summary["damaged"]
        if "sum_frame_pixels" in entry:
            frames = evtools.open(path).frames()
            assert sum(int(frame.pixels.sum()) for frame in frames) == entry["sum_frame_pixels"]


def test_libcaers_rollover_is_reported():
    findings = evtools.info(FOLDER / "ros2/libcaer_rollover", check=True)["findings"]
    assert [each["count"] for each in findings if each["kind"] == "rollover"] == [1]


def test_every_digit():
    for name in DIGITS:
        check(evtools.info(FOLDER / name, size=(34, 34)), MANIFEST[name])


def test_a_bags_folder_stands_for_its_file():
    for name in filter(lambda name: name.startswith("ros2/"), ENTRIES):
        check(evtools.info((FOLDER / name).parent), ENTRIES[name])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("es/generic.es", "generic"),
        ("aedat2/davis346red_header_only.aedat", "holds no events"),
        ("aedat4/gray16_frame_only.aedat4", "no events"),
        ("nmnist/mnist_images.npz", "holds no events"),
        ("text/slider_depth/images.txt", "no rows"),
        ("text/slider_depth/calib.txt", "9 columns"),
    ],
)
def test_a_file_with_no_events_gets_a_clear_answer(run, name, message):
    assert message in run("convert", FOLDER / name, "-o", "a.csv", status=1).stderr


def with_aedat(path, kind):
    return [packet[kind] for packet in aedat.Decoder(path) if kind in packet]


@pytest.mark.parametrize("name", [name for name in ENTRIES if name.startswith("aedat4/davis346")])
def test_imu_and_triggers_equal_the_aedat_library(name):
    recording = evtools.open(FOLDER / name)
    theirs = np.concatenate(with_aedat(FOLDER / name, "triggers"))
    assert np.array_equal(recording.triggers().t, theirs["t"])
    assert np.array_equal(recording.triggers().kind, theirs["source"])
    theirs, imu = np.concatenate(with_aedat(FOLDER / name, "imus")), recording.imu()
    assert np.array_equal(imu.t, theirs["t"])
    assert np.array_equal(imu.temperature, theirs["temperature"])
    for sensor in "accelerometer", "gyroscope", "magnetometer":
        assert np.array_equal(getattr(imu, sensor).T, [theirs[f"{sensor}_{a}"] for a in "xyz"])


def test_the_street_at_its_frames_is_equation_8(run):
    path = FOLDER / "aedat4/davis346_street.aedat4"
    run("voxelize", path, "--at", "frames", "-o", "v.h5")
    theirs = np.concatenate(with_aedat(path, "events"))
    events = evtools.Events(theirs["t"], theirs["x"], theirs["y"], theirs["on"])
    times = [frame["exposure_begin_t"] for frame in with_aedat(path, "frame")]
    with h5py.File("v.h5") as file:
        cuts = reference.windows(events.t, 50_000, at=times)
        for grid, rows in zip(file["voxels"], cuts, strict=True):
            assert np.abs(grid - reference.equation_8(events[rows], (346, 260), 10)).max() < 1e-5
