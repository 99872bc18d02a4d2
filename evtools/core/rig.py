"""How one camera's pixels and clock map to another's."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError
from evtools.core.limits import FOREVER_US, MAX_TIME_US, Size

# Crystals differ by under 200 ppm, and a 24 fps video taken for 25 fps by 42,000.
MAX_DRIFT_PPM = 100_000
_MAX_CONDITION = 1e13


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
        return is_mirror(np.asarray(self.homography))

    def ref_time(self, t: Any, t0: int) -> Any:
        """A time of OTHER, or an int64 array of them, to REF's nearest microsecond."""
        shifted = t + round(self.time_offset_us)
        if not self.clock_drift_ppm:
            return shifted
        # Only the drift is a float, so Unix times lose nothing.
        drift = np.floor((t - t0) * (self.clock_drift_ppm / 1e6) + 0.5)
        return shifted + drift.astype(np.int64)

    def other_time(self, ref_us: int, t0: int) -> int:
        """OTHER's first time that is not before a time of REF. An open end stays open."""
        if abs(ref_us) == FOREVER_US:
            return ref_us
        times = range(-MAX_TIME_US, MAX_TIME_US)
        return times[0] + bisect_left(times, ref_us, key=lambda t: self.ref_time(t, t0))

    def check(self, other_size: Size | None = None) -> None:
        """Refuse what no two cameras give. Errors follow the name of the rig's file."""
        homography = np.asarray(self.homography)
        if homography.shape != (3, 3) or not np.isfinite(homography).all():
            raise InputError("its homography must be three rows of three finite numbers")
        if not np.linalg.cond(homography) < _MAX_CONDITION:
            raise InputError(
                "its homography is singular: it maps the sensor to a line. Check its numbers; "
                "the last row is near 0, 0, 1"
            )
        if not abs(self.time_offset_us) < 2 * MAX_TIME_US:
            raise LimitError(
                f"its time_offset_us is {self.time_offset_us:.6g}, which no two clocks differ by. "
                "Give microseconds"
            )
        if not abs(self.clock_drift_ppm) <= MAX_DRIFT_PPM:
            raise LimitError(
                f"its clock_drift_ppm is {self.clock_drift_ppm:g}, and the limit is "
                f"{MAX_DRIFT_PPM:,}. Give the microseconds that REF gains in each second of OTHER"
            )
        if size := other_size or (self.other and self.other.size):
            depths = sensor_corners(size) @ homography[2, :2] + homography[2, 2]
            if not ((depths > 0).all() or (depths < 0).all()):
                raise InputError(
                    f"its homography sends a part of the {size[0]}x{size[1]} sensor to infinity. "
                    "Check that it is written row by row, with the shift in the last column"
                )


@dataclass
class Alignment:
    """The rig that `pack` applied to a device, and what lay outside the common view."""

    rig: Rig
    n_events_dropped: int = 0
    """The device's events that fell off REF's sensor."""
    n_ref_events_unseen: int = 0
    """REF's events at pixels that the device does not see. They are kept."""
    n_boxes_dropped: int = 0

    def counts(self) -> dict[str, int]:
        return {name: count for name, count in vars(self).items() if name != "rig"}


def is_mirror(homography: Array) -> bool:
    # The Jacobian's determinant at the origin is det(H) / H[2, 2] ** 3.
    return bool(np.linalg.det(homography) * homography[2, 2] < 0)


def sensor_corners(size: Size) -> Array:
    """The outer corners, in the coordinates of pixel centres."""
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size - 0.5


def project(homography: Array, points: Array) -> Array:
    """Points, with x and y on the last axis, through a homography."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[..., :2] / mapped[..., 2:]
