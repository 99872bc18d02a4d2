"""Two cameras' footage side by side on one grid, at a chosen fineness."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import cast

import numpy as np

from evtools.core.columns import Array
from evtools.core.parallel import ordered_map
from evtools.core.rig import project
from evtools.ops.alignment.blocks import Blocks, block_sums, weighed
from evtools.ops.alignment.features import blurred, detail, evened, inner, warped
from evtools.ops.alignment.footage import PAIR_SPAN, Footage
from evtools.ops.alignment.frame_footage import FrameFootage
from evtools.ops.alignment.measurement import Level, Measurement
from evtools.ops.alignment.pose import Clock, Grid, Pose, Region, magnification
from evtools.ops.alignment.schedule import Schedule
from evtools.ops.alignment.sketches import edge_sketch, motion_sketch
from evtools.ops.alignment.survey import Survey
from evtools.ops.alignment.view_search import Sketch

MAX_GRID_SIDE = 720
_SKETCH_WINDOWS, _SKETCH_LOOKS = 8, 3
_WINDOWS = 8, 1_024
_LOOKS = 3, 10
# The work of a measurement at full effort, and of one thread's share of it, in cells.
_FULL_EFFORT, _JOB = 8_000_000, 200_000


class Comparison:
    """Holds the footage of the stretches in which a clock makes both cameras overlap.

    Edges need no motion, but frames on both sides.
    """

    def __init__(
        self, a: Survey, b: Survey, schedule: Schedule, by_motion: bool, by_edges: bool
    ) -> None:
        self.a, self.b, self.schedule = a, b, schedule
        self.by_edges, self.by_motion = by_edges, by_motion

    @cached_property
    def footage(self) -> list[Footage]:
        """A's and B's. Each may take a pass to read."""
        schedule, sides = self.schedule, np.array([-1, 1])
        own = schedule.episodes + sides * 1.2 * schedule.reach
        jobs = (self.a, own), (self.b, schedule.clock.of(own) + sides * schedule.slack)
        return list(ordered_map(lambda job: job[0].excerpt(job[1]), jobs, self.a.recording.threads))

    def release(self) -> None:
        """Frees the footage, until it is needed again."""
        vars(self).pop("footage", None)

    def region(self, homography: Array, busy: bool) -> Region:
        """The part of A that both cameras see, or in which both see something happen."""
        own, other = (
            survey.busy_region if busy and not self.by_edges else Region.of_sensor(survey.size)
            for survey in (self.a, self.b)
        )
        return Region.around(project(homography, other.lattice()).clip(*own.lattice(2)[[0, -1]]))

    def finest_cell(self, homography: Array, region: Region | None = None) -> float:
        """For a region, or else for the whole common view."""
        region = region or self.region(homography, busy=False)
        b_pixel = magnification(homography, Region.of_sensor(self.b.size).centre)
        return max(1, b_pixel, region.side / MAX_GRID_SIDE)

    def coverage(self, pose: Pose) -> float:
        """The share of what the two cameras show that lies in their common view and time."""
        shares = []
        sides = (self.a, self.b, pose), (self.b, self.a, pose.inverse())
        for survey, other, (homography, _) in sides:
            grid = Grid.over(Region.of_sensor(survey.size), max(survey.size) / 64)
            weights = warped(survey.totals, survey.size, grid) * (not self.by_edges) + 1e-6
            shares.append(np.average(grid.through(homography).seen_by(other.size), weights=weights))
        shorter = min(self.a.duration, self.b.duration)
        in_time = np.ptp(self.schedule.overlap(pose.clock)) / shorter if shorter else 1
        return float(np.sqrt(shares[0] * shares[1]) * in_time)

    def sketches(self, clock: Clock) -> Iterator[tuple[Sketch, Sketch]]:
        reach, (a, b) = self.schedule.reach, self.footage
        if self.by_motion:
            times = self.schedule.times(clock, reach, _SKETCH_WINDOWS)
            yield (
                motion_sketch(self.a, a, times, reach),
                motion_sketch(self.b, b, clock.of(times), reach),
            )
        if isinstance(a, FrameFootage) and isinstance(b, FrameFootage):
            times = self.schedule.times(clock, reach, _SKETCH_LOOKS)
            yield edge_sketch(self.a, a, times), edge_sketch(self.b, b, clock.of(times))

    def measure(self, pose: Pose, level: Level, region: Region, effort: float) -> Measurement:
        grid = Grid.over(region, level.cell)
        grids = grid, grid.through(pose.homography)
        seen = grids[0].seen_by(self.a.size) & grids[1].seen_by(self.b.size)
        inside = inner(seen)
        cost = grid.n_cells + sum(each.cost(level.reach, grid) for each in self.footage)
        n_windows = int(np.clip(effort * _FULL_EFFORT / cost, *_WINDOWS))
        times = self.schedule.times(pose.clock, level.reach, n_windows)

        def compare(by_edges: bool, numbers: Array) -> Array:
            sides = zip(self.footage, (times, pose.clock.of(times)), grids, strict=True)
            draw = _edges if by_edges else _motion
            a, b = (draw(footage, t[numbers], level, own, seen) for footage, t, own in sides)
            return block_sums(a, b, inside)

        parts = []
        for by_edges in [False] * self.by_motion + [True] * self.by_edges:
            n_used = round(np.interp(effort, (0, 1), _LOOKS)) if by_edges else len(times)
            numbers = np.unique(np.linspace(0, len(times) - 1, n_used).round().astype(int))
            n_jobs = len(numbers) if by_edges else min(n_used, 1 + int(n_used * cost / _JOB))
            jobs = [numbers[job::n_jobs] for job in range(n_jobs)]
            sums = ordered_map(partial(compare, by_edges), jobs, self.a.recording.threads)
            parts.append(weighed(np.concatenate(list(sums)), np.concatenate(jobs)))
        return Measurement(pose, level, grid, times, Blocks.joined(parts))


def _motion(footage: Footage, times: Array, level: Level, grid: Grid, seen: Array) -> Array:
    pairs = blurred(footage.changes(times, level.reach, grid, level.signed), 1)
    return (pairs if level.signed else detail(evened(pairs), seen, 6))[:, None]


def _edges(footage: Footage, times: Array, level: Level, grid: Grid, seen: Array) -> Array:
    pairs = times[:, None] + np.array([-0.5, 0.5]) * PAIR_SPAN * level.reach
    edges = cast(FrameFootage, footage).edges(pairs.ravel(), grid, seen)
    return blurred(edges.reshape(-1, 2, *edges.shape[1:]).swapaxes(1, 2), 0.8)
