"""Telling a scene cut from motion and from a change of light."""

from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.ops.opencv import cv2
from evtools.ops.simulation.motion import optical_flow, pulled_back

_CHANGED_LEVEL = 0.1
_MIN_CHANGED_SHARE = 0.25
_COMPARED_SIDE = 96
# Of the mean product of two pictures' gradients, below which one of them has no features.
_FEATURELESS = 1e-6
_UNRELATED, _RELATED = 0.5, 0.8
_MIN_OVERLAP = 0.2
_CALM_SHARE = 0.25


class Change(NamedTuple):
    """From one frame to the next: the mean change of level, and a likeness from 0 to 1."""

    amount: float
    likeness: float


def compare(before: Array, after: Array) -> Change:
    """Of two sketches. The likeness is exact only where it is low."""
    differences = cv2.absdiff(before, after)
    amount = float(differences.mean())
    if (differences > _CHANGED_LEVEL).mean() < _MIN_CHANGED_SHARE or min(before.shape) < 8:
        return Change(amount, 1)
    scale = max(_COMPARED_SIDE / max(before.shape), 8 / min(before.shape))
    if scale < 1:
        before, after = (
            cv2.resize(each, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for each in (before, after)
        )
    if (likeness := _likeness(before, after)) < _RELATED:
        flowed = pulled_back(after, optical_flow(before, after))
        shifted = [_likeness(*pair) for pair in _overlaps(before, after)]
        likeness = max(likeness, _likeness(before, flowed), *shifted)
    return Change(amount, likeness)


def is_cut(change: Change, neighbours: list[Change]) -> bool:
    """A cut is a break between two shots. Frames that never match, as in noise, have none."""
    return (
        change.likeness < _UNRELATED
        and bool(neighbours)
        and all(
            other.likeness > _UNRELATED or other.amount < change.amount * _CALM_SHARE
            for other in neighbours
        )
    )


def _likeness(first: Array, second: Array) -> float:
    """How well the directions of edges agree, which no change of tone alters."""
    one, other = (np.array(np.gradient(each)) for each in (first, second))
    most = float((np.hypot(*one) * np.hypot(*other)).mean())
    return abs(float((one * other).sum(axis=0).mean())) / most if most > _FEATURELESS else 1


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
