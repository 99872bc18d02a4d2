"""Writing MOTChallenge's tables, alone or as a folder for each sequence."""

from collections import Counter
from pathlib import Path
from typing import BinaryIO

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.labels import Labels, column
from evtools.formats.frames.timing import evenly_spaced
from evtools.formats.labels import clock
from evtools.formats.labels.label_set import retimed
from evtools.formats.labels.mot import CLASS_LIST, INFO, LABELLED_KEY
from evtools.formats.labels.tables import (
    Batch,
    Frames,
    count_lost,
    extents,
    file_stem,
    scores_as_text,
)


def write(file: BinaryIO, batch: Batch) -> Counter[str]:
    labels, lost = _numbered(batch.labels[0], batch)
    # With no list of names beside it, a class that is a number keeps that.
    if all(name.isdecimal() for name in batch.classes):
        _write_rows(file, labels, batch, np.array(list(map(int, batch.classes)), np.int64))
    else:
        _write_rows(file, labels, batch, np.arange(len(batch.classes)) + 1)
        numbered = ", ".join(f"{n} is {name}" for n, name in enumerate(batch.classes[:10], 1))
        lost[f"class names ({numbered})"] = len(batch.classes)
    return lost + count_lost(labels, "empty times")


def write_folder(folder: Path, batch: Batch) -> Counter[str]:
    lost: Counter[str] = Counter()
    for timed in batch.labels:
        labels, own_lost = _numbered(timed, batch)
        lost += own_lost
        kind = "det" if column(labels.boxes, "is_pseudo").any() else "gt"
        place = folder / file_stem(labels.recording) / kind
        place.mkdir(parents=True)
        with (place / f"{kind}.txt").open("wb") as file:
            _write_rows(file, labels, batch, np.arange(len(batch.classes)) + 1)
        (place / CLASS_LIST).write_text("".join(f"{name}\n" for name in batch.classes), "utf-8")
        info = _info(labels, _frame_times(labels, batch))
        (place.parent / INFO).write_text(info, "utf-8")
    return lost


def _frame_times(labels: Labels, batch: Batch) -> Array:
    frames = batch.frames.get(labels.recording, Frames())
    if not frames.is_all or not len(frames.times):
        raise InputError(
            f"{labels.recording}: MOT counts frames, and the frames of this recording are not "
            "known. Give `evtools labels` its --recording, --fps or --timestamps"
        )
    return frames.times


def _numbered(labels: Labels, batch: Batch) -> tuple[Labels, Counter[str]]:
    """With frame numbers in place of times."""
    frames = _frame_times(labels, batch)
    kept = retimed(labels, clock.snapped(labels.times, frames)).only(frames)
    if len(labels.times) and not len(kept.times):
        raise InputError(
            f"{labels.recording}: MOT counts frames, and none of its labels is at a frame. Give "
            "the labels' own rate with --fps, or write a .json file"
        )
    kinds = "sets of landmarks", "sources", "scores of true boxes"
    lost = count_lost(kept, *kinds, "counts of votes", "counts of events")
    lost["times between frames"] = len(labels.times) - len(kept.times)
    order = frames.argsort(kind="stable")
    return retimed(kept, order[frames[order].searchsorted(kept.times)] + 1), lost


def _write_rows(file: BinaryIO, labels: Labels, batch: Batch, class_ids: Array) -> None:
    boxes = labels.boxes
    is_pseudo = column(boxes, "is_pseudo") > 0
    flags = np.where(column(boxes, "is_crowd"), "0", "1")
    # Only gt.txt has a column of visibility.
    row = "%d,%d,%.7g,%.7g,%.7g,%.7g,%s,%d," + ("-1,-1\n" if is_pseudo.any() else "1\n")
    columns = (
        boxes.t,
        np.where(is_pseudo, -1, np.cumsum(~is_pseudo)),
        *(extents(boxes) + np.array([1, 1, 0, 0])).T,
        np.where(is_pseudo, scores_as_text(boxes), flags),
        class_ids[batch.class_places(boxes)],
    )
    cells = zip(*(each.tolist() for each in columns), strict=True)
    file.writelines((row % each).encode() for each in cells)


def _info(labels: Labels, frames: Array) -> str:
    fields: dict[str, object] = {"name": file_stem(labels.recording), "seqLength": len(frames)}
    if labels.size:
        fields |= {"imWidth": labels.size[0], "imHeight": labels.size[1]}
    fields["frameRate"] = _rate(frames)
    if len(labels.times) < len(frames):
        runs = np.split(labels.times, np.flatnonzero(np.diff(labels.times) > 1) + 1)
        fields[LABELLED_KEY] = " ".join(f"{run[0]}-{run[-1]}" for run in runs if len(run))
    lines = [f"{key}={value}\n" for key, value in fields.items() if value is not None]
    return "[Sequence]\n" + "".join(lines)


def _rate(frames: Array) -> float | None:
    """A rate that gives these very times: whole, NTSC's, or with a few decimals."""
    if len(frames) < 2 or frames[0] != 0 or frames[-1] <= 0:
        return None
    fps = (len(frames) - 1) * 1e6 / int(frames[-1])
    for rate in filter(None, [round(fps), round(fps * 1.001) * 1000 / 1001, round(fps, 3), fps]):
        if np.array_equal(evenly_spaced(len(frames), 1e6 / rate), frames):
            return rate
    return None
