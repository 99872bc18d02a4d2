"""What a finished graft scored, in figures, in words and in pictures."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evtools.core.labels import Labels
from evtools.core.units import format_seconds
from evtools.learn.grafting.judging import TEACHER_CONFIDENCE, Judge, as_picture, sure
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.predicting import SHOWN_CONFIDENCE
from evtools.tasks.sheet import Tile

Report = dict[str, Any]
"""As `report.json`."""

_N_SAMPLES = 8
_LISTED_CLASSES = 6
_WIDTH = 96
# A control within this share of the graft's score explains most of it.
_CLOSE = 0.8
_AGAINST = {
    "teacher": f"as agreement with the teacher's boxes above {TEACHER_CONFIDENCE}, since there "
    "are no labels. It is not accuracy",
    "labels": "against the labels",
    "pseudo-labels": "against the labels, which models made in whole or in part",
}


def summary(scores: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if scores is None:
        return None
    per_class = {
        name: each["ap50"] for name, each in scores["per_class"].items() if each["n_truth"]
    }
    n_truth = {name: scores["per_class"][name]["n_truth"] for name in per_class}
    return {
        "ap50": scores["ap50"],
        "map": scores["map"],
        "per_class": per_class,
        "n_truth": n_truth,
    }


def report_text(report: Report) -> str:
    seen = NetworkInput(**report["input"])
    paragraphs = [
        f"A graft of {report['teacher']}, for {_in_words(seen)}. Its front ends at "
        f"{report['front']} and has {report['n_trained']:,} of the {report['n_parameters']:,} "
        f"parameters. It trained on {report['n_train']:,} pairs for {report['n_steps']:,} steps, "
        f"in {report['seconds']:,.0f} s on {report['accelerator']}."
    ]
    scores = report["scores"]
    held_out = f"Held out: {report['held_out']} ({report['n_held_out']:,} pairs)."
    if not report["n_held_out"]:
        paragraphs.append("Nothing was held out, so there is no score.")
    elif not scores:
        what = f"the teacher finds nothing above {TEACHER_CONFIDENCE}"
        cause = what if report["against"] == "teacher" else "the labels have no box"
        paragraphs.append(f"{held_out} There is no score, as {cause} there.")
    else:
        paragraphs.append(f"{held_out} AP50 is measured {_AGAINST[report['against']]}.")
    blocks = [textwrap.fill(each, _WIDTH) for each in paragraphs]
    if scores:
        blocks.append("\n".join(_table(scores, seen)))
        blocks += [textwrap.fill(each, _WIDTH) for each in _cautions(scores)]
    return "\n\n".join(blocks) + "\n"


def _in_words(seen: NetworkInput) -> str:
    if seen.kind == "frames":
        return "another camera's frames"
    length = f"{seen.count:,} events" if seen.count else format_seconds(seen.duration_us or 0)
    context = f", and of {seen.context_bins} over {format_seconds(seen.context_us)}"
    return f"grids of {seen.bins} bins over {length}{context * bool(seen.context_us)}"


def _table(scores: Mapping[str, Any], seen: NetworkInput) -> Iterator[str]:
    titles = {
        "graft": "Graft",
        "teacher": "Teacher, on its own frames",
        "combined": "Graft and teacher combined",
        "ungrafted": "Control: teacher on "
        + ("the other camera" if seen.kind == "frames" else "the events as grey"),
        "shuffled": "Control: short graft on shuffled pairs",
    }
    counts = scores["graft"]["n_truth"]
    names = sorted(counts, key=lambda name: -counts[name])[:_LISTED_CLASSES]
    rows = [["", "AP50", "mAP", *names], ["Boxes to find", f"{sum(counts.values()):,}", ""]]
    rows[1] += [f"{counts[name]:,}" for name in names]
    for key, title in titles.items():
        if each := scores.get(key):
            figures = [each["ap50"], each["map"], *map(each["per_class"].get, names)]
            rows.append([title, *(f"{100 * figure:.1f}" for figure in figures)])
    first, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    for title, *cells in rows:
        yield "  ".join([title.ljust(first), *map(str.rjust, cells, widths, strict=True)])


def _cautions(scores: Mapping[str, Any]) -> Iterator[str]:
    ours = scores["graft"]["ap50"]
    if (n_boxes := sum(scores["graft"]["n_truth"].values())) < 100:
        yield f"With {n_boxes} boxes to find, these figures are rough."
    if ours and "shuffled" in scores and scores["shuffled"]["ap50"] >= _CLOSE * ours:
        yield (
            "The shuffled control comes close, so this score may only show that the scene was "
            "memorised. Hold out other scenes, with --val."
        )
    if "ungrafted" in scores and scores["ungrafted"]["ap50"] >= ours:
        yield "The graft gains nothing over the ungrafted teacher here."


def sample_tiles(judge: Judge, predicted: Sequence[Labels]) -> list[Tile]:
    """Held-out frames with the boxes to find, each beside its input with the graft's."""
    pairs, rows = judge.pairs, judge.pairs.rows
    truth, found = (
        {int(each.recording): each for each in side} for side in (judge.truth, predicted)
    )
    filled = [n for n in judge.numbers if len(truth[rows.scene[n]].at(rows.t[n]))]
    numbers = filled or list(judge.numbers)
    tiles = []
    for place in np.unique(np.linspace(0, len(numbers) - 1, _N_SAMPLES).round().astype(int)):
        number = numbers[place]
        scene, t_us = rows.scene[number], int(rows.t[number])
        title = f"{pairs.scenes[scene].name} at {format_seconds(t_us)}"
        tiles.append(Tile(title, as_picture(pairs.frame(number)), truth[scene].at(t_us)))
        boxes = sure(found[scene], SHOWN_CONFIDENCE).at(t_us)
        tiles.append(Tile("what the graft sees", judge.as_picture(number), boxes))
    return tiles
