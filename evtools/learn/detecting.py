"""`detect run`: a trained network on recordings."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

from evtools.core.choices import Accelerator
from evtools.core.classes import ClassList, ClassMap
from evtools.core.errors import SettingsError
from evtools.core.labels import Labels, join_labels
from evtools.core.output import check_output
from evtools.core.paths import paths_of
from evtools.core.progress import Progress, silent
from evtools.formats.labels.streaming import label_stream
from evtools.formats.labels.writing import check_label_output, label_target
from evtools.formats.sinks.registry import SINKS, extension
from evtools.learn.detectors.loading import Model, as_detector
from evtools.learn.finding import Finder
from evtools.learn.runs.description import is_run
from evtools.learn.runs.run import Run
from evtools.tasks.batch import Pair, run_each
from evtools.tasks.label_lookup import named_recordings
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.moments import At, Moments
from evtools.tasks.predicting import (
    DEFAULT_IOU,
    SCORING_CONFIDENCE,
    SHOWN_CONFIDENCE,
    Predictor,
)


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
    on_found: Callable[[Labels], None] | None = None,
    keep: bool = True,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> list[Labels]:
    """The boxes that a run, or a frame detector, finds in each recording; see docs/detect.md.

    output: a file or a folder of labels, or a video. With None, nothing is written.
    conf: 0.25 for a video and else 0.01, unless given.
    with_teacher: merge in what the run's teacher finds in the frames.
    on_found: is given the boxes as they come, for a few times at once.
    keep: with False, nothing is returned, and so memory does not grow.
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
    if with_teacher and (run is None or run.description.KIND != "graft" or moments.are_given):
        raise SettingsError("--with-teacher goes with a run of a graft, at the frames' times")
    teacher = run.teacher_detector(**settings) if run and with_teacher else None
    counts_frames = output is not None and not is_video and label_target(output, to).name == "mot"
    finder = Finder(
        run, detector, teacher, predictor, moments, selection, {} if counts_frames else None
    )
    names = {path: name for name, path in named.items()}
    kept: list[Labels] = []
    takers = [*[kept.append] * keep, *filter(None, [on_found])]
    failure = None

    def take(piece: Labels) -> None:
        for taker in takers:
            taker(piece)

    def work(pair: Pair, threads: int, advance: Progress) -> None:
        """One that fails leaves none of its boxes."""
        pieces: list[Labels] = []
        finder.search(pair.source, names[pair.source], pieces.append, None, force, advance)
        take(join_labels(pieces)[0])

    with ExitStack() as resources:
        if output is not None and not is_video:
            stream = label_stream(
                output,
                to=to,
                classes=finder.classes,
                force=force,
                inputs=[*names],
                frames=finder.frames,
            )
            takers.append(resources.enter_context(stream))
        if len(named) == 1:
            video = Path(output) if output is not None and is_video else None
            finder.search(next(iter(names)), None, take, video, force, progress)
        else:
            failure = run_each(work, [Pair(path, Path()) for path in names], 1, progress)[1]
    if failure:
        raise failure
    return join_labels(kept)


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
