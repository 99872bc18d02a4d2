"""Telling a scene cut from motion and from a change of light."""

import numpy as np

from evtools.core.columns import Array
from evtools.ops.opencv import cv2
from evtools.ops.simulation.motion import optical_flow, pulled_back

_CHANGED_LEVEL = 0.1
_MIN_CHANGED_SHARE = 0.25
_MIN_SIDE = 8
# Unrelated pictures come to about 0.3 once aligned, and neighbours in a shot to 0.8 or more.
_UNRELATED, _SURELY_RELATED = 0.7, 0.9
_MARGIN = 0.25
# Gradients are evened out, so that a few strong edges, such as a letterbox's, do not decide.
_FAINT_GRADIENT, _EVENING_POWER = 0.02, 0.7
_FEATURELESS = 1e-4
_MIN_OVERLAP = 0.2


def likeness(before: Array, after: Array) -> float:
    """From 0 to 1, how well two sketches agree once aligned. It is 1 if they cannot be told."""
    changed_share = (cv2.absdiff(before, after) > _CHANGED_LEVEL).mean()
    if changed_share < _MIN_CHANGED_SHARE or min(before.shape) < _MIN_SIDE:
        return 1
    if (in_place := _agreement(before, after)) > _SURELY_RELATED:
        return in_place
    aligned = [(before, pulled_back(after, optical_flow(before, after))), *_overlaps(before, after)]
    return max(in_place, *(_agreement(*pair) for pair in aligned))


def is_cut(own: float, neighbours: list[float]) -> bool:
    """By the likeness across a gap and across those next to it.

    A cut is a break between two shots. Frames that never match, as in a whip pan, have none.
    """
    return own < _UNRELATED and min(neighbours, default=0) > own + _MARGIN


def _agreement(first: Array, second: Array) -> float:
    """How well the directions of edges agree, which no change of tone alters."""
    gradients = np.array([np.gradient(each) for each in (first, second)])
    lengths = np.sqrt(np.square(gradients).sum(axis=1))
    weights = (lengths + _FAINT_GRADIENT).prod(axis=0) ** -_EVENING_POWER
    most = float((lengths.prod(axis=0) * weights).mean())
    found = float((gradients.prod(axis=0).sum(axis=0) * weights).mean())
    return abs(found) / most if most > _FEATURELESS else 1


def _overlaps(before: Array, after: Array) -> list[tuple[Array, Array]]:
    """The common parts after the best shift of the whole picture, which may wrap around."""
    rows, columns = before.shape
    window = np.sqrt(np.outer(np.hanning(rows), np.hanning(columns)))
    one, other = (np.fft.rfft2((each - each.mean()) * window) for each in (before, after))
    product = one.conj() * other
    response = np.fft.irfft2(product / (np.abs(product) + 1e-9), before.shape)
    peak_y, peak_x = divmod(int(response.argmax()), columns)
    pairs = [
        (before[_kept(-dy, rows), _kept(-dx, columns)], after[_kept(dy, rows), _kept(dx, columns)])
        for dy in (peak_y, peak_y - rows)
        for dx in (peak_x, peak_x - columns)
    ]
    return [
        pair
        for pair in pairs
        if pair[0].size > _MIN_OVERLAP * before.size and min(pair[0].shape) > 1
    ]


def _kept(shift: int, length: int) -> slice:
    return slice(max(shift, 0), length + min(shift, 0))
