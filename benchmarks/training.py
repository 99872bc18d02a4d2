"""What trained detectors score, and how fast they are fed and run."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from grafting import road, trained
from timing import Process, print_row, race

import evtools

EXAMPLES = Path(__file__).parents[1] / "examples/detector"
ONE_CORE = "--threads", 1


def labelled_road(data):
    if not (folder := data.work / "road-labelled").exists():
        evtools.pseudolabel(road(data), f"{folder}/", data.models / "yolo-test.pt", conf=0.5)
    return folder


def detector(data, name, *arguments, target=None):
    """Prints the run's score, and returns its folder."""
    folder = data.work / f"detector-{''.join(filter(str.isalnum, name))}"
    process = Process("evtools", "detect", "train", *arguments, "-o", folder, "-f")
    report = json.loads((folder / "report.json").read_text())
    scores = report["scores"]["detector"]
    classes = ", ".join(f"{key} {100 * each:.1f}" for key, each in scores["per_class"].items())
    print_row(
        f"{name}: {report['n_train']} examples, {report['n_steps']:,} steps",
        f"AP50 {100 * scores['ap50']:.1f} ({classes}) on {sum(scores['n_truth'].values())} boxes",
        f"waits {report['data_wait']:.1%}",
        f"{process.seconds / 60:.1f} min, {process.megabytes:.0f} MB",
        target or "",
        100 * scores["ap50"] >= (target or 0),
    )
    return folder


def check_agreement(run, paths, output):
    """The report with `detect run` and `eval`, and ONNX with `detect run`."""
    import onnxruntime

    found = evtools.detect(run, paths, output / "found.json", force=True)
    truth = [labels for path in paths for labels in evtools.load_labels(path)]
    ap50 = evtools.evaluate(output / "found.json", truth)["ap50"]
    reported = json.loads((run / "report.json").read_text())["scores"]["detector"]["ap50"]
    print_row(
        "AP50 by `detect run` and `eval`", f"{100 * ap50:.4f}", f"report {100 * reported:.4f}"
    )
    labels, path = max(zip(found, paths, strict=True), key=lambda each: len(each[0].boxes))
    evtools.export_onnx(run, output / "run.onnx", size=labels.size, force=True)
    session, gaps = onnxruntime.InferenceSession(output / "run.onnx"), []
    dataset = evtools.BoxDataset(path, evtools.Run(run).input)
    for index in range(len(dataset)):
        corners = session.run(None, {"input": dataset[index][0][None].numpy()})[0]
        boxes = labels.at(dataset.origin(index)[1])
        gaps += abs(corners - boxes.descriptor[boxes.score >= 0.25, :4]).max(axis=1).tolist()
    print_row(f"ONNX against the run, {len(gaps)} boxes", f"within {max(gaps):.4f} px")


def routes(data):
    scenes, model = labelled_road(data), data.models / "yolo-test.pt"
    default = detector(data, "checkpoint", scenes, "--model", model, target=60)
    held_out = [scenes / f"{name}.h5" for name in evtools.Run(default).history.held_out]
    check_agreement(default, held_out, data.work)
    detector(data, "from scratch", scenes, *ONE_CORE)
    detector(
        data,
        "checkpoint, voxel",
        scenes,
        "--model",
        model,
        "--input",
        "voxel",
        "--steps",
        800,
        *ONE_CORE,
    )
    graft = trained(data, "graft alone", scenes, "--no-controls")
    tuned = detector(data, "graft, fine-tuned", scenes, "--model", graft, *ONE_CORE)
    check_agreement(tuned, held_out, data.work)


def faces(data):
    """At the video's own size, as the recipe's would double it."""
    if not (labelled := data.work / "carphone-labelled.h5").exists():
        evtools.simulate(data.media / "carphone_pristine.mp4", events := data.work / "carphone.h5")
        yunet = f"yunet:{data.models / 'yunet_n_dynamic.onnx'}"
        evtools.pseudolabel(events, labelled, ["mtcnn", yunet])
    short = "--epochs", 33, "--epoch-size", 160, "--image-size", 176, "--crop", 160
    detector(data, "carphone, `--recipe ms-evs`", labelled, "--recipe", "ms-evs", *short, *ONE_CORE)


