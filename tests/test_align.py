"""`align` on generated scenes, whose rig is known."""

import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import evtools
from examples.two_cameras.scene import Scene, beamsplitter
from tests.builders.rigs import Truth, lattice, write_camera

SIZE = (173, 130)
HALF = np.diag([0.5, 0.5, 1])
TRUTH = Truth.random(SIZE, np.random.default_rng(2))._replace(ahead_us=7_200_123_456)
PLAIN = Truth(np.eye(3), SIZE)
POINTS = lattice(SIZE)
pytestmark = pytest.mark.filterwarnings("ignore:the cameras were compared mostly")


@cache
def wandering(seed=0, band=0):
    scene = Scene(seed)
    return lambda seconds: scene.picture(seconds, band, HALF, SIZE)


def film(path, kind, picture, truth=PLAIN, start_s=0.0, seconds=3.0, fps=40, **more):
    """A camera that watches `picture`, a function of REF's time in seconds."""
    times = np.rint((start_s + np.arange(0, seconds, 1 / fps)) * 1e6).astype(np.int64)
    frames = [cv2.warpPerspective(picture(t / 1e6), truth.view, truth.size) for t in times]
    if kind == "frames":
        return write_camera(path, truth.size, None, frames, truth.time(times), **more)
    events = evtools.Simulator(seed=truth.ahead_us, upsample="off")(frames, truth.time(times))
    return write_camera(path, truth.size, events, **more)


@pytest.fixture
def cameras(tmp_path):
    def record(kinds=("events", "events"), picture=None, other=None, truth=TRUTH, **more):
        picture = picture or wandering()
        return (
            film(tmp_path / "ref.h5", kinds[0], picture, **more),
            film(tmp_path / "other.h5", kinds[1], other or picture, truth, 0.4137, **more),
        )

    return record


def test_the_test_rig_is_hard():
    assert np.linalg.det(TRUTH.view) < 0 and TRUTH.size != SIZE


@pytest.mark.parametrize("ref", ["events", "frames"])
@pytest.mark.parametrize("other", ["events", "frames"])
def test_visible_against_infrared(cameras, ref, other):
    rig = evtools.align(*cameras((ref, other), other=wandering(band=1)))
    assert rig.mirrored and rig.method.startswith(f"{ref} with {other}")
    assert TRUTH.error_px(rig, POINTS) < 1
    assert TRUTH.error_us(rig, 1_500_000) < 6_000
    assert rig.clock_drift_ppm == 0 and rig.confidence > 0.5 and 0 < rig.residual_px < 1


@pytest.mark.parametrize("seed", range(4))
def test_any_turn_and_mirror(cameras, seed):
    random = np.random.default_rng(seed)
    truth = Truth.random(SIZE, random)
    turn = cv2.getRotationMatrix2D(np.divide(truth.size, 2), random.uniform(0, 360), 0.8)
    truth = truth._replace(view=np.vstack([turn, [0, 0, 1]]) @ truth.view)
    rig = evtools.align(*cameras(picture=wandering(seed + 1), truth=truth))
    assert rig.mirrored == (np.linalg.det(truth.view) < 0)
    assert truth.error_px(rig, POINTS) < 0.2 and truth.error_us(rig, 1_500_000) < 2_500


def test_the_drift_of_a_recording_too_long_to_hold(cameras, monkeypatch):
    monkeypatch.setattr("evtools.ops.alignment.event_survey.HELD_EVENTS", 1_000_000)
    truth = TRUTH._replace(drift=400e-6)
    rig = evtools.align(*cameras(truth=truth, seconds=20))
    assert rig.clock_drift_ppm == pytest.approx(-400, abs=15)
    assert truth.error_px(rig, POINTS) < 0.2
    assert max(truth.error_us(rig, t) for t in (500_000, 19_000_000)) < 1_000


def test_frames_too_many_to_hold_at_other_rates(tmp_path, monkeypatch):
    monkeypatch.setattr("evtools.ops.alignment.frame_survey.HELD_PIXELS", 3_000_000)
    ref = film(tmp_path / "ref.h5", "frames", wandering(), seconds=8, fps=30)
    other = film(tmp_path / "other.h5", "frames", wandering(), TRUTH, 1.01, seconds=8, fps=47)
    rig = evtools.align(ref, other)
    assert TRUTH.error_px(rig, POINTS) < 0.3 and TRUTH.error_us(rig, 4_000_000) < 1_000


def test_larger_frames_of_two_bands_go_through_every_level(tmp_path):
    scene, truth = Scene(100), Truth(beamsplitter((320, 240)), (320, 240))
    paths = []
    for band, own in enumerate([Truth(np.eye(3), (346, 260)), truth]):
        times = np.arange(0, 3_000_000, 33_333) + band * 312_300
        pictures = [scene.picture(t / 1e6, band, own.view, own.size) for t in times]
        paths.append(write_camera(tmp_path / f"{band}.h5", own.size, None, pictures, times))
    rig = evtools.align(*paths)
    assert truth.error_px(rig, lattice((346, 260))) < 0.3 and truth.error_us(rig, 1e6) < 2_500


