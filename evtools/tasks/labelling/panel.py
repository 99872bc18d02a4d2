"""The detectors at work on one recording."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evtools.core.classes import ClassMap
from evtools.core.columns import Array
from evtools.core.labels import column, has_area
from evtools.core.numbering import ClassNumbers
from evtools.core.progress import Progress
from evtools.core.samples import Boxes, Frame
from evtools.tasks.labelling.members import Member
from evtools.tasks.labelling.saved import SavedOutput
from evtools.tasks.predicting import timed_detections


class Seat(NamedTuple):
    member: Member
    saved: SavedOutput

    def missing(self, times: Array) -> Array:
        return times[~np.isin(times, self.saved.times(self.member.min_score))]


class Panel:
    def __init__(self, seats: Sequence[Seat], times: Array, classes: ClassMap) -> None:
        """Loads each detector that has work to do, so that none fails after another's long run."""
        self.seats = seats
        self._classes = classes
        self._missing = [seat.missing(times) for seat in seats]
        self.best_scores = dict.fromkeys((seat.member.name for seat in seats), 0.0)
        for (member, saved), missing in zip(seats, self._missing, strict=True):
            if len(missing):
                saved.list_classes(member.detector.classes() or (), are_declared=True)

    @property
    def knows_all_classes(self) -> bool:
        return all(seat.saved.knows_all_classes() for seat in self.seats)

    def classes_of(self, seat: Seat) -> list[str | None]:
        return list(map(self._classes, seat.saved.class_names()))

    def detected_classes(self) -> list[str]:
        given = [name for seat in self.seats for name in self.classes_of(seat) if name]
        return [name for name in self._classes.kept or dict.fromkeys(given) if name in given]

    def own_classes(self) -> list[str]:
        return list(dict.fromkeys(name for s in self.seats for name in s.saved.class_names()))

    def check_classes(self, asked: Iterable[str], labelled: Sequence[str]) -> None:
        """Refuse a class that was asked for and that nothing has, as after a slip in typing."""
        if self.knows_all_classes:
            self._classes.check(asked, self.own_classes(), labelled)

    def infer(
        self, frames_between: Callable[[int, int], Iterator[Frame]], progress: Progress
    ) -> int:
        """Run each detector on the frames that it has not seen, and return their number."""
        n_due, n_done = sum(map(len, self._missing)), 0

        def advance() -> None:
            nonlocal n_done
            n_done += 1
            progress(n_done / n_due, n_done)

        for seat, missing in zip(self.seats, self._missing, strict=True):
            if len(missing):
                frames = frames_between(int(missing[0]), int(missing[-1]) + 1)
                _run(seat, frames, set(missing.tolist()), advance)
        return n_done

    def n_able(self, numbers: ClassNumbers) -> Counter[int]:
        """For each class's number, how many detectors know it."""
        return Counter(numbers.of(n) for s in self.seats for n in set(self.classes_of(s)) if n)

    def confident(self, times: Array, numbers: ClassNumbers) -> list[Boxes]:
        """Each detector's boxes at these times that reach its threshold, in the shared classes."""
        tables = []
        for seat in self.seats:
            member, boxes = seat.member, seat.saved.boxes_at(times)
            names = np.array([name or "" for name in self.classes_of(seat)], object)
            ids = np.array([numbers.of(name) if name else 0 for name in names], np.int32)
            is_wanted = has_area(boxes) & (names != "")[boxes.class_id]
            scores = column(boxes, "score")
            best = float(scores.max(where=is_wanted, initial=self.best_scores[member.name]))
            self.best_scores[member.name] = best
            boxes = boxes[is_wanted & (scores >= member.confidence)]
            own, source = column(boxes, "class_id"), np.full(len(boxes), member.name, object)
            tables.append(replace(boxes, class_id=ids[own], class_name=names[own], source=source))
        return tables


def _run(
    seat: Seat, frames: Iterator[Frame], wanted: set[int], advance: Callable[[], None]
) -> None:
    def pictures() -> Iterator[tuple[int, Array]]:
        for frame in frames:
            # Of several frames with one time, the first stands for all.
            if frame.t in wanted:
                wanted.remove(frame.t)
                yield frame.t, frame.pixels

    member = seat.member
    with closing(timed_detections(member.detector, pictures(), member.min_score)) as results:
        for t_us, found in results:
            seat.saved.add(t_us, found, member.min_score)
            advance()
    seat.saved.commit()
