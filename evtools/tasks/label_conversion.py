"""`labels`: from one format of labels to another."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from evtools.core.classes import ClassList, ClassMap
from evtools.core.errors import EvtoolsError, InputError, SettingsError, reading
from evtools.core.labels import Labels
from evtools.core.limits import MAX_FPS, check_size
from evtools.core.recording import Recording
from evtools.formats.frames.timing import evenly_spaced
from evtools.formats.labels.images import MAX_FRAMES
from evtools.formats.labels.label_set import LabelSet
from evtools.formats.labels.reading import read_labels
from evtools.formats.labels.tables import Frames
from evtools.formats.labels.writing import label_target, write_labels
from evtools.formats.timestamps import read_timestamps
from evtools.tasks.combining import holder
from evtools.tasks.framing import has_frames
from evtools.tasks.label_files import Given, everything_in
from evtools.tasks.label_lookup import check_told_apart, labels_in, named_recordings, with_classes
from evtools.tasks.opening import AnyPath, Selection, open_recording

_WITHOUT_RECORDING = {"device", "size", "fps", "timestamps", "time_unit", "threads"}


def convert_labels(
    source: AnyPath,
    output: AnyPath,
    *,
    to: str | None = None,
    recording: AnyPath | None = None,
    first_frame: int | None = None,
    classes: ClassList | None = None,
    rename: ClassList | None = None,
    force: bool = False,
    **selection: Unpack[Selection],
) -> list[Labels]:
    """Write labels in another format, and return them; see docs/labels.md.

    recording: the recording that they describe, or a folder of those. It gives times to frame
        numbers and a size to fractions; `fps`, `timestamps` and `size` do so without one.
    first_frame: 0 or 1, where the names of files leave open what frames count from.
    """
    target, class_map = label_target(output, to), ClassMap(classes, rename)
    if first_frame not in (None, 0, 1):
        raise SettingsError(f"--first-frame must be 0 or 1, not {first_frame!r}")
    found = read_labels(source, device=selection.get("device"), first_frame=first_frame)
    if recording is None:
        pairs = list(_alone(found, selection, needs_frames=target.name == "mot"))
    else:
        pairs = list(_beside(found, Path(recording), selection))
    if not any(len(each.times) for each, _ in pairs):
        raise InputError(f"{source}: holds no labels{' for these times' * bool(recording)}")
    labels, listed = with_classes([each for each, _ in pairs], found.classes, class_map)
    inputs = filter(None, [recording, selection.get("timestamps")])
    write_labels(
        labels,
        output,
        to=to,
        classes=listed,
        force=force,
        inputs=[*map(Path, inputs), *found.files],
        frames={each.recording: frames for each, frames in pairs},
    )
    return labels


def _beside(found: LabelSet, place: Path, selection: Selection) -> Iterator[tuple[Labels, Frames]]:
    paths = named_recordings([place], None).values()
    named = named_recordings([each for path in paths for each in _parts(path, selection)], None)
    is_mentioned = False
    check_told_apart(named, found)
    for name, path in named.items():
        with open_recording(path, **selection) as recording:
            view = recording.rereadable()
            labels = labels_in(view, found, alone=len(named) == 1)
            if labels is None and len(named) == 1:
                # The user has said whose they are.
                found.forget_name()
                labels = labels_in(view, found, alone=True)
            if labels:
                is_mentioned = True
                yield (
                    replace(labels, recording=name if len(named) > 1 else view.stem),
                    _frames(view),
                )
    if not is_mentioned:
        raise InputError(f"{found.path}: does not mention {place}. {found.mentioned()}")


def _parts(path: Path, selection: Selection) -> list[Path]:
    """The pictures of a folder that has no times are recordings of their own."""
    if path.is_dir() and not (selection.get("fps") or selection.get("timestamps")):
        with open_recording(path, **selection) as recording:
            try:
                recording.frame_times()
            except InputError:
                return list(recording.reader.frame_files()) or [path]
    return [path]


def _frames(recording: Recording) -> Frames:
    framed = holder(recording, has_frames, pixels=False).whole()
    return Frames(framed.frame_times(), [file.name for file in framed.reader.frame_files()])


def _alone(
    found: LabelSet, selection: Selection, needs_frames: bool
) -> Iterator[tuple[Labels, Frames]]:
    if unused := [key for key in selection.keys() - _WITHOUT_RECORDING if selection.get(key)]:
        raise SettingsError(f"--{min(unused).replace('_', '-')} goes with --recording")
    given = _given(selection)
    for labels, frames in everything_in(found, given):
        if not frames.is_all and needs_frames:
            frames = _frames_without_recording(labels, found, given)
        yield labels, frames


def _given(selection: Selection) -> Given:
    size, fps, listing = selection.get("size"), selection.get("fps"), selection.get("timestamps")
    if fps is not None and (listing or not 0 < fps <= MAX_FPS):
        raise SettingsError(f"give --timestamps, or --fps above 0 and at most {MAX_FPS:,}")
    times = None
    if listing is not None:
        with reading(Path(listing)):
            times = read_timestamps(Path(listing), selection.get("time_unit"))
    return Given(size and check_size(size), fps, times)


def _frames_without_recording(labels: Labels, found: LabelSet, given: Given) -> Frames:
    if given.frame_times is not None:
        return Frames(given.frame_times)
    if given.fps:
        n_frames = round(labels.times.max(initial=0) * given.fps / 1e6) + 1
        if n_frames > MAX_FRAMES:
            raise InputError(
                f"{found.path}: its clock does not begin at 0, as --fps does. Give --recording "
                "or --timestamps"
            )
        return Frames(evenly_spaced(n_frames, 1e6 / given.fps))
    # A packed file is its own recording.
    file = found.recordings[labels.recording][0].file
    with suppress(EvtoolsError), open_recording(file) as recording:
        return _frames(recording)
    return Frames()
