"""All that a file or a folder of labels holds, with no recording at hand."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.labels import Labels
from evtools.core.limits import Size
from evtools.formats.frames.timing import evenly_spaced
from evtools.formats.labels.clock import frame_places
from evtools.formats.labels.images import LabelledImage, LabelledRecording, labels_of
from evtools.formats.labels.label_set import LabelSet, merged, retimed
from evtools.formats.labels.names import without_suffix
from evtools.formats.labels.reading import read_labels
from evtools.formats.labels.tables import Frames
from evtools.tasks.opening import AnyPath, open_recording


class Given(NamedTuple):
    """What the user said in place of a recording."""

    size: Size | None = None
    fps: float | None = None
    frame_times: Array | None = None


def load_labels(path: AnyPath, images_from: AnyPath | None = None) -> list[Labels]:
    """The labels of each recording in a file or a folder, in any format of docs/labels.md.

    A picture that is known by its file name alone is a recording with one time, 0. A bare
    list of COCO results needs `images_from`, the JSON with its images and categories.
    """
    found = read_labels(path, images_from=images_from)
    return [labels for labels, _ in everything_in(found, Given())]


def everything_in(found: LabelSet, given: Given) -> Iterator[tuple[Labels, Frames]]:
    """Each recording's labels, and its frames where those are known."""
    has_clock = given.fps is not None or given.frame_times is not None
    # Numbered files are pictures, unless the user gave times to frames.
    recordings = {
        name: parts
        for name, parts in found.recordings.items()
        if has_clock or not (parts[0].numbering and parts[0].images)
    }
    framed = {id(image) for parts in recordings.values() for part in parts for image in part.images}
    pictures = [image for image in found.images if id(image) not in framed]
    if not recordings and not pictures and found.path.suffix.lower() != ".json":
        raise InputError(f"{found.path}: holds no labels. `evtools pseudolabel` makes some")
    for name, parts in recordings.items():
        loaded, frames = zip(*(_timed(part, given) for part in parts), strict=True)
        yield replace(merged(loaded, parts), recording=name), frames[0]

    located = [(image, image.picture()) for image in pictures]
    files = [_file_name(image, picture) for image, picture in located]
    paths = [re.sub(r"(^|/)images/", r"\1", without_suffix(file)) for file in files]
    stems = Counter(path.rpartition("/")[2] for path in paths)
    for (image, picture), file, path in zip(located, files, paths, strict=True):
        stem = path.rpartition("/")[2]
        size = image.size or _size_of(picture) or given.size
        labels = labels_of(stem if stems[stem] == 1 else path, [(0, image)], size)
        yield labels, Frames(labels.times, [file])


def _timed(part: LabelledRecording, given: Given) -> tuple[Labels, Frames]:
    first = part.images[0] if part.images else None
    labels = part.load((first and (first.size or _size_of(first.picture()))) or given.size)
    labels = replace(labels, size=labels.size or given.size)
    if part.numbering is None or not len(labels.times):
        files = {each.t_us: each.file_name for each in part.images if each.t_us is not None}
        return labels, Frames(np.array(list(files), np.int64), list(files.values()), is_all=False)
    times, fps = given.frame_times, given.fps or part.numbering.fps
    with reading(part.file):
        n_frames = None if times is None else len(times)
        places = frame_places(labels.times, part.numbering, n_frames, "the sequence")
        if times is None and not fps:
            raise InputError(
                "counts frames, whose times are not known. Give them: `evtools labels IN "
                "--recording REC -o labels.json`, or with --fps or --timestamps"
            )
    if times is None:
        times = evenly_spaced(part.numbering.n_frames or places[-1] + 1, 1e6 / (fps or 1))
    return retimed(labels, times[places]), Frames(times)


def _size_of(picture: Path | None) -> Size | None:
    if picture is None:
        return None
    with open_recording(picture, fps=1) as recording:
        return recording.size


def _file_name(image: LabelledImage, picture: Path | None) -> str:
    """YOLO's file has the picture's name but for its suffix."""
    name = image.file_name.replace("\\", "/")
    if not name.lower().endswith(".txt"):
        return name
    name = without_suffix(name) + (picture.suffix if picture else ".png")
    return re.sub(r"(^|/)labels/", r"\1images/", name)
