import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import evtools
from evtools import EvtoolsError, InputError, Rig
from evtools.core.rig import Camera
from evtools.formats.rig import rig_fields, rig_json
from tests.builders.warps import MIRROR, ref_time, write_rig

STORED = Path(__file__).parent / "data/rig_v1.json"
IDENTITY = np.eye(3).tolist()


def test_version_1_keeps_opening():
    """The stored file is never written again: it stands for users' files of that version."""
    rig = evtools.read_rig(STORED)
    assert rig.homography.tolist() == MIRROR and rig.mirrored
    assert (rig.time_offset_us, rig.clock_drift_ppm) == (-3_599_000_000, 250.5)
    assert (rig.residual_px, rig.confidence, rig.method) == (0.125, 0.97, "events against events")
    assert rig.ref == Camera("gray.aedat4", (64, 48), 1_000)
    assert rig.other == Camera("ir.aedat4", (56, 40), 3_599_002_000)
    assert rig_json(rig) == STORED.read_text()


def test_every_bit_survives_writing(tmp_path):
    homography = np.eye(3) + np.random.default_rng(0).normal(0, 1e-3, (3, 3))
    camera = Camera("é.raw", (np.int64(3), 4), np.int64(1_700_000_000_000_001))
    rig = Rig(homography, np.int64(-5), np.float64(1 / 3), np.float32(0.5), ref=camera)
    (tmp_path / "a.json").write_text(rig_json(rig))
    again = evtools.read_rig(tmp_path / "a.json")
    assert np.array_equal(again.homography, homography)
    assert vars(replace(again, homography=None)) == vars(replace(rig, homography=None))


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"time_offset_us": 7.0},
        {"homography": MIRROR, "comment": "by hand"},
        {"homography": MIRROR, "time_offset_us": 7, "clock_drift_ppm": 2, "operator": "A"},
        {"homography": MIRROR, "mirrored": True, "residual_px": None, "confidence": 1},
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_hand_written_file_may_leave_keys_out(tmp_path, keys, encoding):
    (tmp_path / "a.json").write_text(json.dumps(keys), encoding)
    found = rig_fields(evtools.read_rig(tmp_path / "a.json"))
    for key, default in ("homography", IDENTITY), ("time_offset_us", 0), ("clock_drift_ppm", 0):
        assert found[key] == keys.get(key, default)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"homography": MIRROR[:2]}, "three rows of three"),
        ({"homography": list(range(9))}, "three rows of three"),
        ({"homography": [[1, 0, "2"], *IDENTITY[1:]]}, "three rows of three"),
        ({"homography": [[1, 0, float("nan")], *IDENTITY[1:]]}, "finite"),
        ({"homography": [[1, 0, 10**400], *IDENTITY[1:]]}, "finite"),
        ({"homography": [[1, 2, 3], [2, 4, 6], [0, 0, 1]]}, "singular"),
        ({"homography": [[0] * 3] * 3}, "singular"),
        ({"homograpy": MIRROR}, "Is it `homography`"),
        ({"time_offset_ms": 3}, "Is it `time_offset_us`"),
        ({"H": MIRROR, "time_offset_us": 3}, "unknown key 'H'"),
        ({"time_offset_us": "3ms"}, "finite number"),
        ({"time_offset_us": True}, "finite number"),
        ({"time_offset_us": 1.7e18}, "Give microseconds"),
        ({"clock_drift_ppm": float("inf")}, "finite number"),
        ({"clock_drift_ppm": -1e6}, "limit is 100,000"),
        ({"mirrored": True}, "does not mirror"),
        ({"version": 2, "lens": []}, "Upgrade evtools"),
        ({"ref": {"name": "a", "size": [0, 4], "first_us": 0}}, "`ref` must hold"),
        ({"other": "b.raw"}, "`other` must hold"),
        (
            {
                "homography": [[1, 0, 0], [0, 1, 0], [-0.1, 0, 1]],
                "other": {"name": "b", "size": [64, 48], "first_us": 0},
            },
            "to infinity",
        ),
    ],
)
def test_unsound_rigs(tmp_path, keys, message):
    with pytest.raises(EvtoolsError, match=rf"a\.json: .*{message}"):
        evtools.read_rig(write_rig(tmp_path / "a.json", **keys))


@pytest.mark.parametrize("data", [b"", b"[1]", b"{1,}", b"\x89HDF\xff", b"[" * 10**5, b" " * 2**21])
def test_files_that_are_no_rig(tmp_path, data):
    with pytest.raises(InputError, match="cannot be read"):
        evtools.read_rig(tmp_path / "a.json")
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(EvtoolsError, match="is no rig file"):
        evtools.read_rig(tmp_path / "a.json")


@pytest.mark.parametrize("drift_ppm", [0, 100.3, -37.77, -100_000 + 1 / 3])
def test_times_are_exact_and_stay_in_order(drift_ppm):
    t0, offset_us = 1_700_000_000_000_001, -1_600_000_000_000_003
    random = np.random.default_rng(1)
    t = t0 + np.sort(np.concatenate([random.integers(-(10**6), 10**10, 500), np.arange(500)]))
    rig = Rig(np.eye(3), offset_us, drift_ppm)
    mapped = rig.ref_time(t, t0)
    assert mapped.tolist() == [ref_time(each, t0, offset_us, drift_ppm) for each in t.tolist()]
    assert (np.diff(mapped) >= 0).all()
    for target in mapped[::50].tolist():
        first = rig.other_time(target, t0)
        assert rig.ref_time(first - 1, t0) < target <= rig.ref_time(first, t0)
