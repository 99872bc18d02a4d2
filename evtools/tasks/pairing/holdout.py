"""Dividing pairs between training and scoring."""

from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.tasks.pairing.pairs import Pairs, Rows
from evtools.tasks.splits import TRAIN, Splits

MIN_TRAINING_PAIRS = 8
_HELD_OUT = 1


class Holdout(NamedTuple):
    """The numbers of the pairs. `how` says in words what is held out."""

    train: Array
    held_out: Array
    how: str

    def spans(self, pairs: Pairs) -> dict[str, list[int]]:
        """The first and the last held-out time of each recording that has any."""
        rows = pairs.rows[self.held_out]
        scenes = np.unique(rows.scene)
        ends = np.column_stack(
            [rows.scene.searchsorted(scenes), rows.scene.searchsorted(scenes + 1) - 1]
        )
        return {
            pairs.scenes[n].name: rows.t[each].tolist()
            for n, each in zip(scenes, ends, strict=True)
        }


def given_holdout(pairs: Pairs, names: set[str]) -> Holdout:
    is_held = np.array([scene.name in names for scene in pairs.scenes])[pairs.rows.scene]
    if not is_held.any():
        raise InputError("the --val recordings give no pairs. Name some with frames and events")
    return _checked(pairs, ~is_held, is_held, "the recordings given to --val")


def drawn_holdout(pairs: Pairs, share: float) -> Holdout:
    """Whole recordings if there are several, or else a block of time. No seed changes it."""
    rows, n_scenes = pairs.rows, len(pairs.scenes)
    every = np.ones(len(rows), bool)
    if not share:
        return _checked(pairs, every, ~every, "nothing")
    times = np.split(rows.t, rows.scene.searchsorted(np.arange(1, n_scenes)))
    try:
        splits = np.concatenate(Splits(share, 0, "auto", None, 0).of_times(times, 0, every))
    except InputError:
        raise _too_few(pairs, 0) from None
    is_train, is_held = splits == TRAIN, splits == _HELD_OUT
    if n_scenes > 1:
        how = f"{len(np.unique(rows.scene[is_held])):,} of the {n_scenes:,} recordings"
        return _checked(pairs, is_train, is_held, how)
    is_train &= ~_overlapping(rows, rows[is_held])
    return _checked(pairs, is_train, is_held, "a block of time, with a gap on each side")


def _overlapping(rows: Rows, block: Rows) -> Array:
    return (rows.t_end >= block.t_start.min()) & (rows.t_start <= block.t_end.max())


def _checked(pairs: Pairs, is_train: Array, is_held: Array, how: str) -> Holdout:
    if is_train.sum() < MIN_TRAINING_PAIRS:
        raise _too_few(pairs, int(is_train.sum()))
    return Holdout(np.flatnonzero(is_train), np.flatnonzero(is_held), how)


def _too_few(pairs: Pairs, n_train: int) -> InputError:
    others = " and the other recordings" * (len(pairs.scenes) > 1)
    left = f", and {n_train} of them are clear of what is held out" * (n_train < len(pairs))
    shorter = ", or shorter windows" * (len(pairs) > 2 * MIN_TRAINING_PAIRS)
    return InputError(
        f"{pairs.scenes[0].path}{others}: too few pairs to train on. There are {len(pairs):,}"
        f"{left}. Training needs {MIN_TRAINING_PAIRS}, and a useful graft some hundreds. Give more "
        f"recordings{shorter}"
    )