def test_the_result_does_not_depend_on_threads(cameras):
    paths = cameras(seconds=2)
    one, four = (evtools.align(*paths, threads=n) for n in (1, 4))
    assert (one.homography == four.homography).all() and one.time_offset_us == four.time_offset_us


def test_each_cameras_own_readout_bursts_do_not_pull_the_clock(cameras):
    random = np.random.default_rng(0)
    paths = cameras()
    for path, truth, phase_us in zip(paths, (PLAIN, TRUTH), (0, 3_000), strict=True):
        t = truth.time(np.arange(450_000, 2_900_000, 40_000) + phase_us).repeat(2_000)
        x, y = random.integers(0, truth.size, (len(t), 2)).T
        with_more(path, truth.size, t + random.integers(0, 100, len(t)), x, y)
    assert TRUTH.error_us(evtools.align(*paths), 1_500_000) < 500


def still(seconds):
    noise = np.random.default_rng(round(seconds * 1e6)).normal(0, 1.5, SIZE[::-1])
    return (wandering()(0) + noise).clip(0, 255).astype(np.uint8)


def flickering(seconds):
    picture = wandering()(0)
    return (picture * (1 - (picture > 125) * 0.3 * (1 + np.sin(20 * np.pi * seconds)))).astype("u1")


def panning(seconds):
    wide = np.hstack([wandering(seed)(0) for seed in range(3)])
    return cv2.warpAffine(wide, np.array([[1, 0, -40 * seconds], [0, 1, 0]]), SIZE)


@pytest.mark.parametrize(
    ("kind", "picture", "other", "cause"),
    [
        ("events", None, wandering(9), "of one take"),
        ("frames", None, wandering(9), "of one take"),
        ("events", still, None, "nothing moves in"),
        ("frames", still, None, "nothing moves .* --offset 0"),
        ("events", flickering, None, "repeats itself"),
        ("frames", flickering, None, "repeats itself"),
        ("events", panning, None, "steady"),
        ("frames", panning, None, "steady"),
    ],
)
def test_a_scene_that_leaves_it_open_is_refused(cameras, tmp_path, kind, picture, other, cause):
    paths = cameras((kind, kind), picture, other, seconds=2, fps=80)
    with pytest.raises(evtools.AlignmentError, match=cause) as refusal:
        evtools.align(*paths, tmp_path / "rig.json", preview=tmp_path / "check.png")
    assert "Record both cameras" in str(refusal.value)
    assert {path.name for path in tmp_path.iterdir()} == {"ref.h5", "other.h5"}


def test_a_known_offset_needs_no_motion(cameras):
    rig = evtools.align(*cameras(("frames", "frames"), still), offset_us=-TRUTH.ahead_us)
    assert rig.time_offset_us == -TRUTH.ahead_us and TRUTH.error_px(rig, POINTS) < 0.2


def test_a_wrong_offset_is_refused(cameras):
    paths = cameras()
    with pytest.raises(evtools.AlignmentError, match="one ends before the other begins"):
        evtools.align(*paths, offset_us=0)
    with pytest.raises(evtools.AlignmentError):
        evtools.align(*paths, offset_us=900_000 - TRUTH.ahead_us)


def test_a_known_geometry_settles_a_steady_pan(cameras):
    given = evtools.Rig(np.linalg.inv(TRUTH.view))
    rig = evtools.align(*cameras(picture=panning), geometry=given)
    assert TRUTH.error_px(rig, POINTS) < 1e-6 and TRUTH.error_us(rig, 1_500_000) < 2_500


def with_pulses(tmp_path, picture, pulses, fps=40):
    return [
        film(tmp_path / name, "events", picture, truth, start_s, fps=fps, pulses=truth.time(heard))
        for name, truth, start_s in (("ref.h5", PLAIN, 0), ("other.h5", TRUTH, 0.4137))
        for heard in [pulses[(pulses > start_s * 1e6) & (pulses < (start_s + 2.97) * 1e6)]]
    ]


def test_uneven_pulses_settle_a_flicker(tmp_path):
    pulses = np.sort(np.random.default_rng(0).integers(0, 3_400_000, 12))
    rig = evtools.align(*with_pulses(tmp_path, flickering, pulses, fps=80))
    assert "trigger pulses" in rig.method and TRUTH.error_us(rig, 1_500_000) <= 1
    assert TRUTH.error_px(rig, POINTS) < 0.3


