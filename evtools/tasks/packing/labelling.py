"""--labels: which device a file of labels describes, and adding its boxes there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.reader import Band, Packet
from evtools.core.recording import Recording
from evtools.core.samples import Boxes
from evtools.core.track import Track
from evtools.formats.hdf5.base import text_of
from evtools.formats.labels.images import DEFAULT_SCORE
from evtools.formats.labels.label_set import LabelSet
from evtools.tasks.packing.rigs import title

# For a column that only some of the tables have. Text is left empty.
_UNSTATED = {"score": DEFAULT_SCORE, "class_id": 0, "is_crowd": 0}


def boxes_by_device(labels: LabelSet, recordings: Sequence[Recording]) -> dict[int, Boxes]:
    found: dict[int, Boxes] = {}
    misfits: list[tuple[Recording, InputError]] = []
    for number, recording in enumerate(recordings):
        try:
            if (boxes := labels.boxes_for(recording.whole().rereadable())) is not None:
                found[number] = boxes
        except InputError as error:
            misfits.append((recording, error))
    # Labels go by names, which a second camera's file or pictures may have as well.
    for recording, misfit in misfits:
        if not any(_are_namesakes(recording, recordings[number]) for number in found):
            raise misfit
    if not found:
        raise InputError(
            f"{labels.path}: mentions none of {', '.join(map(title, recordings))}. Labels name "
            "a folder's pictures by file name, or a recording by its stem in `recording`"
        )
    for pair in combinations(list(found), 2):
        first, second = (recordings[number] for number in pair)
        if found.keys() >= {*pair} and _are_same(*(found[number] for number in pair)):
            del found[pair[_undescribed(labels, first, second)]]
    return {number: boxes[recordings[number].covers(boxes.t)] for number, boxes in found.items()}


def _are_namesakes(first: Recording, second: Recording) -> bool:
    names = [{path.stem for path in (r.path, *r.reader.frame_files())} for r in (first, second)]
    return not names[0].isdisjoint(names[1])


def _are_same(first: Boxes, second: Boxes) -> bool:
    return len(first) > 0 and np.array_equal(first.descriptor[:, :4], second.descriptor[:, :4])


def _undescribed(labels: LabelSet, first: Recording, second: Recording) -> int:
    """Which of two devices that the same labels fit goes without them."""
    have_frames = [len(each.whole().frame_times()) > 0 for each in (first, second)]
    if have_frames[0] != have_frames[1]:
        return have_frames.index(False)
    if first.reader is second.reader and first.grid == second.grid:
        return 1
    raise InputError(
        f"{labels.path}: fits both {title(first)} and {title(second)}. Pack the one that it "
        "describes with --labels first, and then pack that file with the other"
    )


def with_boxes(track: Track, added: Sequence[Boxes]) -> Track:
    def packets() -> Iterator[tuple[Band | None, Packet]]:
        tables = []
        for band, packet in track.packets():
            if isinstance(packet, Boxes):
                tables.append(packet)
            else:
                yield band, packet
        if tables := list(filter(len, [*tables, *added])):
            yield None, _joined(tables)

    return replace(track, packets=packets)


def _joined(tables: Sequence[Boxes]) -> Boxes:
    """One table with the columns of all."""
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for table in tables for name in table.columns()):
        given = [table.columns()[name] for table in tables if name in table.columns()]
        is_text = any(column.dtype.kind in "OSU" for column in given)
        blank = np.array("" if is_text else _UNSTATED.get(name, 0), given[0].dtype)
        parts = [table.columns().get(name, blank.repeat(len(table))) for table in tables]
        if name == "descriptor":
            parts = [_widened(part, max(each.shape[1] for each in given)) for part in parts]
        elif is_text:
            parts = [np.array(list(map(text_of, part)), object) for part in parts]
        columns[name] = np.concatenate(parts)
    return Boxes(**columns)


def _widened(descriptor: Array, width: int) -> Array:
    missing = np.full((len(descriptor), width - descriptor.shape[1]), np.nan, np.float32)
    return np.hstack([descriptor, missing])
