"""Decoding RAW, packing, voxelizing and rendering."""

import shutil
import sys
from functools import partial
from pathlib import Path

import av
import eventcv
import h5py
import numpy as np
from evutils.io import EventReader
from evutils.io.stream import EventStreamer
from streams import check_events, check_file, check_grid, chunks, drain
from timing import Process, print_ratio, print_row, race
from tonic.functional import to_voxel_grid_numpy
from tonic.transforms import ToVoxelGrid

import evtools

HERE = Path(__file__).parent


def kernel(data):
    for stream, count, bins in [
        (data.davis, 25_000, 10),
        (data.street, 25_000, 10),
        (data.dense, 250_000, 5),
    ]:
        events, size = stream.events(0, count), stream.size
        t, x, y, p = (events[name].astype(np.int64) for name in "txyp")
        ours = evtools.Events(t, x, y, p)
        theirs = eventcv.from_numpy(np.stack([x, y, t, p], 1), sensor_size=size, time_unit="us")
        signed = np.rec.fromarrays([t, x, y, 2 * p - 1], names="t,x,y,p")
        check_grid(evtools.voxel_grid(ours, size, bins), events)
        calls = {
            "evtools": partial(evtools.voxel_grid, ours, size, bins),
            "eventcv": partial(_eventcv_grid, theirs, bins, int(t[-1]) + 1),
            "tonic transform": partial(ToVoxelGrid((*size, 2), bins), signed),
            "tonic function": partial(to_voxel_grid_numpy, signed, (*size, 2), bins),
        }
        best = race({name: partial(_repeat, call, 25) for name, call in calls.items()}, 15)
        work = f"`voxel_grid`, {stream.name}, {count:,} events, {bins} bins"
        for peer, target in ("eventcv", 3), ("tonic transform", 6), ("tonic function", 6):
            print_ratio(work, {name: best[name] for name in ("evtools", peer)}, target, 25 * count)


def _eventcv_grid(events, bins, span_us):
    return events.voxel(bins=bins, window_us=span_us).numpy()


def _repeat(call, times):
    for _ in range(times):
        call()


