"""`eval --plot`: precision over recall."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from evtools.core.columns import Array
from evtools.tasks.evaluation.scores import Scores
from evtools.tasks.figures import save_figure

# Matplotlib has this many colours.
_MAX_NAMED = 10
_MAX_LABEL_LETTERS = 36


def plot_curves(scored: Sequence[Scores], path: Path, image_format: str) -> None:
    """A curve for each class and their mean, or else the mean for each prediction."""
    *alone, last = scored
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()

    def draw(name: str | None, precisions: Sequence[Array], **style: object) -> None:
        precision = np.mean(precisions, axis=0)
        if name and len(name) > _MAX_LABEL_LETTERS:
            name = f"…{name[1 - _MAX_LABEL_LETTERS :]}"
        label = name and f"{precision.mean():.3f}  {name}".replace("$", r"\$")
        recall = np.linspace(0, 1, len(precision))
        # A precision holds for all recalls up to its own.
        axes.step(recall, precision, label=label, clip_on=False, **style)  # type: ignore[arg-type]

    for each in alone:
        draw(each.name, list(each.precisions.values()))
    per_class = last.summary["per_class"]
    names = sorted(last.precisions, key=lambda name: -per_class[name]["n_truth"])
    for number, name in enumerate([] if alone else names):
        if number < _MAX_NAMED:
            draw(name, [last.precisions[name]])
        else:
            draw(None, [last.precisions[name]], color="0.85", linewidth=0.6, zorder=1)
    if alone or len(names) > 1:
        title = last.name if alone else f"mean of {len(names)} classes"
        draw(title, list(last.precisions.values()), color="black", linewidth=3, zorder=1.9)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="recall", ylabel="precision")
    axes.set_title(f"IoU 0.5; {last.summary['n_truth']:,} true boxes", pad=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.93")
    figure.legend(loc="outside right upper", title="AP50", alignment="left", frameon=False)
    save_figure(figure, path, image_format)
