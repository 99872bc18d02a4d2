"""`align --preview`: the two cameras over each other, before and after."""

from pathlib import Path
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evtools.core.columns import Array
from evtools.core.recording import printable
from evtools.core.rig import Rig, project, sensor_corners
from evtools.ops.alignment.features import blurred
from evtools.ops.alignment.frame_footage import FrameFootage
from evtools.ops.alignment.pose import Grid, Region, resizing
from evtools.ops.alignment.survey import Survey
from evtools.ops.opencv import cv2
from evtools.tasks.alignment.estimating import Estimate
from evtools.tasks.alignment.rigs import Pair
from evtools.tasks.figures import save_figure

_SIDE = 800
_MOMENTS = 2


def draw_preview(surveys: Pair, found: Estimate, rig: Rig, path: Path, image_format: str) -> None:
    ref, other = surveys
    comparison, search = found.solution.comparison, found.solution.comparison.schedule.search
    heights = [min(5.4 * ref.size[1] / ref.size[0], 7), 1.1][: 1 + bool(search)]
    figure = Figure(figsize=(11, sum(heights) + 0.6 + 0.4 * len(heights)), layout="constrained")
    panels = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    names = [printable(survey.recording.path.name) for survey in surveys]
    title = f"{names[0]} in green, {names[1]} in magenta: white where they agree"
    figure.suptitle(title, parse_math=False)
    mirrored = "mirrored, " * rig.mirrored
    report = f"After: {mirrored}residual {rig.residual_px:.2f} px, confidence {rig.confidence:.2f}"
    stages = {"Before": resizing(other.size, ref.size), report: rig.homography}
    for column, (heading, homography) in enumerate(stages.items()):
        _draw_overlay(
            figure.add_subplot(panels[0, column], title=heading), surveys, found, homography
        )
    if search:
        offsets, agreement = search.agreement(found.pose.homography)
        seconds = (offsets - found.pose.clock.offset) / (-1e6 if comparison.a is ref else 1e6)
        axes = figure.add_subplot(panels[1, :], ylabel="agreement")
        axes.axvline(0, color="0.8")
        axes.plot(seconds, agreement, color="black", linewidth=1)
        clock = f"{rig.time_offset_us / 1e6:+.4f} s, {rig.clock_drift_ppm:+.0f} ppm"
        axes.set(xlabel=f"seconds from the clock offset that was found ({clock})")
    save_figure(figure, path, image_format, dpi=110)


def _draw_overlay(axes: Axes, surveys: Pair, found: Estimate, homography: Array) -> None:
    """Both overlays show the same moments, so that they differ in the view alone."""
    ref, other = surveys
    grid = Grid.over(Region.of_sensor(ref.size), max(max(ref.size) / _SIDE, 1))
    green, magenta = (
        _picture(survey, found, own)
        for survey, own in zip(surveys, (grid, grid.through(homography)), strict=True)
    )
    bounds = (-0.5, ref.size[0] - 0.5, ref.size[1] - 0.5, -0.5)
    axes.imshow(np.stack([magenta, green, magenta], axis=-1), extent=bounds)
    axes.fill(*project(homography, sensor_corners(other.size)).T, fill=False, color="magenta")
    axes.set(xlim=bounds[:2], ylim=bounds[2:])


def _picture(survey: Survey, found: Estimate, grid: Grid) -> Array:
    """From 0 to 1: the edges of a frame if both cameras have frames, and else what moved."""
    comparison, pose = found.solution.comparison, found.solution.fit.pose
    level = found.solution.fit.clearest.level
    reach = max(min(level.reach, comparison.schedule.reach / 4), comparison.schedule.least_reach)
    times = comparison.schedule.times(pose.clock, reach, 1 if comparison.by_edges else _MOMENTS)
    is_a = survey is comparison.a
    footage = comparison.footage[not is_a]
    times = times if is_a else pose.clock.of(times)
    if comparison.by_edges:
        look = cv2.GaussianBlur(cast(FrameFootage, footage).looks(times, grid)[0], (0, 0), 1)
        picture = np.hypot(*np.gradient(look))
    else:
        picture = blurred(footage.changes(times, reach, grid, signed=False).sum(axis=1), 0.6).max(
            axis=0
        )
    seen = grid.seen_by(survey.size)
    noise, mean = (np.median(picture[seen]), picture[seen].mean()) if seen.any() else (0, 0)
    # Bands differ in contrast, and faint things must count as much as bright ones.
    return np.asarray((1 - np.exp((noise - picture) / (3 * mean + 1e-9))).clip(0) * seen)
