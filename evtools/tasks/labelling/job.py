"""`pseudolabel`: from inputs to outputs, one or many."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from evtools.core.errors import SettingsError, note
from evtools.core.labels import Labels
from evtools.core.output import check_output
from evtools.core.progress import Progress
from evtools.core.recording import printable
from evtools.core.stdout import is_stdout
from evtools.formats.labels.tables import Frames
from evtools.formats.labels.writing import check_label_output, label_target, write_labels
from evtools.formats.sinks.registry import extension
from evtools.ops.colour import Levels
from evtools.tasks.batch import BatchError, Pair, inputs_of, pair_up, run_each, stem_of
from evtools.tasks.folders import clips_in
from evtools.tasks.label_lookup import check_told_apart, named_recordings
from evtools.tasks.labelling.labeller import Labeller
from evtools.tasks.labelling.packing import PackedOutput
from evtools.tasks.labelling.subject import Subject
from evtools.tasks.opening import AnyPath, Selection, open_recording
from evtools.tasks.sheet import draw_sheet, sheet_format


@dataclass(frozen=True)
class LabellingJob:
    """Outputs are checked before the inference, which may take hours."""

    labeller: Labeller
    selection: Selection
    levels: Levels | None
    to: str | None
    force: bool

    def run(
        self,
        sources: Sequence[Path],
        output: AnyPath | None,
        sheet: AnyPath | None,
        resume: bool,
        progress: Progress,
    ) -> None:
        target = None if output is None else label_target(output, self.to)
        suffix = target.suffix if target and not target.folder_writer else ""
        is_each = suffix and output is not None and _is_folder(output)
        if resume and not is_each:
            raise SettingsError(
                "--resume skips the finished outputs in a folder. Leave it out: a stopped run "
                "goes on from where it was in any case"
            )
        if sheet is not None:
            sheet_format(sheet)
            check_output(Path(sheet), force=self.force or resume, inputs=self._inputs(sources))
        if output is not None and is_each:
            pairs = pair_up(sources, Path(output), suffix, clips_in)
            failure = self._each_apart(pairs, resume, progress)
        else:
            found = inputs_of(sources, clips_in)[0]
            self.labeller.report.labels, failure = self._together(found, output, progress)
        if sheet is not None and (disputes := self.labeller.disputes) and disputes.tiles:
            if not disputes.n_misses:
                note(f"{sheet}: the detectors disagree in no frame")
            draw_sheet(disputes.tiles, sheet, force=self.force or resume)
        if failure:
            raise failure
        self.labeller.remark()

    def _each_apart(
        self, pairs: Sequence[Pair], resume: bool, progress: Progress
    ) -> BatchError | None:
        def work(pair: Pair, threads: int, advance: Progress) -> None:
            self._together([pair.source], pair.output, advance, is_only=len(pairs) == 1)

        self._named([pair.source for pair in pairs])
        due = [pair for pair in pairs if not (resume and pair.output.exists())]
        self.labeller.report.n_skipped = len(pairs) - len(due)
        # One at a time, as a detector takes every core.
        return run_each(work, due, 1, progress)[1] if due else None

    def _together(
        self,
        sources: Sequence[Path],
        output: AnyPath | None,
        progress: Progress,
        is_only: bool = True,
    ) -> tuple[list[Labels], BatchError | None]:
        """Into one output."""
        is_only &= len(sources) == 1
        if output is not None:
            target = label_target(output, self.to)
            if len(sources) > 1 and not target.holds_many:
                raise SettingsError(f"{output}: holds one recording. Give a .json file, or -o out/")
            if target.name == "packed":
                return [self._pack(sources[0], Path(output), is_only, progress)], None
            stems, inputs = list(self._named(sources)), self._inputs(sources)
            check_label_output(stems, output, to=self.to, force=self.force, inputs=inputs)
        names = {path: name for name, path in self._named(sources).items()}
        found, frames, failure = list[Labels](), {}, None

        def work(pair: Pair, threads: int, advance: Progress) -> None:
            with self._opened(pair.source, self.selection) as subject:
                labels = self.labeller.label(subject, is_only, advance)
                is_namesake = names[pair.source] != printable(stem_of(pair.source))
                found.append(
                    replace(labels, recording=names[pair.source]) if is_namesake else labels
                )
                files = [file.name for file in subject.framed.reader.frame_files()]
                frames[found[-1].recording] = Frames(subject.all_times, files)

        if len(sources) == 1:
            work(Pair(sources[0], Path()), 1, progress)
        else:
            failure = run_each(work, [Pair(source, Path()) for source in names], 1, progress)[1]
        if output is not None and found:
            # Formats that go by numbers must have the same ones in every file.
            detected = () if target.name == "coco" else self.labeller.detected_classes
            write_labels(
                found,
                output,
                to=self.to,
                classes=self.labeller.classes.kept or detected,
                force=self.force,
                inputs=self._inputs(sources),
                frames=frames,
            )
        return found, failure

    def _named(self, sources: Sequence[Path]) -> dict[str, Path]:
        """Namesakes go by their folders too, and no labels may leave open which is meant."""
        named = named_recordings(sources, None)
        for each in self.labeller.label_sets:
            check_told_apart(named, each)
        return named

    def _pack(self, source: Path, output: Path, is_only: bool, progress: Progress) -> Labels:
        labeller = self.labeller
        if not labeller.keeps_own:
            raise SettingsError("--ignore-own-labels would lose them in a packed file. Write .json")
        with self._opened(source, self.selection) as subject:
            packed = PackedOutput(subject, output, self.force, self._inputs([]))
            is_in_place = output.exists() and any(map(output.samefile, subject.recording.inputs))
            labels = labeller.label(subject, is_only, progress)
            packed.write(labels, labeller.method(subject))
        if labeller.saves(subject):
            same: Selection = {"device": subject.framed.device, "bands": subject.bands}
            with self._opened(output, same) as copy:
                labeller.share_saved(subject, copy, keep_old=not is_in_place)
        return labels

    @contextmanager
    def _opened(self, source: Path, selection: Selection) -> Iterator[Subject]:
        # Here --bands picks channels of the frames, and not events.
        of_events: Selection = {**selection, "bands": None}
        with open_recording("-" if str(source) == "-" else source, **of_events) as recording:
            yield Subject(recording, selection, self.levels)

    def _inputs(self, sources: Sequence[Path]) -> list[Path]:
        """What no output may replace."""
        labels = [file for each in self.labeller.label_sets for file in each.files]
        return list(map(Path, filter(None, [*sources, *labels, self.selection.get("timestamps")])))


def _is_folder(output: AnyPath) -> bool:
    return not (is_stdout(output) or extension(output))
