"""The whole job of `export`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Unpack

from evtools.core.choices import ExportFormat, ExportInput, SplitBy, check_choice
from evtools.core.classes import ClassList, ClassMap, class_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.labels import class_names, column
from evtools.core.limits import check_positive
from evtools.core.parallel import batches, ordered_map, thread_count
from evtools.core.paths import paths_of
from evtools.core.progress import Progress, silent
from evtools.formats.labels.folders import publishing_folder
from evtools.formats.labels.reading import read_labels
from evtools.formats.labels.tables import Batch, Frames
from evtools.formats.labels.yolo_names import timed_name
from evtools.ops.colour import check_levels
from evtools.ops.windows import DEFAULT_DURATION_US
from evtools.tasks.combining import has_events
from evtools.tasks.exporting import encoding, layouts
from evtools.tasks.exporting.choosing import Choice, file_stems
from evtools.tasks.exporting.pictures import Picture
from evtools.tasks.exporting.survey import Source, View, survey
from evtools.tasks.label_lookup import named_recordings, with_classes
from evtools.tasks.opening import AnyPath, Selection, open_recording
from evtools.tasks.splits import IN_A_GAP, NAMES, Splits

# A thread takes about a millisecond of work at a time.
_BATCH_BYTES = 2**19


class Exported(NamedTuple):
    """The counts are by split. `n_in_gaps` labelled times lie between two, and are in neither."""

    n_images: dict[str, int]
    n_boxes: dict[str, int]
    n_in_gaps: int
    classes: list[str]
    input: ExportInput
    n_channels: int


class _Job(NamedTuple):
    picture: Picture
    file: Path
    n_bytes: int


def export(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    format: ExportFormat = "yolo",
    input: ExportInput | None = None,
    labels: AnyPath | None = None,
    duration_us: int = DEFAULT_DURATION_US,
    levels: Sequence[float] | None = None,
    jpeg: bool = False,
    val: float = 0.2,
    test: float = 0.0,
    split_by: SplitBy = "auto",
    gap_us: int | None = None,
    seed: int = 0,
    every: int = 1,
    min_score: float | None = None,
    min_events: int = 0,
    classes: ClassList | None = None,
    rename: ClassList | None = None,
    landmarks: bool = True,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Exported:
    """Write a picture and its boxes for each labelled time; see docs/export.md.

    `input` is "binary" unless the first recording has no events, and then "frames".
    """
    check_choice("--format", format, ExportFormat)
    splits, class_map = Splits(val, test, split_by, gap_us, seed), ClassMap(classes, rename)
    choice = Choice(every, min_score, min_events, landmarks, has_crowds=format == "coco")
    paths = paths_of(sources)
    if not paths or Path("-") in paths:
        raise SettingsError("name files or folders to export. Pack a pipe into a file first")
    named = named_recordings(paths, Path(output))
    input = input or _usual_input(next(iter(named.values())), selection)
    check_choice("--input", input, ExportInput)
    view = View(input, check_positive("--duration", duration_us), check_levels(levels), selection)
    found = None if labels is None else read_labels(labels)
    inputs = [*named.values(), *(found.files if found else ())]

    with publishing_folder(Path(output), force=force, inputs=inputs) as folder:
        surveyed = survey(named, found, view, counts_events=min_events > 0)
        n_channels = _channel_count(surveyed)
        if jpeg and (input != "frames" or n_channels not in (1, 3)):
            raise SettingsError("--jpeg goes with --input frames, in grey or in colour")
        _check_named(surveyed, class_map)
        renamed, names = with_classes(
            [each.labels for each in surveyed], found.classes if found else (), class_map
        )
        chosen = choice.of(renamed)
        assigned = splits.assign(chosen, 0 if input == "frames" else view.duration_us)
        suffix, frames = encoding.suffix_for(n_channels, jpeg), {}
        for each, stem in zip(chosen, file_stems(chosen), strict=True):
            files = [timed_name(stem, t) + suffix for t in each.times.tolist()]
            frames[each.recording] = Frames(each.times, files, is_all=False)
        by_split = {}
        for place in 0, *splits.held_out:
            parts = (e.only(e.times[own == place]) for e, own in zip(chosen, assigned, strict=True))
            by_split[NAMES[place]] = Batch([e for e in parts if len(e.times)], names, frames)
            (folder / layouts.IMAGES / NAMES[place]).mkdir(parents=True)
        n_images = {s: sum(len(e.times) for e in batch.labels) for s, batch in by_split.items()}

        jobs = (
            job
            for source, own in zip(surveyed, assigned, strict=True)
            for job in _jobs(view, source, frames[source.labels.recording], own, folder)
        )
        _save_all(jobs, sum(n_images.values()), view, progress)
        write = layouts.write_yolo if format == "yolo" else layouts.write_coco
        write(folder, by_split, n_channels)
    n_boxes = {s: sum(len(e.boxes) for e in batch.labels) for s, batch in by_split.items()}
    n_in_gaps = sum(map(len, assigned)) - sum(n_images.values())
    return Exported(n_images, n_boxes, n_in_gaps, names, input, n_channels)


def _check_named(sources: Sequence[Source], class_map: ClassMap) -> None:
    """A class with no name may be one that has a name in another recording."""
    bare: dict[str, Path] = {}
    named: set[str] = set()
    for source in sources:
        boxes = source.labels.boxes
        is_bare = column(boxes, "class_name") == ""
        bare |= dict.fromkeys(class_names(boxes[is_bare]), source.path)
        named.update(class_names(boxes[~is_bare]))
    for number, path in bare.items() if named and class_map.kept is None else ():
        if number not in named and class_key(number) not in class_map.renames:
            raise InputError(
                f"{path}: has no name for class {number}, while other labels have names such as "
                f"{min(named)}. Name it, as in --rename {number}=NAME"
            )


def _usual_input(path: Path, selection: Selection) -> ExportInput:
    plain: Selection = {**selection, "bands": None}
    with open_recording(path, **plain) as recording:
        is_any = selection.get("device") is None
        numbers = range(recording.n_devices) if is_any else [recording.device]
        return "binary" if any(has_events(recording.whole(n)) for n in numbers) else "frames"


def _channel_count(sources: Sequence[Source]) -> int:
    paths = {source.n_channels: source.path for source in sources}
    # Grey pictures are read as colour where others have it.
    if len(paths) > 1 and paths.keys() != {1, 3}:
        listing = " and ".join(f"{path} has {count}" for count, path in paths.items())
        raise InputError(f"a data set has one number of channels, and {listing}. Give --bands")
    return max(paths)


def _jobs(
    view: View, source: Source, frames: Frames, splits: Array, folder: Path
) -> Iterator[_Job]:
    places = [folder / layouts.IMAGES / name for name in NAMES]
    pairs = zip(splits.tolist(), frames.files, strict=True)
    files = (places[split] / file for split, file in pairs if split != IN_A_GAP)
    times = frames.times[splits != IN_A_GAP]
    with view.opened(source.path) as recording:
        pictures = view.pictures_of(recording)
        n_bytes = pictures.size[0] * pictures.size[1] * pictures.n_channels
        for picture, file in zip(pictures.at(times), files, strict=True):
            yield _Job(picture, file, n_bytes)


def _save_all(jobs: Iterator[_Job], n_images: int, view: View, progress: Progress) -> None:
    def save(batch: list[_Job]) -> int:
        for job in batch:
            encoding.save(job.file, job.picture(), is_smooth=view.input == "frames")
        return len(batch)

    threads, n_done = thread_count(view.selection.get("threads")), 0
    grouped = batches(jobs, lambda job: job.n_bytes, _BATCH_BYTES)
    # Closed here, so that no thread is still writing when a failed folder is removed.
    with closing(ordered_map(save, grouped, threads)) as counts:
        for count in counts:
            n_done += count
            progress(n_done / n_images, n_done)
