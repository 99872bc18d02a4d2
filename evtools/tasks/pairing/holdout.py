"""Dividing pairs between training and scoring."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError, note
from evtools.tasks.pairing.pairs import Pairs, Rows
from evtools.tasks.splits import TRAIN, Splits

MIN_TRAINING_PAIRS = 8
DEFAULT_VAL_SHARE = 0.2
_HELD_OUT = 1

Spans = Mapping[str, Sequence[int]]
"""A first and a last time, by the name of a recording."""


class History(NamedTuple):
    """What an earlier run held out, and the spans within which it or its forebears trained."""

    held_out: Spans
    trained: Spans

    def is_seen(self, pairs: Pairs) -> Array:
        return _is_within(pairs, self.trained) & ~_is_within(pairs, self.held_out)

    def with_training(self, spans: Spans) -> dict[str, list[int]]:
        names = dict.fromkeys([*self.trained, *spans])
        both = {name: [*self.trained.get(name, ()), *spans.get(name, ())] for name in names}
        return {name: [min(times), max(times)] for name, times in both.items()}


NO_HISTORY = History({}, {})


class Holdout(NamedTuple):
    """The numbers of the pairs. `how` says in words what is held out."""

    train: Array
    held_out: Array
    how: str


def spans_of(pairs: Pairs, numbers: Array) -> dict[str, list[int]]:
    rows = pairs.rows[numbers]
    scenes = np.unique(rows.scene)
    ends = np.column_stack(
        [rows.scene.searchsorted(scenes), rows.scene.searchsorted(scenes + 1) - 1]
    )
    return {
        pairs.scenes[n].name: rows.t[each].tolist() for n, each in zip(scenes, ends, strict=True)
    }


class Division:
    """The recordings of a training job, by name, and which of them the user holds out."""

    def __init__(
        self,
        naming: Callable[[Sequence[Path]], dict[str, Path]],
        sources: Sequence[Path],
        val: Sequence[Path],
        share: float | None,
    ) -> None:
        if not sources:
            raise SettingsError("name at least one recording")
        if share is not None and (val or not 0 <= share < 1):
            raise SettingsError("--val-share is a fraction under 1, and goes without --val")
        self.named, self._share = naming([*sources, *val]), share
        held = {path.resolve() for path in naming(val).values()} if val else set()
        self._held = {name for name, path in self.named.items() if path.resolve() in held}
        self.others = [path for name, path in self.named.items() if name not in self._held]
        if not self.others:
            raise SettingsError("every recording is also given to --val. Name others to train on")
        if Path("-") in self.named.values():
            raise SettingsError(
                "training reads a recording several times, so it takes no pipe. Name a file"
            )

    def holdout(
        self, pairs: Pairs, has_box: Array | None = None, earlier: History = NO_HISTORY
    ) -> Holdout:
        """Unless the user chooses, nothing is held out that an earlier run has trained on."""
        if self._held:
            return given_holdout(pairs, self._held)
        if self._share is not None:
            return drawn_holdout(pairs, self._share, has_box)
        if same := inherited_holdout(pairs, earlier.held_out):
            return same
        if (is_seen := earlier.is_seen(pairs)).any():
            return unseen_holdout(pairs, is_seen)
        return drawn_holdout(pairs, DEFAULT_VAL_SHARE, has_box)


def given_holdout(pairs: Pairs, names: set[str]) -> Holdout:
    is_held = np.array([scene.name in names for scene in pairs.scenes])[pairs.rows.scene]
    if not is_held.any():
        raise InputError("the --val recordings give nothing to score. Name others")
    return _checked(pairs, ~is_held, is_held, "the recordings given to --val")


def drawn_holdout(pairs: Pairs, share: float, has_box: Array | None = None) -> Holdout:
    """Whole recordings if there are several, or else a block of time. No seed changes it."""
    rows, n_scenes = pairs.rows, len(pairs.scenes)
    every = np.ones(len(rows), bool)
    if not share:
        return _checked(pairs, every, ~every, "nothing")
    times = np.split(rows.t, rows.scene.searchsorted(np.arange(1, n_scenes)))
    try:
        drawn = _splits(share).of_times(times, 0, every if has_box is None else has_box)
    except InputError:
        raise _too_few(pairs, 0) from None
    splits = np.concatenate(drawn)
    is_train, is_held = splits == TRAIN, splits == _HELD_OUT
    if n_scenes > 1:
        how = f"{len(np.unique(rows.scene[is_held])):,} of the {n_scenes:,} recordings"
        return _checked(pairs, is_train, is_held, how)
    is_train &= ~_overlapping(rows, rows[is_held])
    return _checked(pairs, is_train, is_held, "a block of time, with a gap on each side")


def inherited_holdout(pairs: Pairs, spans: Spans) -> Holdout | None:
    """None if these recordings have too little inside the spans, or outside them."""
    rows = pairs.rows
    is_held, is_train = _is_within(pairs, spans), np.ones(len(rows), bool)
    for number, scene in enumerate(pairs.scenes):
        if scene.name in spans:
            own = slice(*rows.scene.searchsorted([number, number + 1]))
            (first_us, last_us), t = spans[scene.name], rows.t[own]
            gap_us = _splits(DEFAULT_VAL_SHARE).gap_around(t, 0)
            is_train[own] = (t < first_us - gap_us) | (t > last_us + gap_us)
            if is_held[own].any():
                is_train[own] &= ~_overlapping(rows[own], rows[own][is_held[own]])
    if not is_held.any() or is_train.sum() < MIN_TRAINING_PAIRS:
        return None
    return _checked(pairs, is_train, is_held, "what the earlier run held out")


def unseen_holdout(pairs: Pairs, is_seen: Array) -> Holdout:
    """Whole recordings that are new, until they make the usual share."""
    scene = pairs.rows.scene
    new = np.random.default_rng(0).permutation(np.setdiff1d(scene, scene[is_seen]))
    counts = np.bincount(scene)[new]
    held = new[counts.cumsum() - counts < DEFAULT_VAL_SHARE * len(scene)]
    if not len(held):
        note("nothing is held out, as the earlier run trained on it. For a score, give --val")
    is_held, how = np.isin(scene, held), f"{len(held):,} of the recordings that are new"
    return _checked(pairs, ~is_held, is_held, how if len(held) else "nothing")


def _is_within(pairs: Pairs, spans: Spans) -> Array:
    bounds = np.array([spans.get(scene.name, (1, 0)) for scene in pairs.scenes])[pairs.rows.scene]
    return (bounds[:, 0] <= pairs.rows.t) & (pairs.rows.t <= bounds[:, 1])


def _splits(share: float) -> Splits:
    return Splits(share, 0, "auto", None, 0)


def _overlapping(rows: Rows, block: Rows) -> Array:
    return (rows.t_end >= block.t_start.min()) & (rows.t_start <= block.t_end.max())


def _checked(pairs: Pairs, is_train: Array, is_held: Array, how: str) -> Holdout:
    if len(train := pairs.filled(np.flatnonzero(is_train))) < MIN_TRAINING_PAIRS:
        raise _too_few(pairs, len(train))
    return Holdout(train, np.flatnonzero(is_held), how)


def _too_few(pairs: Pairs, n_train: int) -> InputError:
    others = " and the other recordings" * (len(pairs.scenes) > 1)
    left = f", and {n_train} of them are clear of what is held out" * (n_train < len(pairs))
    shorter = ", or shorter windows" * (len(pairs) > 2 * MIN_TRAINING_PAIRS)
    return InputError(
        f"{pairs.scenes[0].path}{others}: too few pairs to train on. There are {len(pairs):,}"
        f"{left}. Training needs {MIN_TRAINING_PAIRS}, and a useful model some hundreds. Give more "
        f"recordings{shorter}"
    )
