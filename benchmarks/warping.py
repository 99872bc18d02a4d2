"""What `pack --align` adds to `pack`, and stacking bands across devices."""

import json
import sys
from functools import partial
from pathlib import Path

import cv2
import h5py
import numpy as np
from timing import Process, print_row, race

import evtools

EVTOOLS = Path(sys.executable).with_name("evtools")
OFFSET_US, DRIFT_PPM = 1_234, 40
MAX_ADDED = 0.5


def warping(data):
    davis = data.recordings / "aedat4/davis346_street.aedat4"
    long = {s.name: s.file("evt3", data.n_events // 10)[0] for s in (data.dense, data.sparse)}
    packed = data.work / "long.h5"
    evtools.pack(data.davis.file("evt3", data.n_events // 20)[0], packed, force=True)
    cases = {
        **{f"long RAW, {name}": [path, path] for name, path in long.items()},
        "long HDF5, where only warping would load numba": [packed, packed],
        "small AEDAT 4, with frames": [davis, davis],
        "small RAW": [data.sparse.source] * 2,
        "small AEDAT 4, events alone": [data.davis.source] * 2,
    }
    for name, sources in cases.items():
        _pack(name, sources, data.work)
    # It begins with the video, so that --end cuts the same frames with and without a rig.
    evtools.convert(davis, zeroed := data.work / "zeroed.h5", zero_time=True, force=True)
    video = [zeroed, data.media / "vtest.avi"]
    _pack("a DAVIS346 and 100 frames of 768x576 video", video, data.work, end="10s")
    _pack("60 frames of 768x576 video, twice", video[1:] * 2, data.work, end="6s")
    evtools.convert(data.sparse.source, fine := data.work / "fine.h5", zero_time=True, force=True)
    _pack("a DAVIS346 whose 59 frames grow to 1280x720", [fine, zeroed], data.work)
    evtools.pack([packed, packed], data.work / "two.h5", align=evtools.Rig(np.eye(3)), force=True)
    _stack(data.work / "two.h5", data.work)


def _pack(name, sources, work, **timing):
    output, rig = work / "warped.h5", work / "rig.json"
    homography = _write_rig(rig, sources)
    command = [EVTOOLS, "pack", *sources, "-o", output, *(f"--{k}={v}" for k, v in timing.items())]
    run = partial(Process, *command, output=output)
    call = partial(evtools.pack, sources, output, force=True, **timing)
    for way, plain, aligned in [
        ("command", run, partial(run, "--align", rig)),
        ("Python", call, partial(call, align=rig)),
    ]:
        best = race({"plain": plain, "aligned": aligned}, 3 if "long" in name or timing else 5)
        _check(output, sources[1], homography)
        added = best["aligned"] / best["plain"] - 1
        print_row(
            f"`pack --align`, {name}, {way}",
            f"{best['aligned']:.3f} s",
            f"no rig {best['plain']:.3f} s",
            f"{added:+.0%}",
            f"at most {MAX_ADDED:+.0%}",
            added <= MAX_ADDED,
        )


def _write_rig(path, sources):
    """A mirror, a turn of a degree, a shift and some perspective. A twentieth falls outside."""
    (width, height), before = (evtools.open(source).size for source in sources)
    scale = width / before[0]
    homography = np.array(
        [
            [-scale, 0.017 * scale, 1.02 * width],
            [0.017 * scale, scale, -0.03 * height],
            [0.01 / before[0], 0, 1],
        ]
    )
    clock = {"time_offset_us": OFFSET_US, "clock_drift_ppm": DRIFT_PPM}
    path.write_text(json.dumps({"homography": homography.tolist(), **clock}))
    return homography


def _check(output, other, homography):
    """The first events and the first frame, against the definition and OpenCV's own warp."""
    with evtools.open(other) as given, evtools.open(output, device=1) as found:
        if events := next(given.events(100_000), None):
            u, v, w = homography @ [events.x, events.y, np.ones(len(events))]
            x, y = np.floor(u / w + 0.5), np.floor(v / w + 0.5)
            t = events.t + OFFSET_US + np.floor((events.t - events.t[0]) * DRIFT_PPM / 1e6 + 0.5)
            kept = (x >= 0) & (x < found.size[0]) & (y >= 0) & (y < found.size[1])
            moved = next(found.events(int(kept.sum())))
            assert np.array_equal([moved.x, moved.y], [x[kept], y[kept]])
            assert np.abs(moved.t - t[kept]).max() <= 1
        if frame := next(given.frames(), None):
            expected = np.atleast_3d(cv2.warpPerspective(frame.pixels, homography, found.size))
            assert np.median(cv2.absdiff(next(found.frames()).pixels, expected)) <= 2


def _stack(path, work):
    for job, output in (evtools.voxelize, work / "stack.h5"), (evtools.render, work / "stack.npy"):
        call = partial(job, path, output, force=True)
        apart = [partial(call, bands=[band]) for band in (0, 1)]
        best = race({0: apart[0], 1: apart[1], "both": partial(call, bands=[0, 1])}, 3)
        stacked = h5py.File(output)["voxels"] if output.suffix == ".h5" else np.load(output)
        assert np.array_equal(*np.split(stacked[3], 2)) and stacked[3].any()
        del stacked
        print_row(
            f"`{job.__name__} --bands 0,1` across two devices",
            f"{best['both']:.2f} s",
            f"each band alone {best[0] + best[1]:.2f} s",
            f"{best['both'] / (best[0] + best[1]) - 1:+.0%}",
        )
