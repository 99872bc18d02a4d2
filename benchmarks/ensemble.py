"""`pseudolabel` apart from inference: what merging gains, its speed, and the job's memory."""

import shutil
import sys
from itertools import chain, islice, repeat
from pathlib import Path

import av
import numpy as np
from timing import Process, print_row, race

import evtools
from evtools import Ensemble

sys.path.append(str(Path(__file__).parents[1]))

from tests.builders.crowd import crowd, fallible, truth_of, write_numbered_frames

WAYS = {
    "NMS": Ensemble(),
    "--min-votes 2": Ensemble(min_votes=2),
    "--merge wbf": Ensemble(merge="wbf"),
    "--temporal": Ensemble(temporal=True),
    "--merge wbf --temporal": Ensemble(merge="wbf", temporal=True),
}


def ensemble(data):
    work = data.work / "ensemble"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    gains(work)
    faces(data, work)
    merging(work)
    on_video(data, work)
    on_events(data, work)


def gains(work, n_frames=1_000):
    source, scores = write_numbered_frames(work / "crowd.npy", n_frames), {}
    for seed in range(100, 105):
        scene = crowd(n_frames, seed)
        members = [fallible(name, scene, [seed, number]) for number, name in enumerate("ab")]
        runs = {f"detector {each.name} alone": ([each], Ensemble()) for each in members}
        runs |= {f"both, {name}": (members, way) for name, way in WAYS.items()}
        for name, (detectors, way) in runs.items():
            report = evtools.pseudolabel(source, None, detectors, way, fps=25, cache=work / "saved")
            figures = evtools.evaluate(report.labels, truth_of(scene, "crowd"))
            scores.setdefault(name, []).append((figures["ap50"], figures["map"]))
    for name, figures in scores.items():
        ap50, mean_ap = 100 * np.array(figures).T
        result = f"AP50 {ap50.mean():.1f} ({ap50.min():.1f} to {ap50.max():.1f})"
        print_row(f"generated scenes, {name}", f"{result}, mAP {mean_ap.mean():.1f}")


def faces(data, work):
    detectors = ["mtcnn", f"yunet:{data.models}/yunet_n_dynamic.onnx"]
    video = data.media / "carphone_pristine.mp4"
    labels = evtools.pseudolabel(video, None, detectors, cache=False).labels[0]
    n_single = sum(len(labels.at(t)) == 1 for t in labels.times)
    result = f"{n_single} of {len(labels.times)}"
    print_row("carphone, frames with exactly one face", result, target="118", met=n_single >= 118)


def merging(work, n_frames=20_000):
    source, scene = write_numbered_frames(work / "long.npy", n_frames), crowd(n_frames, 0)
    members = [fallible(name, scene, number) for number, name in enumerate("ab")]
    for name in "NMS", "--merge wbf --temporal":

        def merge(way=WAYS[name]):
            keywords = {"fps": 25, "cache": work / "saved", "force": True}
            return evtools.pseudolabel(source, work / "long.json", members, way, **keywords)

        merge()
        assert merge().n_inferred == 0
        print_rate(f"merging again to JSON, generated, {name}", n_frames, race({0: merge}, 3)[0])


def on_video(data, work):
    """With a real detector, on a video and on ten copies of it."""
    model, peaks = data.models / "yolo-test.pt", {}
    for n_frames in 795, 7_950:
        video = write_looped(data.media / "vtest.avi", work / f"{n_frames}.mp4", n_frames)
        options = "-d", model, "--cache", work / "saved", "--conf", "0.5", "--force"
        command = "evtools", "pseudolabel", video, *options, "-o", work / "video.json"
        peaks[n_frames] = Process(*command).megabytes

        def merge(video=video):
            keywords = {"conf": 0.4, "cache": work / "saved", "force": True}
            assert not evtools.pseudolabel(video, work / "v.json", model, **keywords).n_inferred

        best = race({"Python": merge, "command": lambda line=command: Process(*line)}, 3)
        for way, seconds in best.items():
            print_rate(
                f"merging again to JSON, {n_frames:,} frames of video, {way}", n_frames, seconds
            )
    short, long = peaks.values()
    result = f"{short:.0f} and {long:.0f} MB"
    print_row("peak memory, 795 and 7,950 frames", result, target="flat", met=long < 1.1 * short)


def on_events(data, work):
    packed = work / "vtest.h5"
    n_events = evtools.simulate(data.media / "vtest.avi", packed).n_events
    for what, window_us in (f"counting {n_events / 1e6:.0f}M events", 50_000), ("no counts", None):

        def merge(window_us=window_us):
            keywords = {"conf": 0.4, "cache": work / "saved", "event_window_us": window_us}
            model, output = data.models / "yolo-test.pt", work / "v.json"
            evtools.pseudolabel(packed, output, model, force=True, **keywords)

        merge()
        print_rate(f"merging again to JSON, 795 packed frames, {what}", 795, race({0: merge}, 3)[0])


def write_looped(source, path, n_frames):
    with av.open(source) as video:
        frames = [frame.reformat(384, 288, "yuv420p") for frame in video.decode(video=0)]
    with av.open(path, "w") as output:
        stream = output.add_stream("mpeg4", 10, width=384, height=288, bit_rate=10**6)
        for number, frame in enumerate(islice(chain.from_iterable(repeat(frames)), n_frames)):
            frame.pts = number
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def print_rate(work, n_frames, seconds):
    rate = n_frames / seconds
    print_row(work, f"{rate:,.0f} frames/s", target="5,000", met=rate >= 5_000)
