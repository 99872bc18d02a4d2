import json
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import evtools
from evtools import Events, InputError, Note, Rig
from evtools.core.reader import Band
from tests import reference
from tests.builders.aedat4 import write_aedat4, write_davis
from tests.builders.common import SIZE, random_events
from tests.builders.prophesee import write_evt3
from tests.builders.warps import MIRROR, OTHER_SIZE, ref_time, warped, write_camera, write_rig

DATA = Path(__file__).parent / "data"
RIG = DATA / "rig_v1.json"
T0, OFFSET_US, DRIFT_PPM = CLOCK = 3_599_002_000, -3_599_000_000, 250.5
FLIP = [[-1, 0, 63], [0, 1, 0], [0, 0, 1]]
PAIR = "gray.aedat4", "ir.aedat4"


def starting_at(t_us, events):
    return events.shifted(t_us - int(events.t[0]))


@pytest.fixture
def pair(run):
    """The recordings that the stored rig was measured on."""
    ref = starting_at(1_000, random_events(1, 300))
    other = starting_at(T0, random_events(2, 300, OTHER_SIZE))
    write_aedat4(Path(PAIR[0]), ref)
    write_aedat4(Path(PAIR[1]), other, OTHER_SIZE)
    return ref, other


def write_folder(name, size=SIZE, n=4, channels=3):
    Path(name).mkdir()
    frames = np.random.default_rng(0).integers(1, 256, (n, *size[::-1], channels), np.uint8)
    for number, pixels in enumerate(frames):
        Image.fromarray(pixels.squeeze()).save(f"{name}/{number}.png")
    return frames


def write_coco(path, image, bbox=(10, 5, 20, 15)):
    annotations = [{"id": 1, "image_id": 1, "category_id": 3, "bbox": bbox}]
    coco = {"images": [{"id": 1, **image}], "categories": [{"id": 3, "name": "face"}]}
    Path(path).write_text(json.dumps(coco | {"annotations": annotations}))


def test_the_other_camera_lands_on_the_first_ones_clock_and_pixels(run, pair):
    ref, other = pair
    said = run("pack", *PAIR, "--align", RIG, "-o", "a.h5").stderr
    expected = warped(other, MIRROR, SIZE, *CLOCK)
    with h5py.File("a.h5") as file:
        for device, events in enumerate([ref, expected]):
            group = file[f"device{device}/events"]
            t = np.rint(group["ts"][:] * 1e6)
            assert Events(t, group["xs"][:], group["ys"][:], group["ps"][:]) == events
            assert tuple(group.attrs["resolution"]) == SIZE[::-1]
        assert json.loads(file["device1"].attrs["rig"]) == json.loads(RIG.read_text())
    n_dropped = len(other) - len(expected)
    n_unseen = len(ref) - len(warped(ref, np.linalg.inv(MIRROR), OTHER_SIZE))
    assert n_dropped and n_unseen
    counted = f"{n_dropped} of its events (dropped), {n_unseen} of REF's (kept)"
    assert counted in said and counted in run("info", "a.h5").stdout
    packed = evtools.pack(PAIR, "b.h5", align=evtools.read_rig(RIG))
    assert packed.n_events == len(ref) + len(expected)
    assert list(packed.alignments[1].counts().values()) == [n_dropped, n_unseen, 0]
    assert not run("pack", *PAIR, "--align", RIG, "-o", "c.h5", "-q").stderr


def test_frames_triggers_and_imu_follow(run, davis, events):
    write_rig("r.json", homography=FLIP, time_offset_us=-500, clock_drift_ppm=1234.5)
    write_davis(Path("b.aedat4"))
    run("pack", davis, "b.aedat4", "--align", "r.json", "-o", "a.h5")
    before, after = evtools.open(davis), evtools.open("a.h5", device=1)

    def mapped(times):
        return [ref_time(t, int(events.t[0]), -500, 1234.5) for t in times.tolist()]

    assert after.frame_times().tolist() == mapped(before.frame_times())
    assert [frame.exposure_us for frame in after.frames()] == [500] * 3
    for given, found in (before.imu(), after.imu()), (before.triggers(), after.triggers()):
        assert found == type(given)(**given.columns() | {"t": np.array(mapped(given.t))})


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_time_range_is_on_the_common_clock(run, pair, by_hand, block_bytes):
    keys = {"homography": MIRROR, "time_offset_us": OFFSET_US, "clock_drift_ppm": DRIFT_PPM}
    rig = write_rig("r.json", **keys) if by_hand else RIG
    whole = warped(pair[1], MIRROR, SIZE, *CLOCK)
    block_bytes(100)
    start, end = f"{whole.t[50] - 1_000}us", f"@{whole.t[200]}us"
    run("pack", *PAIR, "--align", rig, "--start", start, "--end", end, "-o", "a.h5", "--threads", 1)
    assert evtools.open("a.h5", device=1).read() == whole[50:200]
    assert evtools.open("a.h5").read() == evtools.open(PAIR[0]).read(whole.t[50], whole.t[200])


