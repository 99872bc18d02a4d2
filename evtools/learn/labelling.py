"""`pseudolabel`, with detectors given by name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from evtools.core.cache import cache_folder
from evtools.core.choices import Accelerator
from evtools.core.classes import ClassList, ClassMap
from evtools.core.errors import SettingsError
from evtools.core.limits import check_positive
from evtools.core.paths import paths_of
from evtools.core.progress import Progress, silent
from evtools.formats.labels.reading import read_labels
from evtools.learn.detectors.loading import Model, as_detector
from evtools.ops.boxes.ensemble import Ensemble
from evtools.ops.colour import Levels, check_levels
from evtools.tasks.labelling.disputes import Disputes
from evtools.tasks.labelling.job import LabellingJob
from evtools.tasks.labelling.labeller import Labeller
from evtools.tasks.labelling.members import DEFAULT_CONFIDENCE, Confidence, members_of
from evtools.tasks.labelling.report import Pseudolabelled
from evtools.tasks.opening import AnyPath, Selection


def pseudolabel(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath | None,
    detectors: Model | Sequence[Model],
    ensemble: Ensemble = Ensemble(),  # noqa: B008 (it is frozen)
    *,
    conf: Confidence = DEFAULT_CONFIDENCE,
    classes: ClassList | None = None,
    rename: ClassList | None = None,
    labels: AnyPath | Sequence[AnyPath] = (),
    ignore_own_labels: bool = False,
    every: int = 1,
    levels: Levels | None = None,
    event_window_us: int | None = 50_000,
    sheet: AnyPath | None = None,
    cache: bool | AnyPath = True,
    accelerator: Accelerator = "auto",
    image_size: int | None = None,
    batch_size: int | None = None,
    to: str | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Pseudolabelled:
    """Label the frames of recordings or videos with detectors; see docs/pseudolabel.md.

    output: a packed file, a file of labels or a folder. With None, nothing is written.
    labels: files of existing labels, which are kept beside those in the recordings.
    bands: the channels of the frames that the detectors see.
    event_window_us: events in each box are counted over this time before it, unless it is None.
    sheet: a picture of the frames on which the detectors disagree most.
    cache: whether, or in which folder, to keep each detector's raw output.
    progress: is given the number of frames so far.
    """
    paths, label_files = paths_of(sources), paths_of(labels)
    if not paths:
        raise SettingsError("name at least one recording to label")
    if isinstance(detectors, str) or not isinstance(detectors, Sequence):
        detectors = [detectors]
    loaded = [
        as_detector(
            model,
            accelerator=accelerator,
            threads=selection.get("threads"),
            image_size=image_size,
            batch_size=batch_size,
        )
        for model in detectors
    ]
    members = members_of(loaded, conf)
    if ensemble.min_votes > len(members):
        raise SettingsError(f"--min-votes {ensemble.min_votes} needs as many detectors")
    if event_window_us is not None:
        check_positive("--event-window (in microseconds)", event_window_us)
    labeller = Labeller(
        members,
        ensemble,
        ClassMap(classes, rename),
        list(map(read_labels, label_files)),
        keeps_own=not ignore_own_labels,
        every=check_positive("--every", every),
        event_window_us=event_window_us,
        cache=cache_folder() / "detections" if cache is True else Path(cache) if cache else None,
        disputes=None if sheet is None else Disputes(),
    )
    job = LabellingJob(labeller, selection, levels=check_levels(levels), to=to, force=force)
    job.run(paths, output, sheet, resume, progress)
    return labeller.report
