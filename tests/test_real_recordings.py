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

ENTRIES = {
    entry["path"]: entry
    for entry in json.loads((FOLDER / "manifest.json").read_text())
    if entry["format"] in ("evt2", "evt21", "evt3", "dat", "aedat4")
}
KEYS = "n_events t_first_us t_last_us sum_x sum_y n_on sum_t_rel_us x_max y_max".split()
KEYS += "n_frames n_imu n_triggers first_frame_t_us".split()


@pytest.mark.parametrize("packed", [False, True], ids=["original", "packed"])
@pytest.mark.parametrize("name", ENTRIES)
def test_the_manifests_values(tmp_path, name, packed):
    entry, path = ENTRIES[name], FOLDER / name
    size = entry.get("sensor_size") or (entry["width"] and [entry["width"], entry["height"]])
    with warnings.catch_warnings(action="error" if size else "ignore"):
        if packed:
            evtools.pack(path, path := tmp_path / "packed.h5")
        summary = evtools.info(path)
    assert summary["format"] == ("packed" if packed else entry["format"])
    assert [summary["width"], summary["height"]] == (
        size or [entry["x_max"] + 1, entry["y_max"] + 1]
    )
    keys = [key for key in KEYS if entry.get(key) is not None]
    assert {key: summary[key] for key in keys} == {key: entry[key] for key in keys}
    with evtools.open(path) as recording:
        pixels = sum(int(frame.pixels.sum()) for frame in recording.frames())
        assert pixels == entry.get("sum_frame_pixels", 0)
        assert (np.diff(recording.read().t) >= 0).all()


def with_aedat(path, kind):
    return [packet[kind] for packet in aedat.Decoder(path) if kind in packet]


@pytest.mark.parametrize("name", [name for name in ENTRIES if "davis346" in name])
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