def test_devices_of_one_file_a_pipe_and_a_third_camera(run, pair, events):
    with pytest.warns(Note, match="do not overlap"):
        evtools.pack(PAIR, "both.h5")
    run("pack", "both.h5", "--align", RIG, "-o", "a.h5")
    run("pack", PAIR[0], "-", "--align", RIG, "-o", "b.h5", input=Path(PAIR[1]).read_bytes())
    write_evt3(Path("c.raw"), events)
    write_rig("flip.json", homography=FLIP)
    run("pack", *PAIR, "c.raw", "--align", RIG, "--align", "flip.json", "-o", "c.h5")
    # An aligned device needs no rig again.
    run("pack", "a.h5", "c.raw", "--align", "flip.json", "-o", "d.h5")
    for name in "abcd":
        assert evtools.open(f"{name}.h5", device=1).read() == warped(pair[1], MIRROR, SIZE, *CLOCK)
    for name in "cd":
        assert evtools.open(f"{name}.h5", device=2).read() == warped(events, FLIP, SIZE)
        assert len(evtools.open(f"{name}.h5", bands="all").bands) == 3


def test_a_sensor_of_no_stated_size_takes_the_rigs(run, pair):
    narrow = pair[1][(pair[1].x < 30) | (pair[1].t == T0)]
    write_camera("narrow.h5", narrow, None)
    assert "Note" not in run("pack", PAIR[0], "narrow.h5", "--align", RIG, "-o", "a.h5").stderr
    assert evtools.open("a.h5", device=1).read() == warped(narrow, MIRROR, SIZE, *CLOCK)


def test_other_takes_need_a_new_offset_or_same_clocks(run, pair):
    write_aedat4(Path("cut.aedat4"), pair[1][100:], OTHER_SIZE)
    command = "pack", PAIR[0], "cut.aedat4", "--align", RIG, "-o", "a.h5"
    said = run(*command, status=1).stderr
    assert "--geometry rig.json -o new.json" in said and "--same-clocks" in said
    run(*command, "--same-clocks")
    assert evtools.open("a.h5", device=1).read() == warped(pair[1][100:], MIRROR, SIZE, *CLOCK)


def test_takes_that_all_begin_at_0_are_told_by_name(run):
    for name in "abc":
        write_folder(name, n=2)
    ref, other = ({"name": name, "size": SIZE, "first_us": 0} for name in "ab")
    options = "--fps", 10, "--align", write_rig("r.json", ref=ref, other=other), "-o", "a.h5"
    assert "other way round" in run("pack", "b", "a", *options, status=1).stderr
    assert "other takes" in run("pack", "a", "c", *options, status=1).stderr
    run("pack", "a", "b", *options)


@pytest.mark.parametrize(
    ("arguments", "keys", "status", "message"),
    [
        ("ir.aedat4 gray.aedat4", None, 1, "other way round"),
        ("gray.aedat4 gray.aedat4 --same-clocks", None, 1, "for other sensors.*56x40"),
        ("gray.aedat4", None, 2, "needs a second device"),
        ("gray.aedat4 ir.aedat4 ir.aedat4", None, 2, "one --align for each"),
        ("gray.aedat4 ir.aedat4", {}, 1, "no time in common.*3599.002s"),
        ("gray.aedat4 ir.aedat4", {"time_offset_us": -T0 - 10**6}, 1, "no time in common"),
        ("gray.aedat4 ir.aedat4", {"homography": [[1, 0, 99], *FLIP[1:]]}, 1, "all of ir.aedat4"),
        ("gray.aedat4 ir.aedat4", {"homography": np.transpose(FLIP).tolist()}, 1, "row by row"),
        ("aligned.h5 --same-clocks", None, 1, "already been applied"),
        ("gray.aedat4 odd.h5", {}, 1, "frames are 5x4 and its sensor is 64x48"),
        ("gray.aedat4 --frames ir.aedat4", None, 1, "--frames takes a video"),
        ("gray.aedat4 ir.aedat4 --fps 3", None, 2, "go with a video"),
    ],
)
def test_rigs_that_do_not_belong(run, pair, arguments, keys, status, message):
    evtools.pack(PAIR, "aligned.h5", align=RIG)
    write_camera("odd.h5", pair[0], frames=np.zeros((1, 4, 5, 1), np.uint8), times=[2_000])
    rig = RIG if keys is None else write_rig("r.json", **keys)
    said = run("pack", *arguments.split(), "--align", rig, "-o", "a.h5", status=status).stderr
    assert re.search(message, said) and not Path("a.h5").exists()


