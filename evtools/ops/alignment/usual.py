"""What rigs are usually like. This decides only what the scene leaves open."""

import numpy as np

from evtools.core.columns import Array
from evtools.ops.alignment.pose import Pose, Region, jacobian

# Standard deviations.
_STRETCH, _KEYSTONE, _DRIFT = 0.02, 0.02, 300e-6


def oddness(pose: Pose, sensor: Region) -> Array:
    """How far a pose is from a turn, a scale and a shift on like clocks, in standard deviations."""
    inverse = np.linalg.inv(pose.homography)
    local = jacobian(inverse, sensor.centre)
    local[0] *= np.sign(np.linalg.det(local))
    (a, b), (c, d) = local / np.linalg.norm(local)
    keystone = inverse[2, :2] * sensor.side / 2 / (inverse[2] @ [*sensor.centre, 1])
    stretch = np.array([a - d, b + c])
    return np.array([*stretch / _STRETCH, *keystone / _KEYSTONE, pose.clock.drift / _DRIFT])


def hold(oddities: Array) -> Array:
    """A weight for each. A few views are very unusual, so the hold on one loosens with distance."""
    return np.append(1 / np.hypot(1, oddities[:-1] / 2), 1)
