"""`curves.png`: the losses and the held-out score over a run's steps."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

_NOT_LOSSES = "step", "epoch", "seconds", "ap50"


def curves_png(rows: Sequence[Mapping[str, float | None]], n_steps: int) -> bytes:
    table = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    is_scored = ~np.isnan(table["ap50"])
    figure = Figure(figsize=(10 if is_scored.any() else 5, 3.6))
    figure.subplots_adjust(0.11, 0.14, 0.97, 0.9, wspace=0.22)
    panels = figure.subplots(1, 1 + bool(is_scored.any()), squeeze=False)[0]
    for name, values in table.items():
        if name not in _NOT_LOSSES:
            style = {"label": "total", "color": "black"} if name == "loss" else {"label": name}
            panels[0].plot(table["step"], values, **style)
    panels[0].set(title="Training loss", yscale="log")
    panels[0].legend(frameon=False)
    if is_scored.any():
        panels[1].plot(
            table["step"][is_scored], 100 * table["ap50"][is_scored], "o-", clip_on=False
        )
        panels[1].set(title="Held-out AP50", ylim=(0, 100))
    for axes in panels:
        axes.set(xlabel="step", xlim=(0, n_steps))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.93")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    return picture.getvalue()
