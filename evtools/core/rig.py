"""How one camera's pixels and clock map to another's."""

from dataclasses import dataclass

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size


@dataclass(frozen=True)
class Camera:
    """The recording that one side of a rig was measured on."""

    name: str
    size: Size
    first_us: int
    """Its first event's time, or else its first frame's."""


@dataclass(frozen=True, eq=False)
class Rig:
    """`homography` maps a pixel centre (x, y) of OTHER to REF, mirror included.

    With t0 as OTHER's first timestamp, OTHER's time t is REF's time
    `t + time_offset_us + (t - t0) * clock_drift_ppm / 1e6`. A rig that was written by hand has
    no report on a fit, and no cameras.
    """

    homography: Array
    time_offset_us: int = 0
    clock_drift_ppm: float = 0.0
    residual_px: float | None = None
    confidence: float | None = None
    ref: Camera | None = None
    other: Camera | None = None
    method: str | None = None
    """What the fit compared, in words."""

    @property
    def mirrored(self) -> bool:
        # The Jacobian's determinant at the origin is det(H) / H[2, 2] ** 3.
        return bool(np.linalg.det(self.homography) * self.homography[2, 2] < 0)


def project(homography: Array, points: Array) -> Array:
    """Points, with x and y on the last axis, through a homography."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[..., :2] / mapped[..., 2:]