def test_steady_pulses_sharpen_the_scenes_clock(tmp_path):
    rig = evtools.align(*with_pulses(tmp_path, wandering(), np.arange(7, 3_400_000, 33_333)))
    assert "trigger pulses" in rig.method and TRUTH.error_us(rig, 1_500_000) <= 1


def test_pulses_that_the_motion_contradicts_are_passed_over(tmp_path):
    ref = film(tmp_path / "ref.h5", "events", wandering(), pulses=[1_500_000])
    late = TRUTH.time(np.array([1_540_000]))
    other = film(tmp_path / "other.h5", "events", wandering(), TRUTH, 0.4137, pulses=late)
    with pytest.warns(evtools.Note, match="ms from the clock of 1 trigger pulse, which is passed"):
        rig = evtools.align(ref, other)
    assert TRUTH.error_us(rig, 1_500_000) < 2_500


def test_a_geometry_is_refused_once_the_cameras_have_moved(cameras):
    paths = cameras(picture=shaken)
    for shift, words in (3, "moved by [23] px"), (12, "Check --geometry too"):
        stale = np.array([[1, 0, shift], [0, 1, 0], [0, 0, 1]]) @ np.linalg.inv(TRUTH.view)
        with pytest.raises(evtools.AlignmentError, match=words):
            evtools.align(*paths, geometry=evtools.Rig(stale))


def test_a_dropped_frame_is_not_taken_for_a_drift(tmp_path):
    def skipping(seconds):
        return wandering()(seconds + (seconds > 3) / 25)

    ref = film(tmp_path / "ref.h5", "frames", wandering(), seconds=6, fps=25)
    other = film(tmp_path / "other.h5", "frames", skipping, TRUTH, 0.4137, seconds=6, fps=25)
    with pytest.raises(evtools.AlignmentError, match="frames were dropped"):
        evtools.align(ref, other)


def shaken(seconds):
    courses = np.sin(np.array([[3.1, 7.3], [4.3, 9.7]]) * seconds + 1) @ (7, 3)
    return cv2.warpAffine(wandering()(0), np.column_stack([np.eye(2), courses]), SIZE, borderMode=1)


@pytest.mark.parametrize("later_s", [4, 9, 17])
def test_two_takes_of_a_shaken_rig_are_refused(tmp_path, later_s):
    ref = film(tmp_path / "ref.h5", "events", shaken, seconds=1.5, fps=100)
    other = film(tmp_path / "other.h5", "events", shaken, TRUTH, later_s, seconds=1.5, fps=100)
    with pytest.raises(evtools.AlignmentError):
        evtools.align(ref, other)


def with_more(path, size, t, x, y):
    with evtools.open(path) as recording:
        events = recording.read()
    both = evtools.Events.concatenate([events, evtools.Events(t, x, y, np.arange(len(t)) % 2)])
    return write_camera(path, size, both[both.t.argsort(kind="stable")])


def test_a_lamp_that_one_camera_sees_is_left_out(cameras):
    ref, other = cameras()
    random = np.random.default_rng(0)
    x, y = random.integers((20, 90), (36, 106), (5_000_000, 2)).T
    with_more(ref, SIZE, random.integers(0, 2_970_000, len(x)), x, y)
    rig = evtools.align(ref, other)
    assert TRUTH.error_px(rig, POINTS) < 0.3 and TRUTH.error_us(rig, 1_500_000) < 2_500


def test_a_long_idle_start_is_left_out(cameras):
    random = np.random.default_rng(0)
    paths = cameras()
    for path, truth, idle_s in zip(paths, (PLAIN, TRUTH), (600, 400), strict=True):
        x, y = random.integers(0, truth.size, (1_000 * idle_s, 2)).T
        with_more(path, truth.size, truth.time(random.integers(-idle_s * 10**6, 0, len(x))), x, y)
    rig = evtools.align(*paths)
    assert TRUTH.error_px(rig, POINTS) < 0.3 and TRUTH.error_us(rig, 1_500_000) < 2_500


