"""Labels, indexed so that those of any recording are found at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.labels import Labels, join_boxes
from evtools.core.limits import FOREVER_US, Size
from evtools.core.paths import absolute
from evtools.core.recording import Recording
from evtools.core.wording import listed
from evtools.formats.labels import clock
from evtools.formats.labels.images import Found, LabelledRecording, labels_of
from evtools.formats.labels.names import NameIndex, without_suffix
from evtools.formats.labels.tables import file_stem

# A folder of frames with such a name goes by that of the folder above.
_FRAME_FOLDERS = "img1", "img", "images", "frames"
_RENAMING = (
    ". If it is the same recording, give the labels its name with `evtools labels IN --recording "
    "REC -o OUT`"
)


class LabelSet:
    def __init__(self, path: Path, found: Sequence[Found], first_frame: int | None) -> None:
        self.path = path
        self.images = [image for each in found for image in each.images]
        self.classes = list(dict.fromkeys(name for each in found for name in each.classes))
        recordings = [
            one._replace(numbering=one.numbering._replace(first=first_frame))
            if one.numbering and first_frame is not None
            else one
            for each in found
            for one in each.recordings
        ]
        self.recordings = _by_name(recordings, path if path.is_dir() else path.parent)
        self._aliases = {
            name.removesuffix(parts[0].names[0]) + alias: parts
            for name, parts in self.recordings.items()
            for alias in parts[0].names[1:]
        }

    def labels_for(self, recording: Recording, *, alone: bool = False) -> Labels | None:
        """Those in the recording's time range. None if it is not mentioned.

        `alone` says that the labels were given for this recording and no other. A file that
        names no recording, such as `gt.txt`, then belongs to it.
        """
        whole = replace(recording, start_us=-FOREVER_US, end_us=FOREVER_US).rereadable()
        files = recording.reader.frame_files()
        parts = self._parts_of(recording, alone)
        # Every recording may have a 0001.png, so only a still goes by its name alone.
        index = self._any_image if len(files) == 1 else self._untimed
        with reading(self.path):
            named = [(n, image) for n, file in enumerate(files) if (image := index.find(file))]
        is_timed = any(image.t_us is not None for part in parts for image in part.images[:1])
        if named and (len(files) == 1 or not is_timed):
            times = whole.frame_times().tolist()
            for _, image in named:
                self._check_size(image.size, image.file_name, recording)
            labels = labels_of("", [(times[n], image) for n, image in named], recording.size)
        elif parts:
            labels = merged([self._placed(part, whole) for part in parts], parts)
        else:
            return None
        labels = replace(
            labels, recording=recording.stem, size=recording.stated_size or labels.size
        )
        return labels.only(labels.times[recording.covers(labels.times)])

    @property
    def files(self) -> list[Path]:
        """What an output must not replace."""
        found = [part.file for parts in self.recordings.values() for part in parts]
        return [self.path, *filter(Path.is_file, found)]

    def mentioned(self) -> str:
        """For a message that they lack a recording."""
        names = [*self.recordings] or [image.file_name for image in self.images]
        if not names:
            return "It holds no labels"
        return (
            f"It has labels for {listed(names, 1)}, and names a recording by its stem or a "
            "folder's pictures by file name"
        ) + _RENAMING * (len(self.recordings) == 1)

    def forget_name(self) -> None:
        """Let the labels of one recording fit any that they are given with alone."""
        for name, parts in self.recordings.items() if len(self.recordings) == 1 else ():
            self.recordings[name] = [part._replace(is_named=False) for part in parts]

    @cached_property
    def counts_frames(self) -> bool:
        return any(parts[0].numbering for parts in self.recordings.values())

    @cached_property
    def _any_image(self) -> NameIndex:
        return NameIndex(self.images)

    @cached_property
    def _untimed(self) -> NameIndex:
        """A picture that was written as a recording of its own still goes by its name."""
        stills = [
            image
            for name, (part, *_) in self.recordings.items()
            if len(part.images) == 1 and (image := part.images[0]).t_us == 0
            if PurePosixPath(without_suffix(image.file_name)).name == name.rpartition("/")[2]
        ]
        return NameIndex([*(image for image in self.images if image.t_us is None), *stills])

    def _parts_of(self, recording: Recording, alone: bool) -> list[LabelledRecording]:
        for name in _names_of(recording):
            if parts := self.recordings.get(name) or self._aliases.get(name):
                break
        else:
            parts = next(iter(self.recordings.values()), [])
            if not alone or len(self.recordings) != 1 or parts[0].is_named:
                return []
        # Numbered files that do not have the names of a folder's pictures are for other pictures.
        is_for_others = parts[0].images and parts[0].numbering and not parts[0].is_named
        return [] if is_for_others and recording.reader.frame_files() else parts

    def _placed(self, part: LabelledRecording, recording: Recording) -> Labels:
        labels = part.load(recording.stated_size)
        self._check_size(labels.size, labels.recording, recording)
        if not len(labels.times):
            return labels
        frames = recording.frame_times()
        with reading(part.file):
            if part.numbering is None:
                times = clock.snapped(labels.times, frames)
                clock.check_clock(times, frames, recording)
                return retimed(labels, times)
            if not len(frames):
                raise InputError(
                    f"counts frames, and {recording.path} has none. Give them times first: "
                    "`evtools labels IN --timestamps FILE -o labels.json`, or with --fps"
                )
            whose = str(recording.path)
            places = clock.frame_places(labels.times, part.numbering, len(frames), whose)
        return retimed(labels, frames[places])

    def _check_size(self, stated: Size | None, what: str, recording: Recording) -> None:
        true = recording.stated_size
        if stated and true and stated != true:
            raise InputError(
                f"{self.path}: {what} was labelled at {stated[0]}x{stated[1]}, but "
                f"{recording.path} is {true[0]}x{true[1]}"
                f"{' when shown upright, as its orientation tag asks' * (stated == true[::-1])}. "
                "Use the pictures that were labelled"
            )


def retimed(labels: Labels, times: Array) -> Labels:
    """With these times in place of its own, one for one."""
    boxes = replace(labels.boxes, t=times[labels.times.searchsorted(labels.boxes.t)])
    return Labels.of(labels.recording, labels.size, boxes, times)


def merged(labels: Sequence[Labels], parts: Sequence[LabelledRecording]) -> Labels:
    """Files may share a recording's times between them, as the splits of a data set do."""
    if len(labels) == 1:
        return labels[0]
    times = np.concatenate([each.times for each in labels])
    if len(np.unique(times)) < len(times):
        raise InputError(
            f"{parts[0].file} and {parts[1].file} both label {labels[0].recording}. Name just one"
        )
    size = next(filter(None, (each.size for each in labels)), None)
    return Labels.of(labels[0].recording, size, join_boxes([each.boxes for each in labels]), times)