def test_a_rig_from_python_is_checked_too(pair):
    with pytest.raises(InputError, match="the rig: its homography must be"):
        evtools.pack(PAIR, "a.h5", align=Rig(np.eye(2)))


@pytest.mark.parametrize("job", ["pack", "convert", "filter --polarity on", "filter --flip x"])
def test_the_rig_and_the_names_survive_a_copy(run, pair, job):
    run("pack", *PAIR, "--align", RIG, "--band-names", "gray:550,ir:850", "-o", "a.h5")
    assert "Note" not in run(*job.split(), "a.h5", "-o", "b.h5").stderr
    for key in "alignments", "file_bands":
        assert evtools.info("b.h5")[key] == evtools.info("a.h5")[key] != []
    assert evtools.open("b.h5", bands="ir,gray").bands == (Band(1, "ir", 850), Band(0, "gray", 550))


def test_one_device_alone_is_not_aligned_with_its_new_neighbour(run, pair, davis):
    evtools.pack(PAIR, "a.h5", align=RIG)
    evtools.convert("a.h5", "ir.h5", device=1)
    evtools.pack([davis, "ir.h5"], "b.h5")
    assert evtools.info("b.h5")["alignments"][0]["aligned_to"] is None
    with pytest.warns(Note, match="no rig aligned them"):
        evtools.open("b.h5", bands="all")


def test_an_events_camera_uses_the_frames_and_labels_of_a_video(run, raw, events):
    frames = write_folder("rgb")[:, :, ::-1]
    write_coco("l.json", {"file_name": "2.png", "width": 64, "height": 48})
    write_rig("r.json", homography=FLIP, time_offset_us=60_000, clock_drift_ppm=77)
    options = "--fps", 10, "--align", "r.json", "--labels", "l.json"
    run("pack", raw, "--frames", "rgb", *options, "-o", "a.h5")
    run("pack", raw, "rgb", *options, "-o", "b.h5")
    times = [ref_time(100_000 * n, 0, 60_000, 77) for n in range(4)]
    for name in "a.h5", "b.h5":
        with h5py.File(name) as file:
            assert np.array_equal(file["device1/images/frames"], frames)
            boxes = file["device1/gt/bbox_landmarks"]
            assert boxes["ts"][:] == file["device1/images/ts"][2] == times[2] / 1e6
            assert boxes["descriptor"][0, :4].tolist() == [34, 5, 54, 20]
            assert "gt" not in file["device0"]
    assert not run("render", "a.h5", "--style", "overlay", "--at", "frames", "-o", "r.npy").stderr
    for drawn, pixels, t in zip(np.load("r.npy"), frames, times, strict=True):
        part = events[(events.t >= t - 50_000) & (events.t <= t)]
        is_bare = reference.marked(part, SIZE) == 0
        assert np.array_equal(drawn.transpose(1, 2, 0)[is_bare], pixels[is_bare])
        assert not drawn[2][~is_bare].any()
    windows = evtools.cut_windows(evtools.open("a.h5"), evtools.Windows(at="labels"))
    assert [window.t_anchor for window in windows] == [times[2]]


def test_frames_that_no_rig_aligned(run, raw):
    write_folder("small", (32, 24), channels=1)
    run("pack", raw, "--frames", "small", "--fps", 10, "--size", "64x48", "-o", "a.h5")
    assert evtools.open("a.h5", device=1).size == (32, 24)
    said = run("render", "a.h5", "--style", "overlay", "-o", "r.npy", status=1).stderr
    assert "differ in size" in said and "evtools align" in said
    assert "no rig aligned" in run("render", "a.h5", "--at", "frames", "-o", "r.npy").stderr
    run("pack", "small", raw, "--fps", 10, "-o", "b.h5")
    assert "--device" in run("voxelize", "b.h5", "-o", "v.h5", status=1).stderr