def board(seconds, moves=True):
    squares = np.indices((5, 6)).sum(axis=0) % 2 * 190 + 30
    card = np.pad(squares.repeat(48, 0).repeat(48, 1), 24, constant_values=220).astype(np.uint8)
    turn, across, down = np.sin(np.array([1.3, 2.1, 3.4]) * seconds) * moves
    placing = cv2.getRotationMatrix2D((168, 144), 15 * turn + 5, 1)
    placing[:, 2] += 178 + 70 * across, 116 + 30 * down
    large = cv2.warpAffine(card, placing, (692, 520), borderValue=120)
    return cv2.resize(large, SIZE, interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("kinds", [("frames", "frames"), ("events", "frames")])
def test_a_moving_checkerboard(cameras, kinds):
    rig = evtools.align(*cameras(kinds, board), checkerboard=(5, 4))
    assert TRUTH.error_px(rig, POINTS) < 0.5 and TRUTH.error_us(rig, 1_500_000) < 6_000


def test_a_lone_checkerboard_needs_to_be_told_of_the_mirror(tmp_path):
    paths = tmp_path / "ref.png", tmp_path / "other.png"
    picture = board(0, moves=False)
    warped = cv2.warpPerspective(picture, TRUTH.view, TRUTH.size, borderValue=120)
    for path, pixels in zip(paths, (picture, warped), strict=True):
        Image.fromarray(pixels).save(path)
    with pytest.raises(evtools.AlignmentError, match="no checkerboard of 7x4"):
        evtools.align(*paths, checkerboard=(7, 4))
    with pytest.raises(evtools.AlignmentError, match="--flip"):
        evtools.align(*paths, checkerboard=(5, 4))
    rig = evtools.align(*paths, checkerboard=(5, 4), flip="x")
    assert TRUTH.error_px(rig, POINTS) < 0.3


def test_a_picture_against_a_deep_inverted_one_of_another_shape(tmp_path):
    truth = Truth(np.array([[0.8, 0.02, 3], [-0.02, 1, 2], [0, 0, 1]]), (280, 260))
    scene = Scene()
    Image.fromarray(scene.picture(0, 0)).save(tmp_path / "visible.png")
    thermal = 7_500 - scene.picture(0, 1, truth.view, truth.size).astype(np.uint16)
    Image.fromarray(thermal).save(tmp_path / "thermal.png")
    rig = evtools.align(tmp_path / "visible.png", tmp_path / "thermal.png")
    assert truth.error_px(rig, lattice((346, 260))) < 0.3 and rig.time_offset_us == 0


def test_the_command_writes_a_rig_that_pack_applies(run, cameras):
    cameras()
    report = run("align", "ref.h5", "other.h5", "-o", "rig.json", "--preview", "check.png").stderr
    assert "mirrored, residual" in report and "offset -7200.12" in report
    fields = json.loads(Path("rig.json").read_text())
    assert fields["mirrored"] is True and fields["confidence"] > 0.5
    assert fields["time_offset_us"] == pytest.approx(-TRUTH.ahead_us, abs=500)

    # Where the cameras disagree the overlay has colour, and only its right half is aligned.
    pixels = np.array(Image.open("check.png").convert("RGB"))
    before, after = ((np.ptp(half, axis=2) > 150).sum() for half in np.hsplit(pixels, 2))
    assert before > 4 * after > 0

    run("pack", "ref.h5", "other.h5", "--align", "rig.json", "-o", "both.h5")
    run("align", "both.h5", "both.h5", "--other-device", "1", "-o", "again.json")
    again = evtools.read_rig("again.json")
    assert PLAIN.error_px(again, POINTS) < 0.2 and abs(again.time_offset_us) < 500


def test_a_range_leaves_the_offset_at_the_first_timestamp(cameras):
    rig = evtools.align(*cameras(), start="1s", other_selection={"start": "0.5s"})
    assert rig.other.first_us == pytest.approx(TRUTH.time(413_700), abs=5_000)
    assert TRUTH.error_us(rig, 2_000_000) < 1_000


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("-o rig.txt", 2, "ends in .json"),
        ("-o r.json --preview p.gif", 2, "must end in .png"),
        ("-o r.json --use pixels", 2, "--use must be one of"),
        ("-o r.json --use frames", 1, "in.raw: holds no frames"),
        ("-o r.json --checkerboard 2x9", 2, "at least 3x3"),
        ("-o r.json --geometry g.json --flip x", 2, "does not go with"),
        ("-o r.json --offset 5", 2, "not a duration"),
        ("-o r.json --other-device 1", 1, "has no device 1"),
    ],
)
def test_wrong_usage(run, raw, options, status, words):
    assert words in run("align", raw, raw, *options.split(), status=status).stderr


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_random_recordings_are_refused_and_never_crash(tmp_path, seed):
    random = np.random.default_rng(seed)
    paths = []
    for name in "ab":
        size = tuple(random.choice([1, 2, 7, 40], 2).tolist())
        n = random.choice([1, 2, 5, 40])
        times = np.cumsum(random.integers(1, random.choice([2, 10**3, 10**7]), n))
        if random.random() < 0.5:
            frames = random.integers(0, random.choice([1, 256]), (n, *size[::-1]), np.uint8)
            paths.append(write_camera(tmp_path / f"{name}.h5", size, None, frames, times))
        else:
            x, y = random.integers(0, size, (20 * n, 2)).T
            events = evtools.Events(times.repeat(20), x, y, random.random(20 * n) < 0.5)
            paths.append(write_camera(tmp_path / f"{name}.h5", size, events))
    with pytest.raises(evtools.AlignmentError):
        evtools.align(*paths)
