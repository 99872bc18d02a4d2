"""Dividing labelled times between training, validation and testing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evtools.core.choices import SplitBy, check_choice
from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError, note
from evtools.core.labels import Labels
from evtools.core.limits import check_seed
from evtools.formats.labels.clock import nearest

NAMES = "train", "val", "test"
TRAIN, IN_A_GAP = 0, -1
_USUAL_GAP_US = 1_000_000
# Of a recording's span, so that a short one is not mostly gaps.
_MAX_GAP_SHARE = 0.05
_DRAWS = 100


@dataclass(frozen=True)
class Splits:
    val: float
    test: float
    by: SplitBy
    gap_us: int | None
    seed: int

    def __post_init__(self) -> None:
        check_choice("--split-by", self.by, SplitBy)
        if not (self.val >= 0 and self.test >= 0 and self.val + self.test < 1):
            raise SettingsError("--val and --test are fractions, which must add up to less than 1")
        check_seed(self.seed)
        if self.gap_us is not None and self.by == "recording":
            raise SettingsError("--gap goes with --split-by time")

    @property
    def held_out(self) -> dict[int, float]:
        """The fraction of each such split, by its place in `NAMES`."""
        return {place: share for place, share in [(1, self.val), (2, self.test)] if share}

    def assign(self, labels: Sequence[Labels], window_us: int) -> list[Array]:
        """For each recording, the split of each labelled time."""
        has_box = np.concatenate([np.isin(each.times, each.boxes.t) for each in labels])
        return self.of_times([each.times for each in labels], window_us, has_box)

    def of_times(self, times: Sequence[Array], window_us: int, has_box: Array) -> list[Array]:
        """`has_box` runs through the times of all the recordings. Each split gets such a time."""
        splits = {TRAIN, *self.held_out}
        has_enough = len(times) >= len(splits)
        if self.by == "recording" and not has_enough:
            raise InputError(
                f"{len(splits)} splits need as many recordings, and there are {len(times)}. Give "
                "--split-by time"
            )
        by_time = self.by == "time" or not has_enough or self.gap_us is not None
        random, boxless = np.random.default_rng(self.seed), None
        for _ in range(_DRAWS):
            if by_time:
                drawn = [self._by_time(each, window_us, random) for each in times]
            else:
                drawn = self._by_recording(list(map(len, times)), random)
            joined = np.concatenate(drawn)
            if splits <= {*np.unique(joined[has_box])}:
                return drawn
            boxless = boxless or (drawn if splits <= {*np.unique(joined)} else None)
        if boxless is None:
            raise InputError(
                f"{len(has_box):,} labelled times are too few for {len(splits)} splits with gaps "
                "between them. Give more recordings, a shorter --gap, or --val 0"
            )
        note("a split has no box, as too few recordings or times have any. See --split-by")
        return boxless

    def _by_recording(self, lengths: list[int], random: np.random.Generator) -> list[Array]:
        free = random.permutation(len(lengths)).tolist()
        splits = {}
        for n_later, (split, share) in reversed(list(enumerate(self.held_out.items(), 1))):
            wanted = missing = share * sum(lengths)
            # Each is taken if that brings the split nearer to its share.
            for number in free.copy():
                if lengths[number] < 2 * missing and len(free) > n_later:
                    splits[number] = split
                    missing -= lengths[number]
                    free.remove(number)
            if missing == wanted:
                shortest = min(free, key=lengths.__getitem__)
                splits[shortest] = split
                free.remove(shortest)
        return [np.full(n, splits.get(number, TRAIN), np.int8) for number, n in enumerate(lengths)]

    def _by_time(self, times: Array, window_us: int, random: np.random.Generator) -> Array:
        """One block for each held-out split. A gap is taken from the split before it in `NAMES`."""
        splits = np.full(len(times), TRAIN, np.int8)
        counts = {
            split: max(round(share * len(times)), 1) for split, share in self.held_out.items()
        }
        n_train = len(times) - sum(counts.values())
        if n_train < 1:
            return splits
        starts = np.sort(random.integers(0, n_train + 1, len(counts)))
        n_before = 0
        for start, split in zip(starts, random.permutation(list(counts)), strict=True):
            splits[start + n_before :][: counts[split]] = split
            n_before += counts[split]
        gap_us = self.gap_around(times, window_us)
        for split in sorted(counts, reverse=True):
            if len(block := times[splits == split]):
                is_near = abs(block[nearest(times, block)] - times) <= gap_us
                splits[is_near & (splits < split)] = IN_A_GAP
        return splits

    def gap_around(self, times: Array, window_us: int) -> float:
        """Never so short that two splits share an event or have neighbouring times."""
        usual_us = min(_USUAL_GAP_US, _MAX_GAP_SHARE * (times[-1] - times[0]))
        step_us = np.median(np.diff(times)) if len(times) > 1 else 0
        return max(usual_us if self.gap_us is None else self.gap_us, window_us, 1.5 * step_us)
