"""What a finished run scored, in figures, in words and in pictures."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.labels import Labels
from evtools.core.units import format_seconds
from evtools.core.wording import aligned
from evtools.learn.runs.judging import Judge, sure
from evtools.tasks.predicting import SHOWN_CONFIDENCE
from evtools.tasks.sheet import Tile, draw_sheet

Report = dict[str, Any]
"""As `report.json`."""

TEACHER_CONFIDENCE = 0.5
_N_SAMPLES = 8
_LISTED_CLASSES = 6
_WIDTH = 96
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


def in_words(
    report: Report, opening: str, noun: str, titles: Mapping[str, str], cautions: Iterable[str] = ()
) -> str:
    """`noun` is what it trained on. `titles` name the scores, and the first is the run's own."""
    paragraphs = [
        f"{opening} It trained on {report['n_train']:,} {noun} for {report['n_steps']:,} steps, "
        f"in {report['seconds']:,.0f} s on {report['accelerator']}."
    ]
    scores = report["scores"]
    held_out = f"Held out: {report['held_out']} ({report['n_held_out']:,} {noun})."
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
        counts = scores[next(iter(titles))]["n_truth"]
        blocks.append("\n".join(_table(scores, titles, counts)))
        if (n_boxes := sum(counts.values())) < 100:
            blocks.append(f"With {n_boxes} boxes to find, these figures are rough.")
        blocks += [textwrap.fill(each, _WIDTH) for each in cautions]
    return "\n\n".join(blocks) + "\n"


def _table(
    scores: Mapping[str, Any], titles: Mapping[str, str], counts: Mapping[str, int]
) -> Iterator[str]:
    names = sorted(counts, key=lambda name: -counts[name])[:_LISTED_CLASSES]
    rows = [["", "AP50", "mAP", *names], ["Boxes to find", f"{sum(counts.values()):,}", ""]]
    rows[1] += [f"{counts[name]:,}" for name in names]
    for key, title in titles.items():
        if each := scores.get(key):
            figures = [each["ap50"], each["map"], *map(each["per_class"].get, names)]
            rows.append([title, *(f"{100 * figure:.1f}" for figure in figures)])
    return aligned(rows)


def draw_samples(
    path: Path,
    judge: Judge,
    predicted: Sequence[Labels],
    true_picture: Callable[[int], Array],
    caption: str,
) -> None:
    """Held-out pictures with the boxes to find, each beside its input with the run's."""
    pairs, rows = judge.pairs, judge.pairs.rows
    truth, found = (
        {int(each.recording): each for each in side} for side in (judge.truth, predicted)
    )
    if not (seen := pairs.filled(judge.numbers).tolist()):
        return
    numbers = [n for n in seen if len(truth[rows.scene[n]].at(rows.t[n]))] or seen
    tiles = []
    for place in np.unique(np.linspace(0, len(numbers) - 1, _N_SAMPLES).round().astype(int)):
        number = numbers[place]
        scene, t_us = rows.scene[number], int(rows.t[number])
        title = f"{pairs.scenes[scene].name} at {format_seconds(t_us)}"
        tiles.append(Tile(title, true_picture(number), truth[scene].at(t_us)))
        boxes = sure(found[scene], SHOWN_CONFIDENCE).at(t_us)
        tiles.append(Tile(caption, judge.as_picture(number), boxes))
    draw_sheet(tiles, path, force=True, n_columns=4)