def decode(data):
    for encoding, target in ("evt2", 1.2), ("evt3", 1.5):
        for stream in data.dense, data.davis, data.sparse:
            path, n_events = stream.file(encoding, data.n_events // 5)
            check_file(stream, path, n_events)
            contenders = {
                "evtools": partial(drain, chunks, path),
                "evutils streamer": partial(drain, EventStreamer, path),
                "evutils reader": partial(drain, EventReader, path, n_events=2**20),
            }
            work = f"decode {encoding.upper()}, {stream.name}"
            print_ratio(work, race(contenders, 7), target, n_events)


def voxelize(data):
    ours, theirs = data.work / "voxels.h5", data.work / "peer.h5"
    for stream, count in (data.dense, []), (data.davis, [25_000]):
        path, n_events = stream.file("evt3", data.n_events)
        options = ["--count", *count] if count else []
        peer = [sys.executable, HERE / "eventcv_voxelize.py", path, theirs, *count]
        contenders = {
            "evtools": _evtools("voxelize", path, ours, *options),
            "eventcv + h5py": partial(Process, *peer, output=theirs),
        }
        best = race(contenders, 2)
        with h5py.File(ours) as file:
            edges = np.r_[0, np.cumsum(file["n_events"])]
            assert edges[-1] == n_events
            for number in np.linspace(0, len(edges) - 2, 5).astype(int):
                check_grid(file["voxels"][number], stream.events(*edges[number : number + 2]))
        windows = f"{count[0]:,} events" if count else "50 ms"
        print_ratio(f"`voxelize`, {stream.name}, windows of {windows}", best, 5)


def _evtools(command, source, output, *options):
    return partial(Process, "evtools", command, source, "-o", output, *options, output=output)


def pack(data):
    ours, theirs = data.work / "packed.h5", data.work / "peer.h5"
    for stream in data.dense, data.sparse:
        path, n_events = stream.file("evt3", data.n_events)
        contenders = {
            "evtools": _evtools("pack", path, ours),
            "eventcv": partial(Process, "eventcv", "convert", path, theirs, output=theirs),
        }
        best = race(contenders, 2)
        check_events(stream, _read_with_h5py(ours), n_events)
        print_ratio(f"`pack`, {stream.name}", best, 4)
        size, peer_size = (output.stat().st_size / n_events for output in (ours, theirs))
        work = f"`pack`, {stream.name}, bytes an event"
        print_row(work, f"{size:.2f}", f"eventcv {peer_size:.2f}", "", "3.5", size <= 3.5)
        _read_packed(stream, ours, n_events)


def _read_with_h5py(path):
    with h5py.File(path) as file:
        group = file["device0/events"]
        for start in range(0, len(group["ts"]), 2**21):
            ts, x, y, p = (group[name][start : start + 2**21] for name in ("ts", "xs", "ys", "ps"))
            yield np.rint(ts * 1e6).astype(np.int64), x, y, p


def _read_packed(stream, path, n_events):
    contenders = {
        "evtools": partial(drain, chunks, path),
        "h5py": partial(drain, _read_with_h5py, path),
    }
    print_ratio(f"read the packed file, {stream.name}", race(contenders, 1), n_events=n_events)
    with evtools.open(path) as recording:
        span_us = n_events // len(stream.period) * stream.period_us
        length_us = span_us * 25_000 // n_events
        starts = recording.clock_time("0s") + np.random.default_rng(0).integers(span_us, size=500)
        best = race({"evtools": lambda: [len(recording.read(t, t + length_us)) for t in starts]}, 3)
    work = f"random windows of about 25,000 events from it, {stream.name}"
    print_row(work, f"{len(starts) / best['evtools']:,.0f} a second")


def render(data):
    # eventcv takes minutes over a GIF of 1280x720, so GIFs get the smaller sensor.
    for suffix, stream, n_events in (
        ("mp4", data.sparse, 3_000_000),
        ("gif", data.davis, 20_000_000),
    ):
        path, n_events = stream.file("evt3", n_events)
        ours, theirs = data.work / f"render.{suffix}", data.work / f"peer.{suffix}"
        faery = [sys.executable, HERE / "faery_render.py", path, theirs]
        commands = {"faery": faery}
        if suffix == "gif" or shutil.which("ffmpeg"):
            commands["eventcv"] = ["eventcv", "render", path, theirs, "--dt-ms", 50]
        else:
            print("eventcv needs ffmpeg on PATH to write MP4, and is left out", file=sys.stderr)
        peers = {name: partial(Process, *words, output=theirs) for name, words in commands.items()}
        best = race({"evtools": _evtools("render", path, ours)}, 3) | race(peers, 1)
        n_frames = _check_video(ours, stream.events(0, n_events))
        work = f"`render` to {suffix.upper()}, {stream.name}, {n_frames} frames"
        print_ratio(work, best, 2)
        if suffix == "mp4":
            tuned = {"faery ultrafast": partial(Process, *faery, "ultrafast", output=theirs)}
            print_ratio(work, {"evtools": best["evtools"]} | race(tuned, 2))


def _check_video(path, events):
    edges = np.searchsorted(events["t"], np.arange(0, events["t"][-1] + 50_001, 50_000))
    with av.open(path) as video:
        for frame, first, stop in zip(video.decode(video=0), edges[:-1], edges[1:], strict=True):
            white = frame.to_ndarray(format="gray") > 127
            expected = np.zeros_like(white)
            expected[events["y"][first:stop], events["x"][first:stop]] = True
            assert (white != expected).sum() <= 0.01 * expected.sum(), "the video is wrong"
    return len(edges) - 1


def start(data):
    commands = {"evtools": ["evtools", "--help"], "click": [sys.executable, "-c", "import click"]}
    best = race({name: partial(Process, *words) for name, words in commands.items()}, 20)
    ours, click = (f"{best[name] * 1e3:.0f} ms" for name in commands)
    ratio = best["evtools"] / best["click"]
    result = f"{ratio:.1f}x its time"
    print_row("`evtools --help`", ours, f"`import click` {click}", result, "3x", ratio <= 3)


def small(data):
    """Files as the cameras wrote them, where start-up is much of the time."""
    ours, theirs = data.work / "small.h5", data.work / "peer.h5"
    for stream in data.street, data.sparse:
        path = stream.source
        peers = {
            "voxelize": [sys.executable, HERE / "eventcv_voxelize.py", path, theirs],
            "pack": ["eventcv", "convert", path, theirs],
        }
        for command, peer in peers.items():
            contenders = {
                "evtools": _evtools(command, path, ours),
                "eventcv": partial(Process, *peer, output=theirs),
            }
            print_ratio(f"`{command}` of `{path.name}`", race(contenders, 2))
    for path in data.davis.source, data.street.source:
        contenders = {
            "evtools": partial(drain, chunks, path),
            "eventcv": partial(eventcv.load, str(path)),
        }
        print_ratio(f"read `{path.name}`", race(contenders, 20), n_events=drain(chunks, path))
