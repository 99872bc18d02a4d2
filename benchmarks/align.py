"""How exactly and how fast `align` recovers rigs that are known."""

import sys
import warnings
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from timing import Process, print_row

import evtools

sys.path.append(str(Path(__file__).parents[1]))
from examples.two_cameras.scene import SIZE, Scene, beamsplitter
from tests.builders.rigs import Truth, halves, lattice, write_camera

SPLIT = (
    "aedat4/davis346_street.aedat4",
    "aedat4/person_320x240.aedat4",
    "aedat2/davis240c_boxes_imu.aedat",
    "aedat2/dvs128_moving_dark_box.aedat",
    "text/slider_depth",
    "ros1/gen3_evt3_triggers.bag",
    "ros2/davis346_libcaer_cmp",
    "evt3/imx636_evk4.raw",
    "nmnist/ncaltech101_faces_easy_0001.bin",
    "dat/imx636_evk4_head.dat",
    "aedat4/davis346_robot_arm.aedat4",
    "evt2/gen3_spinner.raw",
)
DAVIS = "aedat4/davis346_street.aedat4", "text/slider_depth", "aedat4/davis346_robot_arm.aedat4"
SEEDS = range(100, 103)
WRONG_PX = 5


def align(data):
    warnings.simplefilter("ignore", evtools.Note)
    for name in SPLIT:
        _split(data, name)
    for name in DAVIS:
        _own_frames(data, name)
    _unrelated(data)
    _thermal(data)
    _real_minute(data)
    _generated_minute(data)


def _attempt(*paths):
    try:
        return evtools.align(*paths)
    except evtools.AlignmentError:
        return None


def _read(path):
    with evtools.open(path) as recording:
        return recording.read(), recording.size, list(recording.frames())