def test_fps_is_for_the_input_that_has_no_times(run, raw):
    write_folder("folder")
    run("render", raw, "-o", "v.mp4", "--fps", 25)
    run("pack", raw, "--frames", "v.mp4", "--frames", "folder", "--fps", 10, "-o", "a.h5")
    steps = [np.diff(evtools.open("a.h5", device=n).frame_times())[0] for n in (1, 2)]
    assert steps == [40_000, 100_000]
    run("pack", "--frames", "v.mp4", "--fps", 10, "-o", "b.h5")
    assert evtools.open("b.h5").frame_times()[1] == 100_000


def test_labels_join_the_boxes_that_are_there(run, events):
    write_camera("cam.h5", events, frames=np.zeros((2, 48, 64, 1), np.uint8), times=[5_000, 9_000])
    with h5py.File("cam.h5", "a") as file:
        file["device0/gt/bbox_landmarks/descriptor"] = [[1, 2, 3, 4]]
        file["device0/gt/bbox_landmarks/ts"] = [0.005]
    write_coco("l.json", {"recording": "cam", "t_us": 9_000})
    run("pack", "cam.h5", "--labels", "l.json", "-o", "a.h5")
    boxes = evtools.open("a.h5").boxes()
    assert (boxes.t.tolist(), boxes.score.tolist()) == ([5_000, 9_000], [1, 1])
    assert boxes.descriptor[:, :4].tolist() == [[1, 2, 3, 4], [10, 5, 30, 20]]
    assert np.isnan(boxes.descriptor[:, 4:]).all()
    with h5py.File("a.h5") as file:
        assert file["device0/gt/bbox_landmarks/class_name"][:].tolist() == [b"", b"face"]
    run("pack", "cam.h5", "--labels", "l.json", "--start", "@10ms", "-o", "b.h5")
    assert not len(evtools.open("b.h5").boxes())


def test_which_device_labels_describe(run, events):
    write_evt3(Path("take.raw"), events)
    for name, size in ("take", SIZE), ("twin", SIZE), ("small", (32, 24)):
        write_folder(name, size)
    write_coco("timed.json", {"recording": "take", "t_us": 100_000})
    write_coco("named.json", {"file_name": "1.png", "width": 64, "height": 48})

    def pack(*sources, labels):
        evtools.pack(sources, "a.h5", labels=labels, fps=10, force=True)
        return [len(evtools.open("a.h5", device=n).boxes()) for n in range(len(sources))]

    assert pack("take.raw", "take", labels="timed.json") == [0, 1]
    # Both files have the same box, which is kept once.
    assert pack("small", "take", labels=["named.json", "timed.json"]) == [0, 1]
    for sources, labels, message in [
        (["take", "twin"], "named.json", "fits both take and twin"),
        (["small"], "named.json", "labelled at 64x48"),
        (["twin"], "timed.json", "mentions none of twin"),
    ]:
        with pytest.raises(InputError, match=message):
            pack(*sources, labels=labels)


def test_a_small_job_loads_neither_numba_nor_opencv(pair):
    command = "-X", "importtime", "-m", "evtools", "pack", *PAIR, "--align", RIG, "-o", "a.h5"
    trace = subprocess.run([sys.executable, *command], capture_output=True, check=True).stderr
    assert b"numba" not in trace and b"cv2" not in trace


def test_version_1_with_a_rig_keeps_opening(pair):
    """The stored file is never written again: it stands for users' files of that version."""
    stored = DATA / "packed_v1_rig.h5"
    summary = evtools.info(stored)
    assert [list(band.values()) for band in summary["file_bands"]] == [
        [0, 0, 0, "gray", 550, True],
        [1, 1, 0, "ir", None, True],
        [2, 2, 0, "thermal", 10_000, False],
    ]
    first, second = summary["alignments"]
    assert first["rig"] == json.loads(RIG.read_text()) and second["aligned_to"] == 0
    both = evtools.open(stored, bands="gray,ir").read()
    expected = warped(pair[1], MIRROR, SIZE, *CLOCK)
    assert first["n_events_dropped"] == len(pair[1]) - len(expected)
    assert np.array_equal(both[both.band == 1].t, expected.t)
