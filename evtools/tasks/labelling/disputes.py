"""The frames on which the detectors disagree most."""

from collections.abc import Callable, Mapping
from itertools import chain, starmap
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.labels import column
from evtools.core.samples import Boxes
from evtools.core.units import format_seconds
from evtools.tasks.labelling.subject import Subject
from evtools.tasks.sheet import Tile

N_TILES = 12


class _Dispute(NamedTuple):
    n_misses: int
    tile: Tile


def misses_by_frame(objects: Boxes, times: Array, n_able: Mapping[int, int]) -> Array:
    """How often a detector missed an object of a class that it knows.

    `n_able` counts the detectors that know each class.
    """
    classes, rows = np.unique(column(objects, "class_id"), return_inverse=True)
    able = np.array([n_able.get(number, 0) for number in classes.tolist()], np.int64)
    misses = np.where(np.isin(objects.t, times), able[rows] - column(objects, "votes"), 0)
    frames = times.searchsorted(objects.t).clip(max=len(times) - 1)
    return np.bincount(frames, misses, len(times)).astype(np.int64)


class Disputes:
    """The worst frames of all the recordings so far."""

    def __init__(self) -> None:
        self._worst: list[_Dispute] = []

    @property
    def tiles(self) -> list[Tile]:
        return [dispute.tile for dispute in self._worst]

    @property
    def n_misses(self) -> int:
        return sum(dispute.n_misses for dispute in self._worst)

    def offer(
        self, subject: Subject, times: Array, misses: Array, boxes_at: Callable[[int], Boxes]
    ) -> None:
        to_beat = self._worst[-1].n_misses if len(self._worst) == N_TILES else -1
        chosen = {int(times[n]): int(misses[n]) for n in _peaks(misses) if misses[n] > to_beat}
        spans = [(t, t + 1) for t in sorted(chosen)]
        if spans and not subject.framed.reader.seeks:
            spans = [(spans[0][0], spans[-1][1])]
        for frame in chain.from_iterable(starmap(subject.frames_between, spans)):
            if (n_misses := chosen.pop(frame.t, None)) is not None:
                title = f"{subject.recording.stem} @{format_seconds(frame.t)}: {n_misses} missed"
                self._worst.append(_Dispute(n_misses, Tile(title, frame.pixels, boxes_at(frame.t))))
        self._worst = sorted(self._worst, key=lambda dispute: -dispute.n_misses)[:N_TILES]


def _peaks(misses: Array) -> list[int]:
    """The highest, kept apart, since neighbouring frames look alike."""
    reach, left, found = len(misses) // (3 * N_TILES), misses.copy(), list[int]()
    while len(found) < N_TILES and left.max() >= 0:
        found.append(int(left.argmax()))
        left[max(found[-1] - reach, 0) : found[-1] + reach + 1] = -1
    return found
