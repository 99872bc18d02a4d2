"""Finding B's clock from the two overviews, with or without knowing its view."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.rig import project
from evtools.ops.alignment.features import evened
from evtools.ops.alignment.pose import Clock, Pose, Region
from evtools.ops.alignment.signals import cross_correlation, summit
from evtools.ops.alignment.survey import Survey

# Of the shorter recording.
LEAST_OVERLAP = 0.25
MAX_DRIFT = 2_000e-6
_BINS = 1_024
_MOST_BINS = 8_192
_COMPONENTS = 12
_SEGMENTS = 12
_LEAST_LASTING = 0.05


class Lag(NamedTuple):
    score: float
    clock: Clock


class ClockSearch:
    def __init__(self, a: Survey, b: Survey) -> None:
        self.surveys = a, b
        shorter, longer = sorted([a.duration, b.duration])
        self._finest = max(a.overview.bin_us, b.overview.bin_us, a.period / 2, b.period / 2)
        self.bin_us = max(
            self._finest, shorter / _BINS, longer / _MOST_BINS, a.least_bin, b.least_bin
        )
        self._a, self._b = self._series(self.bin_us)
        self._lags = np.arange(1 - len(self._a), len(self._b))
        overlaps = self._sums(np.ones(len(self._a)), np.ones(len(self._b)))[0]
        self._shares = overlaps / overlaps.max()

    @cached_property
    def time_scale(self) -> float:
        """How long the scene takes to look different. Lag 0, which holds the noise, is left out."""
        curve = cross_correlation(self._a, self._a)[len(self._a) :]
        return float((np.append(curve < curve[:1] / 2, True).argmax() + 1) * self.bin_us)

    def still_survey(self) -> Survey | None:
        """A camera in which no change lasts, as none does in noise."""
        for survey, series in zip(self.surveys, (self._a, self._b), strict=True):
            lag = max(round(3 * survey.period / self.bin_us), 1)
            lasting = abs(np.vdot(series[lag:], series[:-lag]))
            if len(series) > 8 * lag and lasting <= _LEAST_LASTING * np.vdot(series, series):
                return survey
        return None

    def rivalry(self, pose: Pose) -> float:
        """The best agreement at another offset, as a share of that at the pose's."""
        offsets, curve = self.agreement(pose.homography)
        offset = pose.clock.offset + pose.clock.drift * self.surveys[0].duration / 2
        is_near = abs(offsets - offset) <= self.time_scale / 2 + self.bin_us
        weighed = np.nan_to_num(curve * np.sqrt(self._shares))
        is_peak = (weighed >= np.roll(weighed, 1)) & (weighed >= np.roll(weighed, -1))
        return float(
            weighed[is_peak & ~is_near].max(initial=0) / weighed[is_near].max(initial=1e-9)
        )

    def activity(self, times: Array) -> Array:
        """How much stands out in A at each time."""
        energy = (self._a.clip(0) ** 2).sum(axis=1)
        return np.interp(times, (np.arange(len(energy)) + 0.5) * self.bin_us, energy)

    def blind(self, n_lags: int) -> list[Lag]:
        """Where any pattern in A's cells rises and falls with any in B's."""
        a, b = _components(self._a), _components(self._b)
        sums = cross_correlation(a[:, :, None, None], b[:, None, :, None])
        return self._peaks(self._normalised(np.sqrt((sums**2).sum(axis=(1, 2))), a, b), n_lags)

    def given(self, homography: Array, n_lags: int) -> list[Lag]:
        """Where each of A's cells rises and falls with the cell of B that it shows."""
        return self._peaks(self.agreement(homography)[1], n_lags)

    def agreement(self, homography: Array) -> tuple[Array, Array]:
        """Offsets of the clock, and the correlation at each; NaN where too little overlaps."""
        a, b = self._paired(self._a, self._b, homography)
        return self._lags * self.bin_us, self._normalised(cross_correlation(a, b), a, b)

    def drifting(self, homography: Array, clock: Clock) -> Clock:
        """The line through the best lags of a long recording's parts, in the finest bins."""
        if MAX_DRIFT * self.surveys[0].duration < 2 * self._finest + self.time_scale / 2:
            return clock
        a, b = self._paired(*self._series(self._finest), homography)
        reach = round(MAX_DRIFT * len(a) + 2 * self.bin_us / self._finest) + 1
        lags = round(clock.offset / self._finest) + np.arange(-reach, reach + 1)
        first, stop = max(0, -lags[0]), min(len(a), len(b) - lags[-1])
        if stop - first < _SEGMENTS:
            return clock
        edges = np.linspace(first, stop, _SEGMENTS + 1).astype(int)
        curves = np.array(
            [
                [np.vdot(a[start:end], b[start + lag : end + lag]) for lag in lags]
                for start, end in pairwise(edges)
            ]
        )
        found = lags[0] + np.array([summit(c, c[1:-1].argmax() + 1) for c in curves])
        times = (edges[:-1] + edges[1:]) / 2
        weights = strengths = np.sqrt(np.ptp(curves, axis=1)) + 1e-9
        for _ in range(10):
            drift, offset = np.polyfit(times, found, 1, w=weights)
            weights = strengths / np.hypot(0.25, found - offset - drift * times)
        return Clock(offset * self._finest, drift)

    def _series(self, bin_us: float) -> tuple[Array, Array]:
        """Each cell's activity over time, less its own mean."""
        a, b = (evened(_despiked(survey.overview.activity(bin_us))) for survey in self.surveys)
        return a - a.mean(axis=0), b - b.mean(axis=0)

    def _paired(self, a: Array, b: Array, homography: Array) -> tuple[Array, Array]:
        """The cells of A that B sees, and B's activity at each of them."""
        a_grid, b_grid = (survey.overview.grid for survey in self.surveys)
        points = Region.of_sensor(a_grid.size).lattice(4 * max(a_grid.size) + 2)
        moved = project(b_grid.matrix @ np.linalg.inv(a_grid.matrix @ homography), points)
        shares = np.zeros((b.shape[1], a.shape[1]), np.float32)
        a_cells, a_inside = _cells(points, a_grid.size)
        b_cells, b_inside = _cells(moved, b_grid.size)
        np.add.at(shares, (b_cells[b_inside & a_inside], a_cells[b_inside & a_inside]), 1)
        totals = shares.sum(axis=0)
        seen = totals > totals.max() / 2
        return a[:, seen], b @ (shares[:, seen] / totals[seen])

    def _sums(self, a: Array, b: Array) -> tuple[Array, Array]:
        """For each lag, the sum of each series over the overlap."""
        a_totals, b_totals = (
            np.concatenate([[0], np.cumsum(each, dtype=float)]) for each in (a, b)
        )
        first, stop = (-self._lags).clip(0), np.minimum(len(a), len(b) - self._lags)
        b_first, b_stop = first + self._lags, stop + self._lags
        return a_totals[stop] - a_totals[first], b_totals[b_stop] - b_totals[b_first]

    def _normalised(self, sums: Array, a: Array, b: Array) -> Array:
        a_energy, b_energy = self._sums((a * a).sum(axis=1), (b * b).sum(axis=1))
        # The floor keeps two quiet stretches from matching well.
        scale = np.sqrt((a_energy + a_energy.max() / 50) * (b_energy + b_energy.max() / 50))
        return np.where(self._shares >= LEAST_OVERLAP, sums / (scale + 1e-9), np.nan)

    def _peaks(self, curve: Array, n_lags: int) -> list[Lag]:
        padded = np.pad(np.nan_to_num(curve, nan=-np.inf), 1, constant_values=-np.inf)
        is_peak = (curve >= padded[:-2]) & (curve > padded[2:])
        ranking = curve * np.sqrt(self._shares)
        found: list[Lag] = []
        for place in sorted(np.flatnonzero(is_peak).tolist(), key=lambda place: -ranking[place]):
            offset = (self._lags[0] + summit(curve, place)) * self.bin_us
            if all(abs(offset - lag.clock.offset) > 1.5 * self.time_scale for lag in found):
                found.append(Lag(float(curve[place]), Clock(offset)))
            if len(found) == n_lags:
                break
        return found


def _despiked(activity: Array) -> Array:
    """Bursts are cut down, since a DAVIS makes its own whenever it reads a frame out."""
    totals = activity.sum(axis=1)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(totals, 7, "reflect"), 15)
    usual = 1.5 * np.median(around, axis=1) + totals.mean() / 4
    return np.asarray(activity * np.minimum(usual / (totals + 1e-9), 1)[:, None])


def _components(series: Array) -> Array:
    """The strongest patterns over time, with their strengths evened out."""
    energies, patterns = np.linalg.eigh(series.T @ series)
    return series @ patterns[:, -_COMPONENTS:] / (energies[-_COMPONENTS:].clip(1e-9) ** 0.35)


def _cells(points: Array, size: tuple[int, int]) -> tuple[Array, Array]:
    places = np.floor(np.nan_to_num(points).clip(-2, max(size)) + 0.5).astype(int)
    return places[:, 1] * size[0] + places[:, 0], ((places >= 0) & (places < size)).all(axis=1)
