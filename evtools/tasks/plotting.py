"""`info --plot`: the event rate over time, and the activity of each pixel."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from evtools.core.columns import Array
from evtools.core.recording import printable
from evtools.tasks.checking import Inspection
from evtools.tasks.figures import save_figure

_MAX_MARKED = 200


def plot(inspection: Inspection, counts: Array, path: Path, image_format: str) -> None:
    height, width = counts.shape
    figure = Figure(figsize=(10, 3.6 + min(8.4 * height / width, 6.5)), layout="constrained")
    over_time, by_pixel = figure.subplots(2, height_ratios=[2.6, min(8.4 * height / width, 6.5)])
    name = printable(inspection.recording.path.name)
    figure.suptitle(f"{name}: {counts.sum():,} events, {width}x{height}", parse_math=False)
    _draw_rate(over_time, inspection)
    _draw_pixels(by_pixel, counts, inspection.hot_pixels)
    save_figure(figure, path, image_format)


def _draw_rate(axes: Axes, inspection: Inspection) -> None:
    edges, (on, off) = inspection.rates.rates()
    axes.stairs(on + off, edges, fill=True, color="0.82", label="all")
    axes.stairs(on, edges, baseline=None, color="#1b9e77", linewidth=0.8, label="ON")
    axes.stairs(off, edges, baseline=None, color="#d95f02", linewidth=0.8, label="OFF")
    for number, gap in enumerate(inspection.gaps.gaps()[:_MAX_MARKED]):
        start = (gap.start_us - inspection.rates.first_us) / 1e6
        label = None if number else "gap"
        axes.axvspan(start, start + gap.length_us / 1e6, color="#7570b3", alpha=0.3, label=label)
    axes.set(xlabel="seconds from the first event", ylabel="events a second")
    usual = np.percentile((on + off)[on + off > 0], 95)
    if (on + off).max() > 10 * usual:
        # One burst, such as a camera's first, would flatten all the rest.
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual)), linscale=2)
    axes.set(xlim=(0, edges[-1]), ylim=(0, None))
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderpad=0)


def _draw_pixels(axes: Axes, counts: Array, hot_pixels: Array) -> None:
    # A few hot pixels would otherwise take up the whole scale.
    top = max(float(np.percentile(counts[counts > 0], 99.9)), 10)
    colours = colormaps["viridis"].with_extremes(bad="black", under="black")
    image = axes.imshow(counts, colours, LogNorm(0.9, top), interpolation_stage="rgba")
    extend = "max" if counts.max() > top else "neither"
    bar = axes.inset_axes((1.02, 0, 0.025, 1))
    axes.figure.colorbar(
        image,
        bar,
        extend=extend,
        label="events (black: none)",
        ticks=LogLocator(subs=(1, 3)),
        format="%g",
    )
    if len(hot_pixels):
        x, y, _ = hot_pixels[:_MAX_MARKED].T
        label = f"hot pixels ({len(hot_pixels):,})"
        axes.scatter(x, y, 60, facecolors="none", edgecolors="red", linewidths=0.8, label=label)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0)
    axes.set(xlabel="x", ylabel="y")
