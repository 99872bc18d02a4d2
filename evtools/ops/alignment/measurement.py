"""How well two cameras agree at one pose and one fineness."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.ops.alignment.blocks import SIDE, Blocks
from evtools.ops.alignment.footage import PAIR_SPAN
from evtools.ops.alignment.pose import Grid, Pose

# Errors within a tile and a share of the time are taken to go together.
_TILE_CELLS = 2 * SIDE
_PERIODS = 6
# Latency changes with the speed and the light, which are the same all over the picture.
_SPELLS = 16


class Level(NamedTuple):
    """Cells of `cell` pixels of A, and windows that fade out `reach` microseconds either way."""

    cell: float
    reach: float
    signed: bool = False


@dataclass(frozen=True)
class Measurement:
    """A likeness is a correlation of slopes, and its evidence is that over its standard error."""

    pose: Pose
    level: Level
    grid: Grid
    times: Array
    blocks: Blocks

    @property
    def likeness(self) -> float:
        return float(self.blocks.agreement.sum() / self.blocks.energy.sum())

    @property
    def time_likeness(self) -> float:
        return float(self.blocks.curvature[:, 2, 2].sum() / (self.blocks.time_energy.sum() + 1e-12))

    @property
    def evidence(self) -> float:
        return self._evidence(self.blocks.agreement)

    @property
    def time_evidence(self) -> float:
        return self._evidence(self.blocks.curvature[:, 2, 2])

    @property
    def residual(self) -> float:
        """The mean distance by which each tile would still like to move, in pixels."""
        pulls = self.by_tile(self.blocks.pull[:, :2])
        curvatures = self.by_tile(self.blocks.curvature[:, :2, :2].reshape(-1, 4))
        strengths = (curvatures[:, 0] + curvatures[:, 3]).clip(0)
        # Along a straight edge any shift fits, and none is taken.
        damped = curvatures.reshape(-1, 2, 2) + (strengths[:, None, None] / 10 + 1e-9) * np.eye(2)
        shifts = np.linalg.norm(np.linalg.pinv(damped) @ pulls[..., None], axis=(1, 2)).clip(max=3)
        return float(shifts @ strengths / (strengths.sum() + 1e-12) * self.level.cell)

    @property
    def wander(self) -> float:
        """The longest delay that a well-seen stretch of the time would still like."""
        rows = np.column_stack([self.blocks.pull[:, 2], self.blocks.curvature[:, 2, 2]])
        pulls, curvatures = self.by_spell(rows).T
        seen = curvatures > max(np.median(curvatures) / 2, 0)
        return float(
            abs(pulls[seen] / curvatures[seen]).max(initial=0) * PAIR_SPAN * self.level.reach
        )

    def by_tile(self, rows: Array) -> Array:
        """Sums of a row for each block, for every tile of the grid."""
        return _summed(self._tiles, rows, self._tile_counts.prod())

    def by_spell(self, rows: Array) -> Array:
        return _summed(self.blocks.windows * _SPELLS // len(self.times), rows)

    def by_cluster(self, rows: Array) -> Array:
        return _summed(self._clusters, rows)

    @property
    def _tile_counts(self) -> Array:
        return np.floor_divide(self.grid.size, _TILE_CELLS) + 1

    @cached_property
    def _tiles(self) -> Array:
        across, down = (self.blocks.places // _TILE_CELLS).astype(int).T
        return np.asarray(down * self._tile_counts[0] + across)

    @cached_property
    def _clusters(self) -> Array:
        return self._tiles * _PERIODS + self.blocks.windows * _PERIODS // len(self.times)

    def _evidence(self, values: Array) -> float:
        sums = self.by_cluster(values[:, None])
        return float(sums.sum() / (np.linalg.norm(sums) + 1e-12))


def _summed(groups: Array, rows: Array, n_groups: int = 0) -> Array:
    return np.column_stack([np.bincount(groups, column, n_groups) for column in rows.T])
