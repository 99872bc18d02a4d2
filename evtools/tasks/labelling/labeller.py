"""Labelling one recording."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from pathlib import Path

import numpy as np

from evtools.core.classes import ClassMap, class_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import Labels, class_names, join_boxes
from evtools.core.numbering import ClassNumbers
from evtools.core.progress import Progress
from evtools.core.samples import Boxes
from evtools.formats.labels.label_set import LabelSet
from evtools.ops.boxes.ensemble import Clusters, Ensemble
from evtools.ops.boxes.tracks import steadied
from evtools.tasks.labelling.disputes import Disputes, misses_by_frame
from evtools.tasks.labelling.existing import as_truth, existing_labels, with_classes
from evtools.tasks.labelling.members import Member
from evtools.tasks.labelling.panel import Panel, Seat
from evtools.tasks.labelling.report import Pseudolabelled
from evtools.tasks.labelling.saved import copy_saved, path_for, saved_output
from evtools.tasks.labelling.subject import Subject

# Raw boxes are merged this many frames at a time, as they far outnumber the labels.
_FRAMES_AT_ONCE = 1_024


@dataclass
class Labeller:
    """The settings of a job, and its account so far."""

    members: Sequence[Member]
    ensemble: Ensemble
    classes: ClassMap
    label_sets: Sequence[LabelSet]
    keeps_own: bool
    every: int
    event_window_us: int | None
    cache: Path | None
    disputes: Disputes | None
    report: Pseudolabelled = field(default_factory=Pseudolabelled)
    detected_classes: dict[str, None] = field(default_factory=dict)
    """In order, over all the recordings so far."""
    _seen_classes: set[str] = field(default_factory=set)
    _used_sets: set[Path] = field(default_factory=set)

    def label(self, subject: Subject, is_only: bool, progress: Progress) -> Labels:
        """`is_only` says that the job has no other recording."""
        stored = subject.stored_labels() if self.keeps_own else []
        given = [*stored, *self._from_files(subject, is_only)]
        existing = existing_labels(given, subject.times)
        times = subject.times[:: self.every]
        with ExitStack() as resources:
            seats = [
                Seat(member, resources.enter_context(saved_output(self._saved_at(subject, member))))
                for member in self.members
            ]
            panel = Panel(seats, times, self.classes)
            labelled = [name for table in existing.tables for name in set(class_names(table))]
            # Other labels, or these before an earlier run, may have the class to rename.
            renamed = self.classes.renames if is_only and not given else ()
            panel.check_classes([*(self.classes.kept or ()), *renamed], labelled)
            if panel.knows_all_classes:
                # Before the inference, as it may refuse.
                self._named(existing.tables, panel, subject)
            self.report.n_inferred += panel.infer(subject.frames_between, progress)
            # A frame that cannot be decoded is not known to be empty.
            times = reduce(np.setdiff1d, [seat.missing(times) for seat in seats], times)
            self._seen_classes.update(map(class_key, [*labelled, *panel.own_classes()]))
            self.detected_classes |= dict.fromkeys(panel.detected_classes())
            numbers = ClassNumbers()
            truth = as_truth(self._named(existing.tables, panel, subject), numbers)
            numbers.add((name, place) for place, name in enumerate(panel.detected_classes()))
            boxes = self._merged(subject, panel, times, truth, numbers)
        if over_time := self.ensemble.over_time:
            boxes = steadied(boxes, times, *over_time, self.ensemble.iou)
        if self.event_window_us:
            boxes = replace(boxes, n_events=subject.count_events(boxes, self.event_window_us))
        self.report.add(boxes, times, panel.best_scores)
        self.report.n_replaced += existing.n_replaced
        every = np.concatenate([times, existing.times])
        return Labels.of(subject.recording.stem, subject.size, boxes, every)

    def method(self, subject: Subject) -> str:
        """The settings as JSON, to be stored with the labels."""
        settings = {
            "conf": {member.name: member.confidence for member in self.members},
            **asdict(self.ensemble),
            "channels": subject.channels,
            "levels": subject.levels,
            "event_window_us": self.event_window_us,
        }
        return json.dumps(settings, default=float)

    def remark(self) -> None:
        """Once every recording is done."""
        if not self.report.n_frames:
            return
        for member in self.members:
            best = self.report.best_scores.get(member.name)
            if best is not None and best < np.float32(member.confidence):
                hint = f"; its best score was {best:.3f}" * (best > 0)
                note(f"{member.name} found nothing at --conf {member.confidence:g}{hint}")
        for name in sorted(self.classes.renames.keys() - self._seen_classes):
            note(f"no detector and no label has the class {name}, so none was renamed")
        for each in self.label_sets:
            if each.path not in self._used_sets:
                note(f"{each.path}: mentions none of the recordings that were labelled")

    def saves(self, subject: Subject) -> bool:
        return any(self._saved_at(subject, member) for member in self.members)

    def share_saved(self, subject: Subject, copy: Subject, keep_old: bool) -> None:
        """A packed copy has the same frames, so labelling it needs no inference either."""
        for member in self.members:
            if (old := self._saved_at(subject, member)) and (new := self._saved_at(copy, member)):
                copy_saved(old, new, keep_old)

    def _saved_at(self, subject: Subject, member: Member) -> Path | None:
        if self.cache is None or member.detector.key is None or subject.identity is None:
            return None
        return path_for(self.cache, member.detector.key, subject.identity)

    def _from_files(self, subject: Subject, is_only: bool) -> Iterator[Labels]:
        for each in self.label_sets:
            if (labels := each.labels_for(subject.framed, alone=is_only)) is not None:
                self._used_sets.add(each.path)
                yield labels
            elif is_only:
                path = subject.recording.path
                raise InputError(f"{each.path}: does not mention {path}. {each.mentioned()}")

    def _named(self, tables: Sequence[Boxes], panel: Panel, subject: Subject) -> list[Boxes]:
        detected, path = panel.detected_classes(), subject.recording.path
        return [with_classes(table, self.classes, detected, path) for table in tables]

    def _merged(
        self, subject: Subject, panel: Panel, times: Array, truth: Boxes, numbers: ClassNumbers
    ) -> Boxes:
        def clusters_at(some: Array) -> Clusters:
            own = truth[slice(*truth.t.searchsorted([some[0], some[-1] + 1]))]
            found = panel.confident(some, numbers)
            return Clusters(own[np.isin(own.t, some)], found, self.ensemble)

        parts, misses = [], []
        n_able = panel.n_able(numbers)
        for start in range(0, len(times), _FRAMES_AT_ONCE):
            clusters = clusters_at(some := times[start : start + _FRAMES_AT_ONCE])
            parts.append(clusters.merged())
            misses += [misses_by_frame(clusters.objects, some, n_able)] if self.disputes else []
        if self.disputes and misses:
            self.disputes.offer(
                subject,
                times,
                np.concatenate(misses),
                lambda t: clusters_at(np.array([t])).candidates,
            )
        boxes = join_boxes([*parts, truth[~np.isin(truth.t, times)]])
        return boxes[boxes.t.argsort(kind="stable")]