def _places(events):
    return np.column_stack([events.x, events.y])[:: max(len(events) // 20_000, 1)]


def _worst(errors):
    """Errors are (px, us), or None where it refused."""
    found = [each for each in errors if each]
    refused = f"refused {len(errors) - len(found)} of {len(errors)}"
    if not found:
        return refused, (np.inf, np.inf)
    px, us = np.max(found, axis=0)
    text = f"{px:.2f} px, {us / 1e3:.2f} ms"
    return text + f"; {refused}" * (len(found) < len(errors)), (px, us)


def _split(data, name):
    events, size, _ = _read(data.recordings / name)
    texts = []
    for is_hard in False, True:
        errors = []
        for seed in SEEDS:
            random = np.random.default_rng(seed)
            (ref, other), truth = halves(events, random), Truth.random(size, random)
            if is_hard:
                # Two real cameras share neither their ends nor their readout's timing.
                start, end = np.quantile(events.t[[0, -1]], random.uniform((0, 0.8), (0.2, 1)))
                ref, other = ref[ref.t < end], other[other.t > start]
                t = other.t + random.integers(-300, 301, len(other))
                other = evtools.Events(t, other.x, other.y, other.p)[t.argsort()]
            rig = _attempt(
                write_camera(data.work / "ref.h5", size, ref),
                write_camera(data.work / "other.h5", truth.size, truth.events(other)),
            )
            middle = ref.t[len(ref) // 2]
            errors.append(
                rig and (truth.error_px(rig, _places(other)), truth.error_us(rig, middle))
            )
        texts.append(_worst(errors))
    (plain, (px, us)), (hard, _) = texts
    work = f"halves of `{Path(name).name}`"
    print_row(work, plain, result=hard, target="0.2 px, 0.5 ms", met=px <= 0.2 and us <= 500)


def _own_frames(data, name):
    events, size, frames = _read(data.recordings / name)
    times = np.array([frame.t + frame.exposure_us // 2 for frame in frames])
    errors = []
    for seed in SEEDS:
        truth = Truth.random(size, np.random.default_rng(seed))
        pictures = [truth.picture(frame.pixels) for frame in frames]
        rig = _attempt(
            write_camera(data.work / "ref.h5", size, events),
            write_camera(data.work / "other.h5", truth.size, None, pictures, truth.time(times)),
        )
        errors.append(rig and (truth.error_px(rig, _places(events)), truth.error_us(rig, times[0])))
    (text, (px, us)), quarter = _worst(errors), np.diff(times).mean() / 4
    work, target = (
        f"the {len(frames)} frames of `{Path(name).name}`",
        f"1 px, {quarter / 1e3:.1f} ms",
    )
    print_row(work, text, target=target, met=px <= 1 and us <= quarter)


def _unrelated(data):
    loaded = [_read(data.recordings / name)[:2] for name in SPLIT]
    parts = [((e[: len(e) * 45 // 100], s), (e[len(e) * 55 // 100 :], s)) for e, s in loaded]
    for work, pairs in ("different recordings", pairwise(loaded)), ("two parts of one", parts):
        refused = []
        for (ref, size), (other, own_size) in pairs:
            truth = Truth.random(own_size, np.random.default_rng(SEEDS[0]))
            paths = (
                write_camera(data.work / "ref.h5", size, ref),
                write_camera(data.work / "other.h5", truth.size, truth.events(other)),
            )
            refused.append(_attempt(*paths) is None)
        text = f"refused {sum(refused)} of {len(refused)}"
        print_row(work, text, target="all refused", met=all(refused))


def _thermal(data):
    visible = sorted((data.media / "roadscene/visible").iterdir())
    errors, n_mismatched = [], 0
    for number, path in enumerate(visible):
        thermal = cv2.imread(str(path.parents[1] / "thermal" / path.name), cv2.IMREAD_GRAYSCALE)
        truth = Truth.random(thermal.shape[::-1], np.random.default_rng([SEEDS[0], number]))
        cv2.imwrite(str(warped := data.work / "thermal.png"), truth.picture(thermal))
        if rig := _attempt(path, warped):
            errors.append(truth.error_px(rig, lattice(thermal.shape[::-1])))
        n_mismatched += bool(_attempt(visible[number - 77], warped))
    median, n_wrong = np.median(errors), sum(error > WRONG_PX for error in errors)
    text = (
        f"median {median:.2f} px; refused {len(visible) - len(errors)} of {len(visible)}; "
        f"{n_wrong} off by over {WRONG_PX} px, at most {max(errors):.1f}"
    )
    print_row("RoadScene, thermal against visible", text, target="2 px", met=median < 2)
    text = f"refused {len(visible) - n_mismatched} of {len(visible)}"
    print_row("RoadScene, other scenes", text, target="all refused", met=not n_mismatched)


def _timed(data, work, paths, truth, size):
    output = data.work / "rig.json"
    runs = [Process("evtools", "align", *paths, "-o", output, output=output) for _ in range(2)]
    rig, best = evtools.read_rig(output), min(runs, key=lambda run: run.seconds)
    off_ppm = abs(rig.clock_drift_ppm + truth.drift * 1e6)
    px, us = truth.error_px(rig, lattice(size)), truth.error_us(rig, 30_000_000)
    print_row(
        work,
        f"{px:.2f} px, {us / 1e3:.2f} ms, {off_ppm:.1f} ppm",
        result=f"{best.seconds:.1f} s, {best.megabytes:.0f} MB",
        target="10 ppm, 10 s",
        met=off_ppm <= 10 and best.seconds < 10,
    )


def _real_minute(data):
    """The longest real stream has 40 s, so its start follows it again, upside down."""
    events, size, _ = _read(data.recordings / "aedat2/dvs128_moving_dark_box.aedat")
    events = events.shifted(-int(events.t[0]))
    again = events[events.t < 20_000_000].shifted(int(events.t[-1]))
    again = evtools.Events(again.t, again.x, size[1] - 1 - again.y, again.p)
    random = np.random.default_rng(SEEDS[0])
    ref, other = halves(evtools.Events.concatenate([events, again]), random)
    truth = Truth.random(size, random)._replace(drift=100e-6)
    paths = (
        write_camera(data.work / "ref.h5", size, ref),
        write_camera(data.work / "other.h5", truth.size, truth.events(other)),
    )
    _timed(data, "a minute of DVS128 halves", paths, truth, size)


def _generated_minute(data):
    """Two simulated cameras, visible and infrared, each with its events and its frames."""
    scene, truth = Scene(SEEDS[0]), Truth(beamsplitter((320, 240)), (320, 240), 7_200_000_000, 1e-4)
    paths = data.work / "visible.h5", data.work / "infrared.h5"
    for band, own in enumerate([Truth(np.eye(3), SIZE), truth]):
        times = np.arange(0, 60_000_000, 33_333) + band * 1_312_300
        pictures = [scene.picture(t / 1e6, band, own.view, own.size) for t in times]
        frames = write_camera(data.work / "frames.h5", own.size, None, pictures, own.time(times))
        evtools.simulate(frames, paths[band], seed=band, force=True)
    n_events = evtools.info(paths[0])["n_events"]
    for use in "events", "events,frames", "frames":
        work = f"a simulated minute of 346x260 ({n_events / 1e6:.0f}M events), `--use {use}`"
        _timed(data, work, [*paths, "--use", use], truth, SIZE)
