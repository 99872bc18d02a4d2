"""Second cameras with a known view and clock, and how far a rig is from them."""

from typing import NamedTuple

import cv2
import h5py
import numpy as np

import evtools
from tests.builders.packed import write_ms_evs


def moved(matrix, points):
    return cv2.perspectiveTransform(np.asarray(points, float)[None], matrix)[0]


class Truth(NamedTuple):
    """`view` maps REF's pixels to OTHER's, whose clock reads `t * (1 + drift) + ahead_us`."""

    view: np.ndarray
    size: tuple
    ahead_us: int = 0
    drift: float = 0.0

    @classmethod
    def random(cls, size, random):
        """Mirrored more often than not, askew, often of another resolution, and hours ahead."""
        resolution = random.choice([1, 1, 0.75, 1.4])
        own = round(size[0] * resolution), round(size[1] * resolution)
        zoom = resolution * random.uniform(0.88, 1.1)
        turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-8, 8), zoom)
        askew = np.vstack([turn, [*random.uniform(-0.08, 0.08, 2) / max(size), 1]])
        centred, placed = np.eye(3), np.eye(3)
        centred[:2, 2] = np.divide(size, -2)
        placed[:2, 2] = own * random.uniform(0.44, 0.56, 2)
        view = placed @ askew @ np.diag([random.choice([-1, -1, 1]), 1, 1]) @ centred
        return cls(view, own, int(random.integers(3 * 3_600_000_000)))

    def time(self, t):
        return t + np.rint(np.multiply(t, self.drift)).astype(np.int64) + self.ahead_us

    def events(self, events):
        points = np.rint(moved(self.view, np.column_stack([events.x, events.y])))
        seen = ((points >= 0) & (points < self.size)).all(axis=1)
        return evtools.Events(self.time(events.t[seen]), *points[seen].T, events.p[seen])

    def picture(self, pixels):
        return cv2.warpPerspective(pixels, self.view, self.size)

    def error_px(self, rig, points):
        """The mean over those of REF's points that OTHER sees."""
        there = moved(self.view, points)
        seen = ((there >= 0) & (there < self.size)).all(axis=1)
        return np.linalg.norm(moved(rig.homography, there) - points, axis=1)[seen].mean()

    def error_us(self, rig, t):
        """At one of REF's times, by the definition of rig.json."""
        there = int(self.time(int(t)))
        gained = (there - rig.other.first_us) * rig.clock_drift_ppm / 1e6
        return abs(there + rig.time_offset_us - int(t) + gained)


def lattice(size):
    return np.mgrid[0 : size[0] : 10, 0 : size[1] : 10].reshape(2, -1).T


def halves(events, random):
    first = random.random(len(events)) < 0.5
    return events[first], events[~first]


def write_camera(path, size, events=None, frames=None, times=None, pulses=None):
    path.unlink(missing_ok=True)
    if events is not None:
        write_ms_evs(path, events, size)
    with h5py.File(path, "a") as file:
        if frames is not None:
            file["device0/images/frames"] = np.array([np.atleast_3d(each) for each in frames])
            file["device0/images/ts"] = np.divide(times, 1e6)
        if pulses is not None:
            file["device0/triggers/ts"] = np.divide(pulses, 1e6)
            file["device0/triggers/kind"] = np.ones(len(pulses), np.uint8)
            file["device0/triggers/channel"] = np.zeros(len(pulses), np.uint8)
    return path
