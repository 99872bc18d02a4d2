"""Measuring and stepping over one region, at a chosen cost."""

from dataclasses import dataclass

from evtools.ops.alignment.comparison import Comparison
from evtools.ops.alignment.measurement import Level, Measurement
from evtools.ops.alignment.newton import Freedom, Step
from evtools.ops.alignment.pose import Pose, Region, is_sane


class NothingInCommon(Exception):
    """The two cameras have next to no block with something in both."""


@dataclass(frozen=True)
class Stage:
    """`effort` is a share of the cells that the last and best measurements take."""

    comparison: Comparison
    region: Region
    freedom: Freedom
    effort: float

    def measure(self, pose: Pose, level: Level) -> Measurement:
        if not is_sane(pose.homography):
            raise NothingInCommon
        measured = self.comparison.measure(pose, level, self.region, self.effort)
        if len(measured.blocks.places) < 4:
            raise NothingInCommon
        return measured

    def settle(self, pose: Pose, level: Level, n_steps: int, settled_cells: float = 0.1) -> Step:
        sensor = Region.of_sensor(self.comparison.a.size)
        for _ in range(n_steps):
            step = Step(self.measure(pose, level), sensor, self.freedom)
            if step.stride < settled_cells:
                break
            pose = step.pose
        return step
