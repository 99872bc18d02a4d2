"""Matching images by recording and time. The truth's images are numbered from 0."""

from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import Labels
from evtools.core.units import format_seconds
from evtools.core.wording import listed
from evtools.formats.labels.clock import nearest
from evtools.formats.labels.tables import file_stem
from evtools.tasks.evaluation.sides import Side

UNLABELLED = -1
# Another program may have cut or rounded times to milliseconds.
_ROUNDING_US = 1_000


class Matched(NamedTuple):
    """The number in the truth, or `UNLABELLED`, of each of a side's images and boxes."""

    of_images: Array
    of_boxes: Array


def match_images(side: Side, truth: Side) -> Matched:
    firsts = np.cumsum([0, *(len(each.times) for each in truth.labels)]).tolist()
    # In a file's name, `day/drive` is `day-drive`.
    known = {
        file_stem(each.recording): (each, n) for each, n in zip(truth.labels, firsts, strict=False)
    }
    names = [file_stem(each.recording) for each in side.labels]
    if is_renamed := len(names) == len(known) == 1 and names[0] not in known:
        known = {names[0]: (truth.labels[0], 0)}
    of_images, of_boxes = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for name, labels in zip(names, side.labels, strict=True):
        if name in known:
            true, first = known[name]
            _check_sizes(labels, true, side, truth)
            numbers = _numbers(labels.times, true.times, first)
        else:
            numbers = np.full(len(labels.times), UNLABELLED)
        of_images.append(numbers)
        of_boxes.append(numbers[labels.times.searchsorted(labels.boxes.t)])
    matched = Matched(np.concatenate(of_images), np.concatenate(of_boxes))
    if len(matched.of_images) and (matched.of_images == UNLABELLED).all():
        raise _no_match(side, truth, {name: labels for name, (labels, _) in known.items()})
    if is_renamed:
        note(
            f"{side.labels[0].recording} in {side.name} is taken to be "
            f"{truth.labels[0].recording} in {truth.name}, as each has one recording"
        )
    return matched


def _numbers(times: Array, true: Array, first: int) -> Array:
    """Two times match if each is the other's nearest, and they differ by rounding at most."""
    if len(times) == len(true) and (times == true).all():
        return np.arange(first, first + len(true))
    if not len(times) or not len(true):
        return np.full(len(times), UNLABELLED)
    places = nearest(times, true)
    is_mutual = nearest(true[places], times) == np.arange(len(times))
    is_near = abs(true[places] - times) < _ROUNDING_US
    return np.where(is_mutual & is_near, first + places, UNLABELLED)


def _check_sizes(labels: Labels, true: Labels, side: Side, truth: Side) -> None:
    if labels.size and true.size and tuple(labels.size) != tuple(true.size):
        ours, theirs = ("x".join(map(str, size)) for size in (labels.size, true.size))
        raise InputError(
            f"{side.name}: {labels.recording} is {ours}, but {theirs} in {truth.name}. Predict on "
            "the images that were labelled, or scale the boxes and the size to those"
        )


def _no_match(side: Side, truth: Side, known: dict[str, Labels]) -> InputError:
    opening = f"{side.name}: no image is also in {truth.name}."
    for labels in side.labels:
        if (
            (true := known.get(file_stem(labels.recording)))
            and len(labels.times)
            and len(true.times)
        ):
            ours, theirs = (
                listed(map(format_seconds, x.times.tolist()), 3) for x in (labels, true)
            )
            return InputError(
                f"{opening} It has {labels.recording} at {ours}, but the truth at {theirs}. "
                "Predict at the labelled times, on their clock and with t_us in microseconds"
            )
    ours, theirs = (listed(each.recording for each in x.labels) for x in (side, truth))
    return InputError(
        f"{opening} It has {ours}, but the truth has {theirs}. Images match by the recording's "
        "stem and t_us. `evtools labels IN --recording REC -o OUT` gives labels those of REC"
    )
