"""--labels: which device a file of labels describes, and adding its boxes there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import Labels, column, join_boxes
from evtools.core.numbering import ClassNumbers
from evtools.core.reader import Band, Packet
from evtools.core.recording import Recording
from evtools.core.samples import Boxes, Labelled
from evtools.core.track import Track
from evtools.formats.labels.label_set import LabelSet
from evtools.tasks.packing.rigs import title


def labels_by_device(labels: LabelSet, recordings: Sequence[Recording]) -> dict[int, Labels]:
    found = _fitting(labels, recordings, alone=False) or _fitting(labels, recordings, alone=True)
    if not found:
        raise InputError(
            f"{labels.path}: mentions none of {', '.join(map(title, recordings))}. "
            f"{labels.mentioned()}"
        )
    for pair in combinations(list(found), 2):
        first, second = (recordings[number] for number in pair)
        if found.keys() >= {*pair} and _are_same(*(found[number].boxes for number in pair)):
            del found[pair[_undescribed(labels, first, second)]]
    return {n: each.only(each.times[recordings[n].covers(each.times)]) for n, each in found.items()}


def _fitting(labels: LabelSet, recordings: Sequence[Recording], alone: bool) -> dict[int, Labels]:
    found: dict[int, Labels] = {}
    misfits: list[tuple[Recording, InputError]] = []
    for number, recording in enumerate(recordings):
        try:
            if own := labels.labels_for(recording.whole(), alone=alone):
                found[number] = own
        except InputError as error:
            misfits.append((recording, error))
    # Labels go by names, which a second camera's file or pictures may have as well.
    for recording, misfit in misfits:
        if not any(alone or _are_namesakes(recording, recordings[number]) for number in found):
            raise misfit
    return found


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


def with_labels(
    track: Track,
    labels: Sequence[Labels],
    *,
    replace_own: bool,
    numbers: ClassNumbers | None = None,
) -> Track:
    """The track with one `Boxes` and one `Labelled`, which hold its own too unless replaced.

    Its own pseudo-labels always give way at the times of `labels`, which may be their correction.

    Tracks that share `numbers` give a class one number.
    """

    def packets() -> Iterator[tuple[Band | None, Packet]]:
        own: list[Boxes | Labelled] = []
        for band, packet in track.packets():
            if not isinstance(packet, Boxes | Labelled):
                yield band, packet
            elif not replace_own:
                own.append(packet)
        given = np.concatenate([np.empty(0, np.int64), *(each.times for each in labels)])
        tables = [_not_relabelled(each, given, track) for each in own if isinstance(each, Boxes)]
        boxes = _joined([*tables, *(each.boxes for each in labels)], numbers or ClassNumbers())
        joined = Labels.of("", None, boxes, np.concatenate([given, *(each.t for each in own)]))
        if len(joined.boxes):
            yield None, joined.boxes
        if len(joined.times):
            yield None, Labelled(joined.times)

    kinds = tuple(dict.fromkeys([*track.kinds, Boxes, Labelled]))
    return replace(track, packets=packets, kinds=kinds)


def _not_relabelled(own: Boxes, times: Array, track: Track) -> Boxes:
    is_relabelled = np.isin(own.t, times)
    is_replaced = is_relabelled & (column(own, "is_pseudo") != 0)
    if is_replaced.any():
        note(f"{track.source}: --labels replaced {is_replaced.sum():,} of its pseudo-labels")
    return own[~is_replaced]


def _joined(tables: Sequence[Boxes], numbers: ClassNumbers) -> Boxes:
    numbered = [numbers.numbered(table) for table in tables if len(table)]
    if len(numbered) < 2:
        return join_boxes(numbered)
    # Imported here, since it loads numba.
    from evtools.ops.boxes.ensemble import joined_once

    return joined_once(numbered)
