"""What grafts score on scenes that they never saw, through the commands that users type."""

import csv
import json

from timing import Process, print_row

import evtools


def road(data):
    if not (folder := data.work / "road").exists():
        evtools.simulate(data.media / "roadscene/visible", folder, motion="saccade")
    return folder


def trained(data, name, *arguments, teacher=None):
    """Prints the run's scores, and returns its folder."""
    folder = data.work / f"graft-{''.join(filter(str.isalnum, name))}"
    model = teacher or data.models / "yolo-test.pt"
    process = Process(
        "evtools", "graft", "train", *arguments, "--teacher", model, "-o", folder, "-f"
    )
    report = json.loads((folder / "report.json").read_text())
    scores = {key: f"{100 * each['ap50']:.1f}" for key, each in report["scores"].items()}
    graft = report["scores"]["graft"]
    print_row(
        f"{name}: {report['n_train']} pairs, {report['n_steps']:,} steps",
        f"AP50 {scores.pop('graft')} on {sum(graft['n_truth'].values())} boxes",
        ", ".join(f"{key} {score}" for key, score in scores.items()),
        f"{process.seconds / 60:.1f} min, {process.megabytes:.0f} MB",
    )
    return folder


def progress_of(folder):
    with (folder / "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["ap50"]]
    return [(100 * float(row["ap50"]), float(row["seconds"])) for row in rows]


def recipes(data):
    default = trained(data, "RoadScene events", road(data))
    held_out = json.loads((default / "report.json").read_text())["held_out_times"]
    paths = [road(data) / f"{name}.h5" for name in held_out]
    truth = evtools.pseudolabel(paths, None, data.models / "yolo-test.pt", conf=0.5, cache=False)
    ap50 = 100 * evtools.evaluate(evtools.detect(default, paths), truth.labels)["ap50"]
    print_row(
        "that run by `detect run`, against `pseudolabel`",
        f"AP50 {ap50:.1f}",
        "",
        "",
        65,
        ap50 >= 65,
    )

    paper = trained(data, "`--recipe paper`", road(data), "--recipe", "paper", "--no-controls")
    overtaking(data, default, paper)


def overtaking(data, default, paper):
    """A default run is first scored too late to tell, so this makes one that is short enough."""
    best, theirs = max(progress_of(paper), key=lambda each: each[0])
    pace = json.loads((default / "report.json").read_text())
    steps = int(theirs / 7 * pace["n_steps"] / pace["seconds"])
    short = trained(data, "the default, cut short", road(data), "--steps", steps, "--no-controls")
    ap50, ours = progress_of(short)[-1]
    cells = f"{ap50:.1f} after {ours:.0f} s", f"paper {best:.1f} after {theirs:.0f} s"
    is_met = ap50 >= best and theirs >= 5 * ours
    print_row("the paper recipe's best AP50", *cells, f"{theirs / ours:.1f}x", "5x", is_met)


def grafts(data):
    """Other windows, sensors and teachers."""
    short = "--steps", 600
    trained(data, "RoadScene events, short", road(data), *short, "--no-controls")
    trained(
        data, "the same, `--context 0s`", road(data), *short, "--context", "0s", "--no-controls"
    )
    if not (bikes := data.work / "bikes.h5").exists():
        evtools.simulate(data.media / "bikes.mp4", bikes)
    for name, options in {"default": (), "`--context 0s`": ("--context", "0s")}.items():
        trained(
            data, f"bikes.mp4, {name}", bikes, *short, *options, "--val-share", 0.3, "--no-controls"
        )
    pictures = data.media / "roadscene"
    trained(data, "RoadScene thermal", pictures / "visible", "--paired", pictures / "thermal")
    trained(data, "davis346_street", data.street.source)
    options = "--image-size", 384, "--steps", 200, "--every", 3, "--classes", "person,car"
    trained(
        data, "DETR on RoadScene events", road(data), *options, teacher="hf:facebook/detr-resnet-50"
    )
