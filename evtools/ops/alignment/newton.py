"""One step of Newton's method towards the pose at which the blocks agree best."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.rig import project
from evtools.ops.alignment.footage import PAIR_SPAN
from evtools.ops.alignment.measurement import Measurement
from evtools.ops.alignment.pose import Clock, Pose, Region, moving
from evtools.ops.alignment.usual import hold, oddness

# The unknowns: eight of the homography, then the clock's offset and drift.
_N_UNKNOWNS, _VIEW, _OFFSET, _DRIFT = 10, slice(0, 8), 8, 9
_LONGEST_STRIDE = 1.2
_N_SAMPLES = 256


class Freedom(NamedTuple):
    """What a step may change."""

    view: bool = True
    offset: bool = True
    drift: bool = True


class Step:
    """`pose` is the pose after the step. Errors are standard errors, in A's pixels and time."""

    def __init__(self, measured: Measurement, sensor: Region, freedom: Freedom) -> None:
        self.measured = measured
        self.freedom = freedom
        self._sensor = sensor
        blocks, grid, times = measured.blocks, measured.grid, measured.times
        self._radius, self._unit = max(grid.size) / 2, PAIR_SPAN * measured.level.reach
        centre = np.subtract(grid.size, 1) / 2
        # From A's pixels to coordinates of about -1 to 1.
        self._scaling = moving(centre, np.zeros(2), np.eye(2) / self._radius) @ grid.matrix
        self._middle, self._half_span = times.mean(), np.ptp(times) / 2 + self._unit
        places, moves = self._placed(measured)
        pulls = _pulled(blocks.pull, moves)
        bent = blocks.curvature @ moves
        self._curvature = moves.reshape(-1, _N_UNKNOWNS).T @ bent.reshape(-1, _N_UNKNOWNS)
        pull = pulls.sum(axis=0)

        free = np.array([freedom.view] * 8 + [freedom.offset, freedom.drift])
        curvature = _positive(self._curvature[free][:, free])
        damped = curvature + np.trace(curvature) * 1e-4 * np.eye(len(curvature))
        plain = np.zeros(_N_UNKNOWNS)
        plain[free] = np.linalg.solve(damped, pull[free])
        # What the step leaves of the pulls scatters, and that shows how far to trust their sum.
        left = (pulls - _pulled(bent @ plain, moves))[:, free]
        clusters = measured.by_cluster(left)
        self._change, self._covariance, response = self._solve(
            free, pull[free], curvature, clusters.T @ clusters
        )
        spells = measured.by_spell(left) @ response[_DRIFT]
        # Neighbouring spells go together too, and the fit has taken away a part of their scatter.
        self._drift_spread = np.linalg.norm(np.convolve(spells, np.ones(3))) / np.sqrt(2)

        agreeing = np.cumsum(blocks.agreement.clip(0) + 1e-12)
        sample = agreeing.searchsorted((np.arange(_N_SAMPLES) + 0.5) / _N_SAMPLES * agreeing[-1])
        self._typical_moves = moves[sample]
        self.points = project(np.linalg.inv(self._scaling), places[sample])
        """Where the agreement is."""
        self.stride = self._length(self._change)
        """In cells."""
        self.pose = self._moved(self._change * min(1, _LONGEST_STRIDE / (self.stride + 1e-9)))

    @property
    def error(self) -> float:
        return self._spread(self._typical_moves[:, :2]) * self.measured.level.cell

    def error_at(self, points: Array) -> float:
        moves = _moves(project(self._scaling, points), np.zeros(len(points)))
        return self._spread(moves[:, :2]) * self.measured.level.cell

    @property
    def time_error(self) -> float:
        return self._spread(self._typical_moves[:, 2:]) * self._unit

    @property
    def drift_error(self) -> float:
        spread = max(np.sqrt(self._covariance[_DRIFT, _DRIFT]), self._drift_spread)
        return float(spread * self._unit / self._half_span)

    @cached_property
    def _valley(self) -> Array:
        """The change that delays the clock, and moves the view so as best to make up for it."""
        view = _positive(self._curvature[_VIEW, _VIEW])
        view += np.trace(view) * 1e-5 * np.eye(len(view))
        return np.append(np.linalg.solve(view, -self._curvature[_VIEW, _OFFSET]), [1, 0])

    @property
    def firmness(self) -> float:
        """The share of a delay's effect that no change of the view can make up for."""
        return float(
            self._valley
            @ self._curvature
            @ self._valley
            / (abs(self._curvature[_OFFSET, _OFFSET]) + 1e-12)
        )

    def valley_pulls(self, measured: Measurement) -> Array:
        """For each tile of another measurement, how fast its agreement grows along the valley."""
        ours, theirs, blocks = self.measured.level, measured.level, measured.blocks
        units = ours.cell / theirs.cell, ours.cell / theirs.cell, ours.reach / theirs.reach
        pulls = (self._placed(measured)[1] @ self._valley * units * blocks.pull).sum(axis=1)
        return measured.by_tile(pulls[:, None])[:, 0] / blocks.energy.sum()

    @property
    def valley_speed(self) -> float:
        """The pixels that the view moves along the valley, for each microsecond of delay."""
        view = self._typical_moves[:, :2] @ self._valley
        return float(np.sqrt((view**2).sum(axis=1).mean()) * self.measured.level.cell / self._unit)

    def along_valley(self, delay: float) -> Pose:
        return self._moved(self._change + self._valley * delay / self._unit)

    def _placed(self, measured: Measurement) -> tuple[Array, Array]:
        """Each block's place in this step's coordinates, and how the unknowns move it."""
        places = project(
            self._scaling @ np.linalg.inv(measured.grid.matrix), measured.blocks.places
        )
        times = (measured.times[measured.blocks.windows] - self._middle) / self._half_span
        return places, _moves(places, times)

    def _solve(
        self, free: Array, pull: Array, curvature: Array, scatter: Array
    ) -> tuple[Array, Array, Array]:
        """The change, its covariance, and how it responds to the pull."""
        odd = oddness(self.measured.pose, self._sensor)
        nudges = np.eye(_N_UNKNOWNS)[free] / 100
        nudged = np.array([oddness(self._moved(each), self._sensor) for each in nudges])
        slopes, odd = (nudged - odd) * 100 * hold(odd), odd * hold(odd)
        prior = slopes @ slopes.T + 1e-6 * np.eye(len(pull))
        trust = np.trace(curvature) / (np.trace(scatter) + 1e-12)
        inverse = np.linalg.inv(trust * curvature + prior)
        spread = np.eye(_N_UNKNOWNS)[:, free] @ inverse
        covariance = spread @ (trust**2 * scatter + prior) @ spread.T
        return spread @ (trust * pull - slopes @ odd), covariance, trust * spread

    def _moved(self, change: Array) -> Pose:
        homography, clock = self.measured.pose
        rates = np.append(change[_VIEW], 0).reshape(3, 3) / self._radius
        # As an exponential, so that a long way down a turning valley is a turn and not a zoom.
        view = np.linalg.matrix_power(np.eye(3) + rates / 64, 64)
        homography = np.linalg.inv(self._scaling) @ view @ self._scaling @ homography
        rate = change[_DRIFT] * self._unit / self._half_span
        offset = clock.offset - change[_OFFSET] * self._unit + rate * self._middle
        return Pose(homography / homography[2, 2], Clock(offset, clock.drift - rate))

    def _length(self, change: Array) -> float:
        # A pair's span is much shorter than the window, which is what a cell's blur compares to.
        moves = self._typical_moves @ change * (1, 1, 2 * PAIR_SPAN)
        return float(np.sqrt((moves**2).sum(axis=1).mean()))

    def _spread(self, moves: Array) -> float:
        variances = np.einsum("bij,jk,bik->b", moves, self._covariance, moves)
        return float(np.sqrt(variances.clip(0)).mean())


def _moves(places: Array, times: Array) -> Array:
    """(N, 3, 10): how far each unknown moves each place, in cells and in spans of a pair."""
    moves = np.zeros((len(places), 3, _N_UNKNOWNS))
    moves[:, 0, :2] = moves[:, 1, 3:5] = places
    moves[:, 0, 2] = moves[:, 1, 5] = moves[:, 2, _OFFSET] = 1
    moves[:, :2, 6:8] = -places[:, :, None] * places[:, None]
    moves[:, 2, _DRIFT] = times
    return moves


def _pulled(pulls: Array, moves: Array) -> Array:
    """Each block's pull on the unknowns."""
    return np.einsum("bi,bij->bj", pulls, moves)


def _positive(curvature: Array) -> Array:
    """Away from the peak the curvature may point the wrong way, but the pull does not."""
    values, vectors = np.linalg.eigh(curvature)
    return np.asarray(vectors * values.clip(abs(values).max() * 1e-6 + 1e-12) @ vectors.T)
