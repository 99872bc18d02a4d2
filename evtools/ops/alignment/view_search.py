"""Finding how B's view lies in A's, by trying every mirror, turn, scale and shift."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.rig import project
from evtools.ops.alignment.pose import Grid, Region, has_flip, moving
from evtools.ops.opencv import cv2

MAX_ZOOM = 2.6
# In cells at the rim: a guess half a step off still overlaps the truth's features.
_STEP_CELLS = 2.4
_FOLLOWED = 300


class Sketch(NamedTuple):
    """(C, height, width) features of a region, with zero mean.

    With `has_edges`, the channels are pairs that turn by twice the angle that the picture does.
    """

    channels: Array
    grid: Grid
    has_edges: bool


class View(NamedTuple):
    score: float
    homography: Array


def search_views(a: Sketch, b: Sketch, n_views: int, flip: str | None) -> list[View]:
    """The best distinct views. Both sketches must have the same longer side."""
    side = max(a.grid.size)
    canvas = cv2.getOptimalDFTSize(side * 3 // 2)
    # Turning A by quarters and mirroring it covers the whole circle with a quarter of B's turns.
    quarters = [_turn(n * np.pi / 2) @ np.diag([sign, 1]) for n in range(4) for sign in (1, -1)]
    targets = [_spectra(a, linear, canvas) for linear in quarters]
    found = []
    for linear in _turns_and_scales(a, b):
        placing, spectra = _spectra(b, linear, canvas)
        for a_placing, a_spectra in targets:
            product: Array = cv2.mulSpectrums(a_spectra[0], spectra[0], 0, conjB=True)
            for pair in zip(a_spectra[1:], spectra[1:], strict=True):
                product += cv2.mulSpectrums(*pair, 0, conjB=True)
            _, score, _, place = cv2.minMaxLoc(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))
            found.append((score / canvas**2, a_placing, place, placing))
    found.sort(key=lambda each: -each[0])

    views: list[View] = []
    points = project(np.linalg.inv(b.grid.matrix), Region.of_sensor(b.grid.size).lattice(3))
    for score, a_placing, place, placing in found[:_FOLLOWED]:
        shift = (np.array(place) + canvas // 2) % canvas - canvas // 2
        homography = np.linalg.inv(a_placing) @ moving(np.zeros(2), shift, np.eye(2)) @ placing
        if not has_flip(homography, flip):
            continue
        cells = [
            project(a.grid.matrix @ each, points)
            for each in (homography, *(view.homography for view in views))
        ]
        if all(np.linalg.norm(cells[0] - known, axis=1).mean() > side / 7 for known in cells[1:]):
            views.append(View(score, homography))
        if len(views) == n_views:
            break
    return views


def _turn(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _turns_and_scales(a: Sketch, b: Sketch) -> Iterator[Array]:
    step = 2 * _STEP_CELLS / max(a.grid.size)
    n_turns, n_zooms = round(np.pi / 4 / step), round(np.log(MAX_ZOOM) / step)
    for turn in range(-n_turns, n_turns):
        for zoom in range(-n_zooms, n_zooms + 1):
            yield _turn(turn * np.pi / 4 / n_turns) * np.exp(zoom * step)
    # A picture that was resized to another shape is stretched along its axes.
    stretch = np.diag(np.divide(a.grid.size, b.grid.size))
    if abs(np.log(stretch[0, 0] / stretch[1, 1])) > step:
        for turn in range(-2, 3):
            for zoom in range(-3, 4):
                yield _turn(turn * step) * np.exp(zoom * step) @ stretch


def _spectra(sketch: Sketch, linear: Array, canvas: int) -> tuple[Array, list[Array]]:
    """The map from the sensor to the canvas, and each channel's spectrum there, at unit energy."""
    placing = moving(np.subtract(sketch.grid.size, 1) / 2, np.full(2, (canvas - 1) / 2), linear)
    placed: Array = np.array(
        [cv2.warpAffine(each, placing[:2], (canvas, canvas)) for each in sketch.channels]
    )
    if sketch.has_edges:
        double = _turn(2 * np.arctan2(linear[1, 0], linear[0, 0]))
        double[:, 1] *= np.sign(np.linalg.det(linear))
        placed = (double.astype(np.float32) @ placed.reshape(-1, 2, canvas**2)).reshape(
            placed.shape
        )
    placed /= np.linalg.norm(placed) or 1
    return placing @ sketch.grid.matrix, list(map(cv2.dft, placed))
