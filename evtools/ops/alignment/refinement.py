"""Taking a guess down through finer cells and shorter windows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evtools.core.rig import project
from evtools.ops.alignment.clock_search import MAX_DRIFT
from evtools.ops.alignment.comparison import Comparison
from evtools.ops.alignment.measurement import Level, Measurement
from evtools.ops.alignment.newton import Freedom, Step
from evtools.ops.alignment.pose import Clock, Pose
from evtools.ops.alignment.stage import Stage
from evtools.ops.alignment.valley import EXACT_US, valley_centre

_ROUGH_SIDES = (48, 96)
_ROUGH_EFFORT, _TRIAL_EFFORT = 0.03, 0.15
_SETTLED_CELLS = 0.02
# The errors that a standard error leaves out shrink with the cells.
_FINER_BONUS = 1.7
# Below this likeness, a freed view has found nothing better and only wanders.
_MATCHING = 0.4
_MAX_MOVES = 12
# A clock that is less firm than this, and less exact than that, lies in a valley.
_FIRM, _EXACT_PX = 0.9, 0.1
# Two cameras differ by at least this in where they see an edge, and a soft clock magnifies it.
_LEAST_BIAS_PX = 0.005
_LEAST_DRIFT_SIGMAS, _ONE_SIGMA_FROM_US = 2, 90e6
_MOMENTS_FROM_US = 15e6
_MOMENTS, _MOMENT_SIDE, _DRIFT_EFFORT = 400, 170, 3


class Fit(NamedTuple):
    """The last step, with standard errors that include those of the steps before it."""

    pose: Pose
    step: Step
    clearest: Measurement
    """The one with the most evidence."""
    time_evidence: float
    error: float
    time_error: float
    wander: float


def rough(comparison: Comparison, pose: Pose, freedom: Freedom, worthless: float) -> Step:
    """Enough to tell a right guess from a wrong one. It gives up at a `worthless` likeness."""
    for side in _ROUGH_SIDES:
        region = comparison.region(pose.homography, busy=True)
        cell = max(region.side / side, comparison.finest_cell(pose.homography, region))
        stage = Stage(comparison, region, freedom._replace(drift=False), _ROUGH_EFFORT)
        step = stage.settle(pose, Level(cell, comparison.schedule.reach), 4)
        pose = step.pose
        if step.measured.likeness < worthless:
            break
    return step


def fine(comparison: Comparison, step: Step, freedom: Freedom) -> Fit:
    pose, level, slide, valley_error = step.pose, step.measured.level, 0.0, 0.0
    slides = freedom.view and freedom.offset
    softness = 1 / max(step.valley_speed * step.firmness, 1e-12)
    bias = _LEAST_BIAS_PX * softness if slides and step.firmness < _FIRM else 0
    is_vague = step.time_error > EXACT_US or step.time_error * step.valley_speed > _EXACT_PX
    is_soft = step.firmness < _FIRM and is_vague and not comparison.by_edges
    if slides and is_soft and step.firmness > 0:
        pose, level, valley_error = valley_centre(comparison, step)
        slide, freedom = valley_error * step.valley_speed, freedom._replace(offset=False)
    steps = list(_through_levels(comparison, pose, level, freedom))
    view = timing = last = steps[-1]
    span = np.ptp(comparison.schedule.overlap(pose.clock))
    if freedom.drift and span > _MOMENTS_FROM_US:
        many = _over_many_moments(comparison, last)
        timing = min(last, many, key=lambda step: step.drift_error)
        if many.freedom.view:
            view = min(last, many, key=lambda step: step.error * step.measured.level.cell)
    clock = timing.pose.clock
    if freedom.drift and not _shows_drift(timing, span):
        # A drift that is only noise would mislead about longer recordings.
        timing = timing if freedom.offset else last
        middle = float(timing.measured.times.mean())
        clock = Clock(timing.pose.clock.of(middle) - middle)
    return Fit(
        Pose(view.pose.homography, clock),
        last,
        max((step.measured for step in steps), key=lambda measured: measured.evidence),
        max(step.measured.time_evidence for step in steps),
        math.hypot(view.error, slide),
        math.hypot(timing.time_error, valley_error, bias),
        timing.measured.wander,
    )


def rechecked(comparison: Comparison, pose: Pose, level: Level, freedom: Freedom) -> Step:
    """A rough pose at the level where another one ended."""
    region = comparison.region(pose.homography, busy=False)
    return Stage(comparison, region, freedom, _TRIAL_EFFORT).settle(pose, level, 4)


def view_offset(comparison: Comparison, pose: Pose) -> float:
    """How far the view would move if it were free, beyond its error, in the finest cells."""
    step = rough(comparison, pose, Freedom(True, False, False), 0)
    if step.measured.time_likeness < _MATCHING:
        return 0
    there = project(step.pose.homography @ np.linalg.inv(pose.homography), step.points)
    distance = np.linalg.norm(there - step.points, axis=1).mean() - 2 * step.error
    return float(distance / comparison.finest_cell(pose.homography))


def _shows_drift(step: Step, span: float) -> bool:
    """A short recording has too few changes of speed to show how far latency can wander."""
    drift, error = abs(step.pose.clock.drift), step.drift_error
    sigmas = max(_LEAST_DRIFT_SIGMAS, _ONE_SIGMA_FROM_US / max(span, 1))
    return drift > min(sigmas * error, MAX_DRIFT + _LEAST_DRIFT_SIGMAS * error)


def _over_many_moments(comparison: Comparison, step: Step) -> Step:
    """Each moment has an error of its own, and a drift needs very many to average them out."""
    level = step.measured.level
    reach = max(min(level.reach, comparison.schedule.reach / 4), comparison.schedule.least_reach)
    schedule = comparison.schedule.narrowed(step.pose.clock, reach, _MOMENTS)
    comparison.release()
    moments = Comparison(comparison.a, comparison.b, schedule, by_motion=True, by_edges=False)
    region = moments.region(step.pose.homography, busy=True)
    level = level._replace(cell=max(level.cell, region.side / _MOMENT_SIDE), reach=reach)
    freedom = Freedom(step.freedom.view and step.freedom.offset and not comparison.by_edges)
    return Stage(moments, region, freedom, _DRIFT_EFFORT).settle(
        step.pose, level, 2, _SETTLED_CELLS
    )


def _through_levels(
    comparison: Comparison, pose: Pose, level: Level, freedom: Freedom
) -> Iterator[Step]:
    """Moves to whichever neighbouring level promises the smallest error, while one does."""
    region = comparison.region(pose.homography, busy=False)
    finest = comparison.finest_cell(pose.homography, region)
    level = level._replace(cell=max(level.cell, finest))
    stage = Stage(comparison, region, freedom, _TRIAL_EFFORT)

    def doubt(step: Step) -> float:
        errors = [step.error] * freedom.view + [step.time_error] * freedom.offset or [1]
        bonus = _FINER_BONUS ** math.log2(step.measured.level.cell)
        return math.sqrt(errors[0] * errors[-1]) * bonus

    visited = {level}
    for _ in range(_MAX_MOVES):
        step = stage.settle(pose, level, 3 if comparison.by_motion else 8, _SETTLED_CELLS * 3)
        pose = step.pose
        neighbours = dict.fromkeys(_neighbours(comparison, level, finest))
        levels = [each for each in neighbours if each not in visited]
        visited.update(levels)
        trials = [stage.settle(pose, each, 1) for each in levels]
        yield from [step, *trials]
        best = min([step, *(each for each in trials if each.measured.likeness > 0)], key=doubt)
        if comparison.by_edges and level.cell > finest:
            # Edges agree better in finer cells, which shows only once they have settled there.
            level = next(iter(neighbours))
            continue
        if best is step:
            break
        level = best.measured.level
    yield Stage(comparison, region, freedom, 1).settle(pose, level, 4, _SETTLED_CELLS)


def _neighbours(comparison: Comparison, level: Level, finest: float) -> Iterator[Level]:
    yield level._replace(cell=level.cell / 2 if level.cell > 2.6 * finest else finest)
    if comparison.by_motion:
        yield level._replace(cell=finest)
        yield level._replace(signed=not level.signed)
        yield level._replace(reach=max(level.reach / 2.5, comparison.schedule.least_reach))
        if 2.5 * level.reach <= comparison.schedule.longest_reach:
            yield level._replace(reach=2.5 * level.reach)
