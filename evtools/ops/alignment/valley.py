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
    """The reach and the stride count the time that the motion takes to cross a cell."""

    pixels: float
    reach: float
    stride: float
    n_strides: int
    effort: float


_SCANS = _Scan(2, 1.0, 0.6, 10, 0.12), _Scan(1, 0.4, 0.5, 5, 0.6)
_MIRRORED_STRIDES = 3.5
# Noise is as much even as odd, and scores 2. The best place in pure noise may score this.
_MOST_LOPSIDED = 0.4


def valley_centre(comparison: Comparison, step: Step) -> tuple[Pose, float]:
    """The pose, and the standard error of its clock, which is infinite if there is no centre."""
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
        pulls = guide.valley_pulls([stage.measure(each, own) for each in poses])
        place, spread = _centre(pulls)
        if spread * stride < error:
            pose, error = guide.along_valley((place - scan.n_strides) * stride), spread * stride
        if not np.isfinite(error):
            break
    return pose, error


def _centre(pulls: Array) -> tuple[float, float]:
    """The place about which (places, tiles) pulls are most nearly odd, and its standard error."""
    offsets = np.linspace(-_MIRRORED_STRIDES, _MIRRORED_STRIDES, 29)
    places = np.arange(_MIRRORED_STRIDES, len(pulls) - 1 - _MIRRORED_STRIDES, 0.005)
    knots = np.arange(len(pulls))
    around = np.interp(places[:, None] + offsets, knots, pulls.sum(axis=1))
    lopsided = ((around + around[:, ::-1]) ** 2).sum(axis=1) / ((around**2).sum(axis=1) + 1e-30)
    best = int(lopsided.argmin())
    if best in (0, len(places) - 1) or lopsided[best] > _MOST_LOPSIDED:
        return places[best], np.inf
    slopes = np.gradient(around[best], offsets)
    slopes = (slopes + slopes[::-1]) / 2
    by_tile = [np.interp(places[best] + offsets, knots, tile) @ slopes for tile in pulls.T]
    return places[best], float(np.linalg.norm(by_tile) / (slopes @ slopes + 1e-30))
