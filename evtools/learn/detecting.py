"""`detect run`: a trained network on recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from evtools.core.choices import Accelerator
from evtools.core.classes import ClassList, ClassMap
from evtools.core.columns import Array
from evtools.core.detector import Detector
from evtools.core.errors import SettingsError, note
from evtools.core.labels import Labels
from evtools.core.numbering import ClassNumbers
from evtools.core.output import check_output
from evtools.core.paths import paths_of
from evtools.core.progress import Progress, silent
from evtools.formats.labels.writing import check_label_output, label_target, write_labels
from evtools.formats.sinks.registry import SINKS, extension
from evtools.learn.detectors.loading import Model, as_detector
from evtools.learn.runs.description import is_run
from evtools.learn.runs.feeding import inputs_at, view_for
from evtools.learn.runs.run import Run
from evtools.ops.representations import EventImage
from evtools.ops.windows import Windows
from evtools.tasks.batch import Pair, run_each
from evtools.tasks.combining import holder
from evtools.tasks.framing import has_frames
from evtools.tasks.label_lookup import named_recordings
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.moments import At, Moments
from evtools.tasks.pairing.reading import open_for, pair_times
from evtools.tasks.pairing.views import InputView, teacher_view
from evtools.tasks.predicting import (
    DEFAULT_IOU,
    SCORING_CONFIDENCE,
    SHOWN_CONFIDENCE,
    Predictor,
    timed_detections,
)
from evtools.tasks.window_output import Extras, write_windows

_FRAMES = NetworkInput("frames")


def detect(
    model: Model | Run,
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath | None = None,
    *,
    conf: float | None = None,
    iou: float = DEFAULT_IOU,
    classes: ClassList | None = None,
    rename: ClassList | None = None,
    at: At | None = None,
    stride_us: int | None = None,
    with_teacher: bool = False,
    accelerator: Accelerator = "auto",
    image_size: int | None = None,
    batch_size: int | None = None,
    to: str | None = None,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> list[Labels]:
    """The boxes that a run, or a frame detector, finds in each recording; see docs/detect.md.

    output: a file or a folder of labels, or a video. With None, nothing is written.
    conf: 0.25 for a video and else 0.01, unless given.
    with_teacher: merge in what the run's teacher finds in the frames.
    """
    if not (paths := paths_of(sources)):
        raise SettingsError("name at least one recording")
    named, is_video = named_recordings(paths, None), _is_video(output)
    if output is not None:
        _check(output, to, named, force)
    if isinstance(model, str | Path) and is_run(Path(model)):
        model = Run(model, image_size)
    usual = SHOWN_CONFIDENCE if is_video else SCORING_CONFIDENCE
    predictor = Predictor(ClassMap(classes, rename), usual if conf is None else conf, iou)
    settings: dict[str, Any] = {
        "accelerator": accelerator,
        "threads": selection.get("threads"),
        "batch_size": batch_size,
    }
    if isinstance(model, Run):
        run, detector = model, model.detector(**settings)
    else:
        run, detector = None, as_detector(model, image_size=image_size, **settings)
    moments = Moments(at, stride_us)
    if with_teacher and (run is None or moments.are_given):
        raise SettingsError("--with-teacher goes with a run, at the frames' times")
    teacher = run.teacher_detector(**settings) if run and with_teacher else None
    job = _Job(run, detector, teacher, predictor, moments, selection)
    found: list[Labels] = []
    names = {path: name for name, path in named.items()}

    def work(pair: Pair, threads: int, advance: Progress) -> None:
        video = Path(output) if output is not None and is_video else None
        name = names[pair.source] if len(names) > 1 else None
        found.append(job.labels(pair.source, name, video, force, advance))

    failure = None
    if len(named) == 1:
        work(Pair(next(iter(names)), Path()), 1, progress)
    else:
        failure = run_each(work, [Pair(path, Path()) for path in names], 1, progress)[1]
    if output is not None and found and not is_video:
        write_labels(found, output, to=to, classes=job.classes, force=force, inputs=names)
    if failure:
        raise failure
    return found


@dataclass
class _Job:
    run: Run | None
    detector: Detector
    teacher: Detector | None
    predictor: Predictor
    moments: Moments
    selection: Selection
    _numbers: ClassNumbers = field(default_factory=ClassNumbers)

    def __post_init__(self) -> None:
        mapping = self.predictor.classes
        own = self.run.description.classes if self.run else self.detector.classes()
        if own is not None:
            mapping.check([*(mapping.kept or ()), *mapping.renames], own)
        self.classes = mapping.kept or list(dict.fromkeys(map(mapping.renamed, own or ())))
        self._numbers.add((name, number) for number, name in enumerate(self.classes))

    def labels(
        self, path: Path, name: str | None, video: Path | None, force: bool, progress: Progress
    ) -> Labels:
        with open_for(self.run.input if self.run else _FRAMES, path, self.selection) as recording:
            if self.run:
                view = view_for(self.run.description, recording, self.selection)
            else:
                framed = holder(recording, has_frames, pixels=False)
                view = InputView(framed, _FRAMES, self.selection.get("bands"))
            labels = self._found(view, name or recording.stem, progress)
            labels = replace(labels, boxes=self._numbers.numbered(labels.boxes))
            if video:
                _film(view, labels, video, "source" if self.teacher else "class", force)
        return labels

    def _found(self, view: InputView, name: str, progress: Progress) -> Labels:
        passes = [(self.detector, view)]
        if self.run and self.teacher:
            framed = teacher_view(view, self.run.description.shown)
            view.fit_to(framed)
            times = pair_times(view, framed)
            shown = NetworkInput("frames", levels=framed.levels)
            passes.append((self.teacher, InputView(framed.recording, shown, framed.bands)))
        else:
            times = self.moments.of(view)
        n_done = 0

        def inputs(seen: InputView) -> Iterator[tuple[int, Array]]:
            nonlocal n_done
            for each in inputs_at(seen, times):
                yield each
                n_done += 1
                progress(n_done / len(times) / len(passes), n_done)

        several = []
        for detector, seen in passes:
            found = timed_detections(detector, inputs(seen), self.predictor.confidence)
            several.append(self.predictor.labels(name, view.size, found, detector.name))
        if not view.frames and (n_blank := len(times) - len(several[0].times)):
            note(f"{view.recording.path}: {n_blank:,} of {len(times):,} times have no events near")
            several[0] = replace(several[0], times=times)
        return self.predictor.merged(several) if self.teacher else several[0]


def _is_video(output: AnyPath | None) -> bool:
    known = None if output is None else SINKS.get(extension(output))
    return known is not None and known.timed


def _check(output: AnyPath, to: str | None, named: dict[str, Path], force: bool) -> None:
    """Before the inference, which may take hours."""
    if _is_video(output) and to:
        raise SettingsError("--to names a format of labels, and goes without a video")
    if len(named) > 1 and (_is_video(output) or not label_target(output, to).holds_many):
        raise SettingsError(f"{output}: holds one recording. Give a .json file, or -o out/")
    if _is_video(output):
        check_output(Path(output), force=force, inputs=named.values())
    else:
        check_label_output(list(named), output, to=to, force=force, inputs=list(named.values()))


def _film(view: InputView, labels: Labels, output: Path, color: Any, force: bool) -> None:
    """The boxes on what the network saw."""
    extras = Extras(labels=labels, box_color=color)
    if view.frames:
        image, windows = EventImage("frames"), Windows(at=labels.times)
        extras = replace(extras, frame_bands=view.frames.bands, levels=view.frames.levels)
    else:
        image, windows = EventImage("polarity"), view.input.own_windows(labels.times)
    write_windows(view.recording, output, image, windows, extras, force, silent)
