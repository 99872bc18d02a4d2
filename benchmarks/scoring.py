"""`eval` beside plain pycocotools, and what `--boxes` adds to `render`."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import Process, print_ratio, print_row, race

import evtools

EVTOOLS = Path(sys.executable).with_name("evtools")
_PLAIN = """
import json, sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
scorer = COCOeval(COCO(sys.argv[2]), COCO(sys.argv[1]), "bbox")
scorer.evaluate(), scorer.accumulate(), scorer.summarize()
open(sys.argv[3], "w").write(json.dumps(scorer.stats[:3].tolist()))
"""


def scoring(data):
    _score(data.work, "20,000 frames, 2 classes", 20_000, 2, n_false=3, as_pictures=False)
    _score(data.work, "3,000 pictures, 20 classes", 3_000, 20, n_false=20, as_pictures=True)
    _draw(data)


def _score(work, title, n_images, n_classes, n_false, as_pictures):
    files = work / "predicted.json", work / "truth.json"
    for file, labels in zip(files, _scene(n_images, n_classes, n_false, as_pictures), strict=True):
        file.write_text(json.dumps(labels))
    stats, runs = work / "stats.json", {}

    def run(name, *command):
        runs[name] = Process(*command)
        return runs[name]

    ours = "sh", "-c", '"$1" eval "$2" "$3" --json > "$0"', work / "ours.json", EVTOOLS, *files
    contenders = {
        "evtools": partial(run, "evtools", *ours),
        "pycocotools": partial(run, "pycocotools", sys.executable, "-c", _PLAIN, *files, stats),
    }
    print_ratio(f"eval, {title}", race(contenders, 1), 2)
    found = json.loads((work / "ours.json").read_text())
    figures = [found[key] for key in ("map", "ap50", "ap75")]
    gap = abs(np.subtract(figures, json.loads(stats.read_text()))).max()
    peaks = [f"{runs[name].megabytes:.0f} MB" for name in contenders]
    print_row("its peak memory and figures", *peaks, f"differ by {gap:.0e}", "1e-12", gap < 1e-12)


def _scene(n_images, n_classes, n_false, as_pictures):
    """Four objects an image, most of them found and some twice. float32 holds every number."""
    random = np.random.default_rng(0)

    def scattered(n):
        boxes = np.hstack([random.uniform(0, 500, (n, 2)), random.uniform(20, 120, (n, 2))])
        return np.column_stack([random.integers(1, [n_images + 1, n_classes + 1], (n, 2)), boxes])

    true = scattered(4 * n_images)
    found = true[random.integers(len(true), size=len(true) * 3 // 2)]
    found[:, 2:] = abs(found[:, 2:] + random.normal(0, 4, (len(found), 4)))
    predicted = np.vstack([found, scattered(n_false * n_images)])
    scores = random.integers(0, 512, len(predicted)) + 400 * (
        np.arange(len(predicted)) < len(found)
    )
    images = [
        {"id": n + 1, "width": 640, "height": 640, "file_name": f"{n}.png"}
        | ({} if as_pictures else {"recording": f"drive{n // 1000}", "t_us": n % 1000 * 50_000})
        for n in range(n_images)
    ]
    categories = [{"id": n + 1, "name": f"class {n}"} for n in range(n_classes)]
    for rows, weights in (predicted, scores / 1024), (true, np.ones(len(true))):
        values = zip((np.rint(rows * 4) / 4).tolist(), weights.tolist(), strict=True)
        annotations = [
            {"id": n, "image_id": int(image), "category_id": int(kind), "bbox": box}
            | {"area": box[2] * box[3], "iscrowd": 0, "score": score}
            for n, ((image, kind, *box), score) in enumerate(values, 1)
        ]
        yield {"images": images, "categories": categories, "annotations": annotations}


def _draw(data):
    """Five boxes in each window."""
    random = np.random.default_rng(0)
    for name in "aedat4/davis346_street.aedat4", "evt3/imx636_evk4.raw":
        source = data.recordings / name
        with evtools.open(source) as recording:
            size, t = recording.size, recording.read().t
        step_us = int(t[-1] - t[0]) // 300
        times = np.arange(t[0], t[-1], step_us).repeat(5)
        corners = random.uniform(0, 0.7, (len(times), 2)) * size
        boxes = evtools.Boxes(
            times,
            np.hstack([corners, corners + np.divide(size, 5)]),
            score=random.uniform(0.5, 1, len(times)),
            class_name=np.full(len(times), "person", object),
        )
        labels = evtools.Labels.of("", size, boxes)
        for suffix in "mp4", "gif":
            windows = evtools.Windows(step_us)
            render = partial(
                evtools.render, source, data.work / f"boxes.{suffix}", windows=windows, force=True
            )
            best = race({"boxes": partial(render, boxes=labels), "plain": render}, 3)
            print_row(
                f"render --boxes, 300 windows of {size[0]}x{size[1]} to .{suffix}",
                f"{best['boxes']:.2f} s",
                f"without {best['plain']:.2f} s",
                f"+{(best['boxes'] - best['plain']) / 300 * 1e3:.1f} ms a picture",
            )
