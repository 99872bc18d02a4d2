"""Looking at neighbouring frames for motion and for cuts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.parallel import ordered_map
from evtools.ops.simulation.cuts import is_cut, likeness
from evtools.ops.simulation.levels import gray_weights
from evtools.ops.simulation.motion import cell_bits, cell_means, find_paths
from evtools.ops.simulation.shots import Mixes, Shot


class _Sketched(NamedTuple):
    """A sketch is a small picture of levels. Grey has one for cuts, and each band for motion."""

    shot: Shot
    sketches: dict[int | None, Array]


@dataclass(frozen=True)
class Follower:
    """`n_steps` is None to follow the motion's speed, and 1 not to look for motion."""

    mixes: Mixes
    n_steps: int | None
    detects_cuts: bool

    def follow(self, shots: Iterator[Shot], threads: int) -> Iterator[Shot]:
        """Each shot but the first, with how the picture got there."""
        steps = ordered_map(self._step, pairwise(map(self._sketched, shots)), threads)
        earlier = None
        for step, later in pairwise(chain(steps, [None])):
            assert step
            neighbours = [each[1] for each in (earlier, later) if each]
            yield step[0]._replace(follows_cut=is_cut(step[1], neighbours))
            earlier = step

    @property
    def _followed(self) -> Mixes:
        # A band has its own flow, or what moves in one would drag the others' patterns along.
        return {} if self.n_steps == 1 else self.mixes

    def _sketched(self, shot: Shot) -> _Sketched:
        cells = cell_means(shot.pixels)
        mixes = {None: gray_weights(cells.shape[2]), **self._followed}
        levels = {key: shot.response.levels(cells, weights) for key, weights in mixes.items()}
        return _Sketched(shot, {key: each.astype(np.float32) for key, each in levels.items()})

    def _step(self, pair: tuple[_Sketched, _Sketched]) -> tuple[Shot, float]:
        (_, before), (shot, after) = pair
        bits = cell_bits((shot.pixels.shape[1], shot.pixels.shape[0]))
        paths = {
            key: find_paths(before[key], after[key], bits, self.n_steps) for key in self._followed
        }
        alike = likeness(before[None], after[None]) if self.detects_cuts else 1
        return shot._replace(paths=paths), alike
