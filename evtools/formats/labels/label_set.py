"""Labels, indexed so that those of any recording are found at once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.limits import FOREVER_US
from evtools.core.recording import Recording
from evtools.core.samples import Boxes
from evtools.core.units import format_seconds
from evtools.formats.labels.images import LabelledImage, table_of
from evtools.formats.labels.names import NameIndex

# Another program may have rounded a frame's time to milliseconds.
_MAX_ROUNDING_US = 1_000


class LabelSet:
    def __init__(self, path: Path, images: Iterable[LabelledImage]) -> None:
        self.path = path
        self.images = list(images)
        self._by_name = NameIndex(self.images)
        self._by_recording: dict[str | None, list[LabelledImage]] = defaultdict(list)
        for image in self.images:
            self._by_recording[image.recording].append(image)
        untimed = self._by_recording.get(None, [])
        is_all = len(untimed) == len(self.images)
        self._by_name_alone = self._by_name if is_all else NameIndex(untimed)

    def boxes_for(self, recording: Recording) -> Boxes | None:
        """The boxes in the recording's time range, in time order. None if it is not mentioned."""
        whole = replace(recording, start_us=-FOREVER_US, end_us=FOREVER_US)
        matches = self._matches(whole)
        if not matches:
            return None
        size = recording.size
        times: list[int] = []
        boxes = []
        for t, image in sorted(matches, key=lambda match: match[0]):
            if image.size not in (None, size):
                raise self._another_size(image, recording)
            if recording.covers(t):
                boxes += image.boxes(size)
                times += [t] * (len(boxes) - len(times))
        return table_of(times, boxes)

    def _matches(self, recording: Recording) -> list[tuple[int, LabelledImage]]:
        names = _names_of(recording)
        timed = next((self._by_recording[n] for n in names if n in self._by_recording), [])
        files = recording.reader.frame_files()
        # Every recording may have a 0001.png, so only a still goes by its name alone.
        index = self._by_name if len(files) == 1 else self._by_name_alone
        with reading(self.path):
            named = [pair for pair in enumerate(map(index.find, files)) if pair[1]]
        if not named and not timed:
            return []
        frame_times = recording.frame_times()
        if named and (len(files) == 1 or not timed):
            return [(int(frame_times[number]), image) for number, image in named if image]
        with reading(self.path):
            times = _on_frames(np.array([image.t_us for image in timed]), frame_times, recording)
        return list(zip(times.tolist(), timed, strict=True))

    def _another_size(self, image: LabelledImage, recording: Recording) -> InputError:
        stated, true = image.size or (0, 0), recording.size
        is_turned = stated == true[::-1]
        return InputError(
            f"{self.path}: {image.file_name or image.recording} was labelled at "
            f"{stated[0]}x{stated[1]}, but {recording.path} is {true[0]}x{true[1]}"
            f"{' when shown upright, as its orientation tag asks' * is_turned}. "
            "Use the pictures that were labelled"
        )


def _names_of(recording: Recording) -> list[str]:
    """What labels may call it: `drive.h5.zst`, `drive.h5` or `drive`."""
    path = recording.path
    if path.is_dir():
        return [path.name, path.resolve().name, path.stem]
    return [path.stem, path.name, Path(recording.reader.source.name).stem]


def _on_frames(times: Array, frame_times: Array, recording: Recording) -> Array:
    if not len(frame_times):
        return times
    known = np.unique(frame_times)
    nearest = known[((known[1:] + known[:-1]) // 2).searchsorted(times)]
    tolerance = min(_MAX_ROUNDING_US, np.diff(known).min(initial=FOREVER_US) // 4)
    for stray in np.flatnonzero(abs(nearest - times) > tolerance)[:1]:
        raise InputError(
            f"has labels at {format_seconds(times[stray])}, where {recording.path} has no frame; "
            f"the nearest is at {format_seconds(nearest[stray])}. Give the frames the times that "
            "they were labelled with (see --fps and --timestamps)"
        )
    return nearest
