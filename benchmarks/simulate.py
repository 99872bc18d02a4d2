"""`simulate` beside eventcv's: speed, memory, and agreement with a real DAVIS."""

import sys
import warnings
from functools import partial
from itertools import islice

import eventcv
import h5py
import numpy as np
from timing import Process, print_ratio, print_row, race

import evtools

# Neither side upsamples or looks for cuts, and both thresholds are 0.2.
THEIRS = {
    "ideal": {"sigma_thres": 0, "refractory_us": 0, "cutoff_hz": 0}
    | {"leak_rate_hz": 0, "shot_noise_rate_hz": 0, "upsample": "off"},
    "noisy": {"sigma_thres": 0.02, "refractory_us": 100, "cutoff_hz": 200}
    | {"leak_rate_hz": 0.1, "shot_noise_rate_hz": 1, "upsample": "off"},
}
OURS = {
    "ideal": {"mismatch": 0, "refractory_us": 0, "bandwidth_hz": 0, "leak_hz": 0}
    | {"shot_noise_hz": 0},
    "noisy": {"mismatch": 0.1, "refractory_us": 100, "bandwidth_hz": 200, "leak_hz": 0.1}
    | {"shot_noise_hz": 1},
}
OPTIONS = {
    "ideal": "--ideal --dark 20",
    "noisy": "--bandwidth 200 --leak 0.1 --shot-noise 1",
}
DAVIS = "aedat4/davis346_street.aedat4", "aedat4/davis346_robot_arm.aedat4", "text/slider_depth"


def simulate(data):
    warnings.simplefilter("ignore", evtools.Note)
    for name in DAVIS:
        _correlation(data.recordings / name)
    for name, n_frames, fps in ("carphone_pristine.mp4", 120, 30), ("vtest.avi", 80, 10):
        with evtools.open(data.media / name) as video:
            frames = np.array([frame.pixels for frame in islice(video.frames(), n_frames)])
        gamma = _matching_gamma(frames, fps)
        for kind in OURS:
            sensor = evtools.Sensor(gamma=gamma, **OURS[kind])
            camera = evtools.Simulator(sensor, upsample="off", detect_cuts=False)
            _in_memory(f"{name}, {kind}", frames, fps, camera, THEIRS[kind])
        _in_memory(f"{name}, own defaults", frames[:15], fps, evtools.Simulator(), {})

    vtest = data.media / "vtest.avi"
    for kind, options in OPTIONS.items():
        matched = f"{options} --gamma {gamma:.3f} --upsample off --no-cuts".split()
        _to_file(data, f"vtest.avi, {kind}", vtest, 400, 10, matched, THEIRS[kind])
    _to_file(data, "bikes.mp4, own defaults", data.media / "bikes.mp4", 100, 25, [], {})

    output = data.work / "ours.h5"
    short, long = (
        Process("evtools", "simulate", vtest, "-o", output, *end, output=output)
        for end in (["--end", "8s"], [])
    )
    print_row(
        "peak memory of `simulate`, a tenth and all of vtest.avi",
        f"{short.megabytes:.0f} and {long.megabytes:.0f} MB",
        result=f"all in {long.seconds:.1f} s",
        target="flat",
        met=long.megabytes < 1.1 * short.megabytes + 10,
    )
    output.unlink()


def _times(frames, fps):
    return np.arange(len(frames)) * 10**6 // fps


def _matching_gamma(frames, fps):
    """eventcv has a response curve of its own. With this gamma, ours gives as many events."""
    wanted, gamma = len(eventcv.simulate(frames, fps=fps, **THEIRS["ideal"])), 2
    for _ in range(4):
        sensor = evtools.Sensor(gamma=gamma, **OURS["ideal"])
        camera = evtools.Simulator(sensor, upsample="off", detect_cuts=False)
        gamma *= (wanted / len(camera(frames, _times(frames, fps)))) ** 0.7
    return gamma


def _in_memory(work, frames, fps, camera, settings):
    contenders = {
        "evtools": partial(camera, frames, _times(frames, fps)),
        "eventcv": partial(eventcv.simulate, frames, fps=fps, **settings),
    }
    counts = [len(call()) for call in contenders.values()]
    best = race(contenders, 4 if settings else 1)
    print_ratio(f"arrays of {work} ({_counts(counts, settings)})", best, 2 if settings else None)


def _to_file(data, work, video, n_frames, fps, options, settings):
    ours, theirs = data.work / "ours.h5", data.work / "theirs.h5"
    keywords = {"out": str(theirs), "max_frames": n_frames, **settings}
    script = f"import eventcv; eventcv.simulate({str(video)!r}, **{keywords})"
    options = [*options, "--end", f"{n_frames // fps}s"]
    peer = Process(sys.executable, "-c", script, output=theirs)
    for what, more in ("with frames", []), ("events alone", ["--no-frames"]):
        job = Process("evtools", "simulate", video, "-o", ours, *options, *more, output=ours)
        with h5py.File(ours) as mine, h5py.File(theirs) as other:
            counts = len(mine["device0/events/ts"]), len(other["events/t"])
        best = {"evtools": job.seconds, "eventcv": peer.seconds}
        title = f"{n_frames} frames of {work}, to a file, {what} ({_counts(counts, settings)})"
        print_ratio(title, best, 2 if settings else None)
    theirs.unlink()


def _counts(counts, are_matched):
    assert not are_matched or 0.8 < counts[0] / counts[1] < 1.25, counts
    return f"{counts[0] / 1e6:.2f} and {counts[1] / 1e6:.2f} M events"


def _correlation(path):
    with evtools.open(path) as recording:
        frames = np.array([frame.pixels[..., 0] for frame in recording.frames()])
        times, (width, height) = recording.frame_times(), recording.size
        real = recording.read(times[0], times[-1])

    def counts(x, y):
        return np.bincount(y.astype(int) * width + x.astype(int), minlength=width * height)

    ours = evtools.Simulator()(frames, times)
    fps = 1e6 / np.diff(times).mean()
    made = [(ours.x, ours.y)] + [
        eventcv.simulate(frames, fps=fps, **settings).numpy().T[:2]
        for settings in ({}, THEIRS["ideal"])
    ]
    mine, usual, ideal = (np.corrcoef(counts(real.x, real.y), counts(*xy))[0, 1] for xy in made)
    work = f"correlation of pixels' counts with {path.stem}'s own, {len(frames)} frames"
    print_row(work, f"{mine:.2f}", f"eventcv {usual:.2f}, or {ideal:.2f} if ideal")
