"""What to leave out of a recording that failed as a whole: lamps, and long idle ends."""

import numpy as np

from evtools.core.columns import Array
from evtools.ops.alignment.survey import Survey
from evtools.ops.opencv import cv2

_MOST_BINS, _LEAST_BINS, _LEAST_BIN_US = 512, 8, 100_000
_LAMP_RATIO = 8
_MARGIN_US = 1e6


def lamps(survey: Survey) -> Array:
    """A mask of the overview's cells that are far busier than most, and never rest."""
    activity = _activity(survey)
    if survey.kind != "events" or len(activity) < _LEAST_BINS:
        return np.zeros(survey.overview.grid.size[::-1], bool)
    means, lows = activity.mean(axis=0), np.quantile(activity, 0.1, axis=0)
    steady = (lows > means / 2) & (means > _LAMP_RATIO * np.median(means))
    # A lamp's rim reaches into the cells around it.
    mask = steady.reshape(survey.overview.grid.size[::-1]).astype(np.uint8)
    return cv2.dilate(mask, np.ones((3, 3), np.uint8)) > 0


def active_span(survey: Survey, ignored: Array) -> Array | None:
    """When nearly all happens outside the `ignored` cells, if that is under half of the time."""
    totals = _activity(survey)[:, ~ignored.ravel()].sum(axis=1, dtype=float)
    excess = np.cumsum((totals - 1.5 * np.median(totals)).clip(0))
    if not excess[-1]:
        return None
    bins = excess.searchsorted(excess[-1] * np.array([0.01, 0.99])) + np.array([0, 1])
    span = bins * survey.duration / len(totals) + (-_MARGIN_US, _MARGIN_US)
    return span if np.ptp(span) < survey.duration / 2 else None


def _activity(survey: Survey) -> Array:
    return survey.overview.activity(max(survey.duration / _MOST_BINS, _LEAST_BIN_US, survey.period))
