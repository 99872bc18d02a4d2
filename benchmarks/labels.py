"""Writing and reading labels, and `export` beside a plain h5py and OpenCV script."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
from timing import Process, print_ratio, print_row, race

import evtools
from evtools.core.labels import Labels
from evtools.formats.labels.writing import write_labels

PLAIN = Path(__file__).with_name("plain_export.py")
BOXES_A_FRAME = 6
LEAST_FRAMES_A_SECOND = 20_000


def labels(data):
    _json(data.work / "labels.json")
    _export(data)


def _random_labels(name, size, times):
    random, n = np.random.default_rng(0), BOXES_A_FRAME * len(times)
    corners = np.sort(random.uniform(0, size, (n, 2, 2)), axis=1).reshape(n, 4)
    boxes = evtools.Boxes(
        times.repeat(BOXES_A_FRAME),
        corners.astype(np.float32),
        score=random.random(n, np.float32),
        class_id=(classes := random.integers(2, size=n)),
        source=np.full(n, "yolo11n", object),
        class_name=np.array(["person", "car"], object)[classes],
        is_pseudo=np.ones(n, np.uint8),
        votes=np.ones(n, np.uint8),
        n_events=random.integers(1000, size=n),
    )
    return Labels(name, size, times, boxes)


def _json(file, n_frames=30_000):
    given = _random_labels("drive", (1280, 720), np.arange(n_frames) * 33_333)
    contenders = {
        "write": lambda: write_labels([given], file, force=True),
        "read": lambda: evtools.load_labels(file),
    }
    rates = {name: n_frames / seconds for name, seconds in race(contenders, 3).items()}
    (back,) = evtools.load_labels(file)
    assert np.allclose(back.boxes.descriptor[:, :4], given.boxes.descriptor, atol=1e-3)
    assert len(json.loads(file.read_text())["images"]) == n_frames
    file.unlink()
    met = rates["write"] >= LEAST_FRAMES_A_SECOND
    print_row(
        "write JSON, 6 boxes a frame", f"{rates['write']:,.0f} frames/s", target="20,000", met=met
    )
    print_row("read that JSON", f"{rates['read']:,.0f} frames/s")


def _export(data):
    video, source = data.media / "vtest.avi", data.work / "vtest_labelled.h5"
    if not source.exists():
        with evtools.open(video) as recording:
            given = _random_labels("vtest", recording.size, recording.frame_times())
        write_labels([given], file := data.work / "vtest.json", force=True)
        evtools.simulate(video, source, labels=file, upsample="off", force=True)
    ours, theirs = data.work / "exported", data.work / "exported_plainly"

    def run(folder, *command):
        shutil.rmtree(folder, ignore_errors=True)
        return Process(*command)

    def export(kind, *more):
        return run(
            ours, "evtools", "export", source, "-o", ours, "--input", kind, "--val", 0, *more
        )

    for kind in "binary", "frames":
        contenders = {
            "evtools": lambda kind=kind: export(kind),
            "h5py and OpenCV": lambda kind=kind: run(
                theirs, sys.executable, PLAIN, source, theirs, kind
            ),
        }
        best = race(contenders, 3 if kind == "binary" else 2)
        pairs = zip(*(sorted(each.glob("images/train/*")) for each in (ours, theirs)), strict=True)
        for pair in list(pairs)[::20]:
            assert np.array_equal(*(cv2.imread(str(file)) for file in pair)), pair
        print_ratio(f"export {kind}, 795 pictures of 768x576", best, 2)
        sizes = [
            sum(f.stat().st_size for f in each.rglob("*.png")) / 1e6 for each in (ours, theirs)
        ]
        print_row("  their size", *(f"{size:.0f} MB" for size in sizes))
        short, whole = (export(kind, *more).megabytes for more in (["--end", "8s"], []))
        print_row("  memory at a tenth, and at all", f"{short:.0f} MB, {whole:.0f} MB")
    for folder in ours, theirs:
        shutil.rmtree(folder)
