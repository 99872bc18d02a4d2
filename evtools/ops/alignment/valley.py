"""The clock of a scene whose motion is so steady that a shift of the view passes for a delay.

Such poses form a valley, with a floor so flat that noise decides its highest point. But whatever
the floor's shape, poses that are equally far off either way agree equally well. So the clock is
taken from the centre of symmetry, which a long stretch of the floor determines.
"""

from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.ops.alignment.comparison import Comparison
from evtools.ops.alignment.measurement import Level
from evtools.ops.alignment.newton import Freedom, Step
from evtools.ops.alignment.pose import Pose
from evtools.ops.alignment.stage import Stage


class _Scan(NamedTuple):
    """The reach and the stride count the time that the motion takes to cross a cell.

    A centre is tested over `n_mirrored` strides either way. Noise is lopsided by 2, and at its
    best place among those of a wide scan by little more than 0.15.
    """

    pixels: float
    reach: float
    stride: float
    n_strides: int
    n_mirrored: float
    most_lopsided: float
    effort: float


_SCANS = _Scan(2, 1.0, 0.6, 10, 3.5, 0.15, 0.12), _Scan(1, 0.4, 0.25, 8, 5, 0.8, 0.8)
_AGREED_SIGMAS = 4
EXACT_US = 300
"""A clock with a smaller standard error is left as it is."""


def valley_centre(comparison: Comparison, step: Step) -> tuple[Pose, Level, float]:
    """The pose, a level that suits it, and the standard error of its clock, or infinity."""
    schedule, pose, error = comparison.schedule, step.pose, np.inf
    region = comparison.region(pose.homography, busy=True)
    pixel = comparison.finest_cell(pose.homography, region)
    crossing = pixel / max(step.valley_speed, 1e-12)
    guiding = Stage(comparison, region, Freedom(True, False, False), _SCANS[0].effort)

    def level(pixels: float, reach: float, signed: bool) -> Level:
        reach = np.clip(reach * pixels * crossing, schedule.least_reach, schedule.reach)
        return Level(pixels * pixel, float(reach), signed)

    # Signs say more, unless the bands differ in what is brighter.
    with_signs, without = (guiding.measure(pose, level(2, 1.5, each)) for each in (True, False))
    signed = with_signs.likeness > 0.7 * without.likeness
    for scan in _SCANS:
        guide = guiding.settle(pose, level(2, 1.5, signed), 3)
        stage = Stage(comparison, region, guiding.freedom, scan.effort)
        stride = min(scan.stride * scan.pixels * crossing, schedule.slack / scan.n_strides)
        poses = (guide.along_valley(n * stride) for n in range(-scan.n_strides, scan.n_strides + 1))
        own = level(scan.pixels, scan.reach, signed)
        pulls = np.array([guide.valley_pulls(stage.measure(each, own)) for each in poses])
        place, spread = _centre(pulls, scan, _AGREED_SIGMAS * error / stride)
        if spread * stride < error:
            pose, error = guide.along_valley((place - scan.n_strides) * stride), spread * stride
        if not EXACT_US < error < np.inf:
            break
    return pose, guide.measured.level, error


def _centre(pulls: Array, scan: _Scan, reach: float) -> tuple[float, float]:
    """The place about which (places, tiles) pulls are most nearly odd, and its standard error.

    It must lie within `reach` of the middle, since flicker makes centres all along the floor.
    """
    offsets = np.linspace(-scan.n_mirrored, scan.n_mirrored, 41)
    middle = (len(pulls) - 1) / 2
    places = middle + np.linspace(-1, 1, 2_001) * min(reach, middle - scan.n_mirrored)
    knots = np.arange(len(pulls))
    around = np.interp(places[:, None] + offsets, knots, pulls.sum(axis=1))
    lopsided = ((around + around[:, ::-1]) ** 2).sum(axis=1) / ((around**2).sum(axis=1) + 1e-30)
    best = int(lopsided.argmin())
    if best in (0, len(places) - 1) or lopsided[best] > scan.most_lopsided:
        return places[best], np.inf
    slopes = np.gradient(around[best], offsets)
    slopes = (slopes + slopes[::-1]) / 2
    by_tile = [np.interp(places[best] + offsets, knots, tile) @ slopes for tile in pulls.T]
    return places[best], float(np.linalg.norm(by_tile) / (slopes @ slopes + 1e-30))
