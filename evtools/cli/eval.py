import json
from typing import Any

import click

from evtools.cli import options
from evtools.cli.display import progress_bar

_FIGURES = {"AP50": "ap50", "AP75": "ap75", "mAP": "map", "recall50": "recall50"}
_COUNTS = {"true": "n_truth", "ignored": "n_truth_ignored", "predicted": "n_predicted"}


@click.command()
@click.argument("predictions", metavar="PRED...", nargs=-1, required=True)
@click.argument("truth", metavar="TRUTH")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
@click.option("--plot", metavar="FILE", help="Draw precision over recall: .png, .svg or .pdf.")
@options.classes
@click.option(
    "--min-truth-score",
    type=float,
    metavar="SCORE",
    help="Leave out true boxes that score less, where the truth is a model's.",
)
@click.option(
    "--min-events",
    type=int,
    metavar="N",
    default=0,
    help="Ignore true boxes with fewer events: they are neither missed nor found.",
)
@click.option(
    "--max-boxes",
    type=int,
    metavar="N",
    help="Score the best N of each class in an image; COCO takes 100.  [default: all]",
)
@click.option(
    "--merge-iou",
    type=float,
    metavar="IOU",
    help="For the NMS that combines several predictions.  [default: 0.5]",
)
@options.force
@options.quiet
def eval(predictions: tuple[str, ...], truth: str, as_json: bool, **keywords: Any) -> None:
    """Score predicted boxes against true ones: AP50 and mAP.

    Each side is a file or a folder of labels, such as COCO JSON or packed recordings. Images match
    by recording and time, and classes by name. Several predictions are scored alone, and merged
    by NMS as "Combined".

    \b
    Examples:
      evtools eval predicted.json seq.h5
      evtools eval predicted.json test/ --classes head=face --plot curves.png
      evtools eval frames.json events.json truth.json --json
    """
    import evtools

    with progress_bar("Scoring", "boxes") as progress:
        result = evtools.evaluate(predictions, truth, progress=progress, **keywords)
    click.echo(json.dumps(result, indent=2) if as_json else _tables(result))


def _tables(result: dict[str, Any]) -> str:
    alone = [(each["name"], each) for each in result.get("predictions", [])]
    classes = list(result["per_class"].items())
    total = [(f"mean of {sum(c['n_truth'] > 0 for _, c in classes)}", result)] * (len(classes) > 1)
    counts = {title: key for title, key in _COUNTS.items() if title != "ignored" or result[key] > 0}
    rows = [["class, combined" if alone else "class", *_FIGURES, *counts]]
    rows += [_cells(name, each, counts) for name, each in classes + total]
    if alone:
        rows += [[], ["prediction", *_FIGURES, *counts]]
        rows += [_cells(name, each, counts) for name, each in [*alone, ("Combined", result)]]
    widths = [max(map(len, cells)) for cells in zip(*filter(None, rows), strict=True)]
    lines = [
        "  ".join(
            [
                *(c.ljust(widths[0]) for c in row[:1]),
                *map(str.rjust, row[1:], widths[1:], strict=False),
            ]
        )
        for row in rows
    ]
    missing = f", {result['n_images_missing']:,} with no prediction" * (
        result["n_images_missing"] > 0
    )
    return "\n".join([*lines, "", f"Images in the truth: {result['n_images']:,}{missing}"])


def _cells(name: str, figures: dict[str, Any], counts: dict[str, str]) -> list[str]:
    fractions = (
        "-" if figures[key] is None else f"{figures[key]:.3f}" for key in _FIGURES.values()
    )
    return [name, *fractions, *(f"{figures[key]:,}" for key in counts.values())]
