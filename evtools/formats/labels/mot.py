"""MOTChallenge's tables, where frames and pixels count from 1, and what lies beside them."""

import configparser
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.labels import DEFAULT_SCORE, DEFAULT_SOURCE, DESCRIPTOR_WIDTH, Labels
from evtools.core.limits import MAX_FPS, Size
from evtools.core.samples import Boxes
from evtools.formats.labels.images import (
    MAX_FRAMES,
    MODEL_SOURCE,
    Found,
    LabelledRecording,
    Numbering,
    as_name,
    check_pixels,
    check_rows,
    text_of,
    whole_number,
)
from evtools.formats.labels.mot_rows import Rows, looks_like_mot, read_rows

INFO = "seqinfo.ini"
CLASS_LIST = "labels.txt"
# In seqinfo.ini, where not every frame was labelled.
LABELLED_KEY = "labelledFrames"
_KINDS = "gt", "det"
_CHALLENGE_CLASSES = (
    "pedestrian,person on vehicle,car,bicycle,motorbike,non-motorized vehicle,static person,"
    "distractor,occluder,occluder on the ground,occluder full,reflection,crowd"
).split(",")


class _Sequence(NamedTuple):
    name: str
    size: Size | None = None
    numbering: Numbering = Numbering(1)
    labelled: Array | None = None


def recognizes(path: Path) -> bool:
    return path.stem in _KINDS or looks_like_mot(path)


def has_truth_beside(path: Path) -> bool:
    """In a folder, a sequence's detections give way to its ground truth."""
    places = path.parent, path.parent.parent / "gt"
    return path.name == "det.txt" and any((place / "gt.txt").is_file() for place in places)


def read(path: Path) -> Found:
    folder = path.resolve().parent
    is_in_sequence = folder.name in _KINDS or path.stem in _KINDS
    home = folder.parent if folder.name in _KINDS else folder
    name = home.name if is_in_sequence else path.stem
    sequence = _Sequence(name)
    if is_in_sequence and (home / INFO).is_file():
        sequence = _sequence(home / INFO, name)
    classes = _CHALLENGE_CLASSES if re.match(r"MOT\d\d-", sequence.name) else []
    if (folder / CLASS_LIST).is_file() and path.name != CLASS_LIST:
        classes = list(map(as_name, text_of(folder / CLASS_LIST).strip().splitlines()))

    def load(size: Size | None) -> Labels:
        with reading(path):
            boxes = _boxes(read_rows(path), classes, is_truth=path.stem.lower() == "gt")
        return Labels.of(sequence.name, sequence.size, boxes, sequence.labelled)

    names = name, sequence.name
    recording = LabelledRecording(path, names, load, False, numbering=sequence.numbering)
    return Found(recordings=[recording], classes=classes)


def _sequence(file: Path, name: str) -> _Sequence:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(text_of(file))
        info = parser["Sequence"]
        width, height, n_frames = (
            whole_number(info.get(key) or 0) for key in ("imWidth", "imHeight", "seqLength")
        )
        fps = float(info.get("frameRate") or 0)
        spans = [span.split("-") for span in info.get(LABELLED_KEY, f"1-{n_frames}").split()]
        ends = [(int(span[0]), int(span[-1]) + 1) for span in spans]
        if not 0 <= fps <= MAX_FPS or sum(abs(stop - start) for start, stop in ends) > MAX_FRAMES:
            raise ValueError("its rate or its length is out of range")
    except (configparser.Error, KeyError, ValueError) as error:
        problem = " ".join(str(error).split())
        raise InputError(f"{file} is not sound ({problem}). Correct it") from error
    return _Sequence(
        info.get("name") or name,
        (width, height) if width > 0 and height > 0 else None,
        Numbering(1, fps or None, n_frames or None),
        np.concatenate([np.empty(0, np.int64), *(np.arange(*pair) for pair in ends)]),
    )


def _boxes(rows: Rows, classes: list[str], is_truth: bool) -> Boxes:
    frames, left, top = (rows.numbers(name) for name in ("frame", "left", "top"))
    for row in np.flatnonzero((frames % 1 != 0) | ~(abs(frames) <= MAX_FRAMES))[:1]:
        raise InputError(
            f"line {rows.lines[row]:,} opens with {frames[row]:.15g}, which is not a frame's "
            "number. Times in place of frames need COCO JSON with t_us"
        )
    if has_sizes := "width" in rows.cells and "height" in rows.cells:
        right, bottom = left + rows.numbers("width"), top + rows.numbers("height")
    else:
        right, bottom = rows.numbers("right"), rows.numbers("bottom")
    descriptor = np.full((len(frames), DESCRIPTOR_WIDTH), np.nan, np.float32)
    descriptor[:, :4] = np.column_stack([left, top, right, bottom])
    check_pixels(descriptor[:, :4])
    # A table of corners is not MOT's own, and counts from 0 as detectors do.
    descriptor -= has_sizes
    score = rows.numbers("score", DEFAULT_SCORE)
    check_rows(descriptor, score, lambda row: f"line {rows.lines[row]:,}")

    # For the truth, the score is a flag. CVAT gives true boxes that have no track an id of -1.
    is_detection = (rows.numbers("id", 1) < 0) & ~np.bool(is_truth and rows.has_visibility)
    is_tracker = not is_truth and not np.isin(score[~is_detection], (0, 1)).all()
    is_pseudo = is_detection | is_tracker
    is_ignored = ~is_pseudo & (score == 0)
    # A tracker with no scores writes -1.
    has_score = is_pseudo & (score != -1).any()
    class_id, class_name = _classes(rows, classes)
    return Boxes(
        frames.astype(np.int64),
        descriptor,
        score=np.where(has_score, score, DEFAULT_SCORE).astype(np.float32),
        class_id=class_id,
        source=np.where(is_pseudo, MODEL_SOURCE, DEFAULT_SOURCE).astype(object),
        class_name=class_name,
        is_crowd=is_ignored.astype(np.uint8) if is_ignored.any() else None,
        is_pseudo=is_pseudo.astype(np.uint8) if is_pseudo.any() else None,
    )


def _classes(rows: Rows, classes: list[str]) -> tuple[Array, Array | None]:
    cells = rows.cells.get("class", ())
    # Beside a class's number, `name` is its name. Alone, it may be a file's.
    for texts in (cells, rows.cells.get("name", ())) if cells else ():
        if texts and all(re.search(r"[^\W\deE]", cell) for cell in set(texts)):
            names = np.array(list(map(as_name, texts)), object)
            return np.unique(names, return_inverse=True)[1].astype(np.int32) + 1, names
    numbers = rows.numbers("class", 1)
    for row in np.flatnonzero((numbers % 1 != 0) | ~(abs(numbers) < 2**31))[:1]:
        raise InputError(f"line {rows.lines[row]:,} has {cells[row]!r} for its class. Correct it")
    # Tables with no classes are of pedestrians, who are class 1 in the others.
    ids = np.where(numbers < 0, 1, numbers).astype(np.int32)
    named = dict(enumerate(classes, 1))
    return ids, np.array([named.get(n, "") for n in ids.tolist()], object) if classes else None
