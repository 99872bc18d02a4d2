"""Between a rig, which speaks of REF and OTHER, and the comparison's A and B."""

from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import AlignmentError, InputError, note
from evtools.core.recording import printable
from evtools.core.rig import Camera, Rig, project
from evtools.ops.alignment.pose import Clock, Pose, Reading, Region, magnification
from evtools.ops.alignment.survey import Survey
from evtools.tasks.alignment.estimating import Estimate

# Of REF's longer side: 1.5 pixels of a DAVIS346.
_NOTED_RIM_ERROR = 1 / 230


class Pair(NamedTuple):
    ref: Survey
    other: Survey

    @property
    def compared(self) -> tuple[Survey, Survey]:
        """A and B. The comparison follows the camera that has the fewest instants."""
        a, b = sorted(self, key=lambda survey: (survey.kind == "events", -survey.period))
        return a, b

    def facing(self, pose: Pose) -> Pose:
        """A pose of OTHER in REF as one of B in A, or the reverse."""
        return pose if self.compared[0] is self.ref else pose.inverse()

    def homography_of(self, rig: Rig) -> Array:
        for survey, camera in (self.ref, rig.ref), (self.other, rig.other):
            if camera and camera.size != survey.size:
                own, given = ("{}x{}".format(*size) for size in (survey.size, camera.size))
                raise InputError(
                    f"{survey.recording.path}: is {own}, and in its place --geometry has a camera "
                    f"of {given}. Give REF first, and the rig of these cameras"
                )
        try:
            rig.check(self.other.size)
        except InputError as error:
            raise InputError(f"--geometry: {error}") from error
        return self.facing(Pose(np.asarray(rig.homography, float), Clock())).homography

    def reading_of(self, offset_us: int) -> Reading:
        ref, other = self
        clock = Clock(ref.start_us - offset_us - other.start_us)
        if ref.duration and other.duration and not -ref.duration < clock.offset < other.duration:
            raise AlignmentError(
                "with that --offset, one ends before the other begins. It is added to OTHER's times"
            )
        return Reading(self.facing(Pose(np.eye(3), clock)).clock, 0, "--offset")

    def rig(self, found: Estimate) -> Rig:
        homography, clock = self.facing(found.pose)
        ref, other = (
            Camera(printable(s.recording.path.name), s.size, s.recording.whole().first_time())
            for s in self
        )
        back, first = clock.inverse(), other.first_us - self.other.start_us
        step = found.solution.fit.step
        to_ref = np.eye(3) if self.compared[0] is self.ref else homography
        scale = magnification(to_ref, step.points.mean(axis=0))
        rim = found.solution.comparison.region(found.pose.homography, busy=False).lattice(2)
        self._note_rim(step.error_at(rim) * scale, Region.around(project(to_ref, step.points)))
        return Rig(
            homography / homography[2, 2],
            self.ref.start_us - self.other.start_us + round(back.of(first) - first),
            # Adding zero turns -0.0 into 0.0.
            round(float(back.drift) * 1e6, 3) + 0.0,
            round(step.measured.residual * scale, 3),
            round(found.confidence, 3),
            ref,
            other,
            f"{self.ref.kind} with {self.other.kind}; the clock from {found.reading.source}",
        )

    def _note_rim(self, error: float, seen: Region) -> None:
        if error > _NOTED_RIM_ERROR * max(self.ref.size):
            (left, top), (right, bottom) = seen.lattice(2)[[0, -1]].round().astype(int).clip(0)
            note(
                f"the cameras were compared mostly at x {left} to {right} and y {top} to {bottom} "
                f"of {self.ref.recording.path}, and the corners may be off by {error:.1f} px or "
                "more. Record motion all over the view"
            )