def bands(data):
    Process(sys.executable, EXAMPLES / "bands.py", "-o", data.work / "bands")
    for row in json.loads((data.work / "bands/runs/table.json").read_text()):
        print_row(f"shapes in ir alone: {row['run']}", f"AP50 {100 * row['ap50']:.1f}")
    process = Process(sys.executable, EXAMPLES / "walk.py", "-o", folder := data.work / "walk")
    ap50 = 100 * evtools.evaluate(folder / "predicted.json", folder / "test.h5")["ap50"]
    cells = f"AP50 {ap50:.1f}", "", f"{process.seconds:.0f} s", "300 s"
    print_row("the walk-through", *cells, process.seconds < 300)


def their_dataset(folder, side, **changes):
    from evtools.learn.ultralytics import tamed

    with tamed(), redirect_stdout(sys.stderr):
        from ultralytics.cfg import get_cfg
        from ultralytics.data import build_yolo_dataset

        settings = get_cfg(overrides={"imgsz": side, **changes})
        facts = {"names": {0: "person", 1: "car"}, "nc": 2, "channels": 1}
        return build_yolo_dataset(settings, str(folder / "images/train"), 8, facts)


def loading(data):
    """On one core and in random order. Both sides scale to 384 and give crops of 384x384."""
    import cv2
    import torch

    threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    scenes, exported = labelled_road(data), data.work / "road-exported"
    evtools.export(scenes, exported, val=0, force=True)
    plain = {"mosaic": 0.0, "hsv_h": 0.0, "hsv_s": 0.0, "hsv_v": 0.0}
    ours = partial(evtools.BoxDataset, scenes, image_size=384, threads=1)
    square = evtools.Augmentation((384, 384))
    datasets = {
        "binary frames": ours(augmentation=square),
        "binary frames, the default crop": ours(augmentation=evtools.Augmentation()),
        "binary frames, turned": ours(augmentation=evtools.Augmentation((384, 384), degrees=15)),
        "voxel grids, the default crop": ours(evtools.NetworkInput(), evtools.Augmentation()),
        "its defaults": their_dataset(exported, 384),
        "no mosaic or jitter": their_dataset(exported, 384, **plain),
    }
    order = np.random.default_rng(0).permutation(min(map(len, datasets.values()))).tolist()
    best = race({k: partial(_take, each, order) for k, each in datasets.items()}, 5)
    rates = {name: len(order) / seconds for name, seconds in best.items()}
    theirs = {name: rates.pop(name) for name in list(rates)[-2:]}
    peer = ", ".join(f"{rate:,.0f} with {name}" for name, rate in theirs.items())
    for name, rate in rates.items():
        ratio = rate / max(theirs.values())
        goal = ("2x", ratio >= 2) if name == "binary frames" else ()
        print_row(f"`BoxDataset`, {name}", f"{rate:,.0f} a second", peer, f"{ratio:.1f}x", *goal)
    torch.set_num_threads(threads[0])
    cv2.setNumThreads(threads[1])
    model = data.models / "yolo-test.pt"
    for kind in "voxel", "histogram":
        output = data.work / "detector-waiting"
        report = evtools.train_detector(
            scenes, output, model, kind, steps=30, val_share=0, force=True
        )
        wait = report["data_wait"]
        print_row(f"a step's wait for {kind} data", f"{wait:.1%}", "", "", "10%", wait < 0.1)


def _take(dataset, order):
    for index in order:
        dataset[index]


def detecting(data):
    """`detect run` on a file and a pipe."""
    run = data.work / "detector-briefly"
    model = data.models / "yolo-test.pt"
    evtools.train_detector(labelled_road(data), run, model, steps=100, force=True)
    for n_events in 5_000_000, 50_000_000:
        source, output = data.davis.file("evt3", n_events)[0], data.work / "found.json"
        command = shlex.join(["evtools", "detect", "run", str(run), "-o", str(output), "-f"])
        piped = f"evtools convert {shlex.quote(str(source))} -o - | {command} -"
        for name, line in {"file": f"{command} {shlex.quote(str(source))}", "pipe": piped}.items():
            process = Process("sh", "-c", line)
            n_windows = len(json.loads(output.read_text())["images"])
            result = f"{process.seconds:.1f} s, {process.megabytes:.0f} MB"
            print_row(f"`detect run`, {n_windows:,} windows from a {name}", result)