def _by_name(found: Sequence[LabelledRecording], root: Path) -> dict[str, list[LabelledRecording]]:
    """Namesakes in different folders are told apart by those, as in `day/drive`."""
    folders = defaultdict(set)
    for each in found:
        folders[each.names[0]].add(each.file.parent)
    named = defaultdict(list)
    for each in found:
        name = each.names[0]
        if len(folders[name]) > 1:
            above = each.file.parent.relative_to(root).parts
            # The labels may lie inside a folder of the recording's name.
            name = "/".join([*(above[: above.index(name)] if name in above else above), name])
        named[name].append(each)
    return dict(named)


def _names_of(recording: Recording) -> Iterator[str]:
    """What labels may call it, such as `day/drive`, `drive`, `drive.h5` or `drive.h5.zst`."""
    path = absolute(recording.path)
    folders = path.parent.parts[1:]
    yield from ("/".join([*folders[n:], path.name]) for n in range(len(folders) + 1))
    # Prophesee's `x_td.dat` is the recording `x`.
    for stem in dict.fromkeys([recording.stem, recording.stem.removesuffix("_td")]):
        paths = ["/".join([*folders[n:], stem]) for n in range(len(folders) + 1)]
        # In a file's name, `day/drive` is `day-drive`.
        yield from (spelling for each in paths for spelling in (each, file_stem(each)))
    yield from (path.stem, path.resolve().name)
    if recording.stem in _FRAME_FOLDERS:
        yield path.parent.name
