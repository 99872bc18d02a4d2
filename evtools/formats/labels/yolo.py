"""YOLO text: a file for each picture, and a row of class, centre and size for each box."""

import math
import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from evtools.core.errors import InputError, note, reading
from evtools.core.labels import DEFAULT_SCORE, DEFAULT_SOURCE, N_LANDMARKS
from evtools.core.limits import Size
from evtools.formats.labels.images import (
    MODEL_SOURCE,
    NO_LANDMARKS,
    Box,
    Found,
    LabelledImage,
    first_lines,
    text_of,
    whole_number,
)
from evtools.formats.labels.yolo_data import NAME_LISTS, DataSet, data_set_near, from_yaml, row_key
from evtools.formats.labels.yolo_names import picture_of, recording_in_name, recordings_of
from evtools.formats.listing import files_in

# Boxes may reach past the picture's edge, but not by a whole picture.
_MAX_FRACTION = 2
_ROW = re.compile(r"\d\S*(\s+[-+.\d]\S*){4}")
# Lists and notes lie beside labels under these names, but so may the labels of `test.jpg`.
_SIDE_FILE = re.compile(
    r"(?i)(train|val|valid|validation|test|readme.*|licen[cs]e|notes?|labels|times|timestamps"
    r"|events|images)\.txt"
)


def labels_among(files: Sequence[Path], *, may_be_empty: bool = True) -> list[Path]:
    """None, unless one of these text files has a row of YOLO's or, if that counts, nothing."""

    def has_row(file: Path) -> bool:
        return any(map(_ROW.match, first_lines(file)))

    files = [file for file in files if file.name.lower() not in NAME_LISTS]
    files = [file for file in files if not _SIDE_FILE.fullmatch(file.name) or has_row(file)]
    return files if any(has_row(f) or (may_be_empty and not first_lines(f)) for f in files) else []


def read_yaml(path: Path) -> Found:
    if (data_set := from_yaml(path)) is None:
        raise InputError("has no `names` of classes. Name the folder of .txt files")
    if not (files := labels_among(files_in(path.parent, {".txt"}, recursive=True))):
        raise InputError("holds no YOLO labels. Name a folder of .txt files, or a COCO .json file")
    return read_files(path.parent, files, data_set)


def read(path: Path) -> Found:
    return read_files(path.parent, [path])


def read_files(folder: Path, files: Sequence[Path], given: DataSet | None = None) -> Found:
    @cache
    def data_set_of(place: Path) -> DataSet:
        """The outermost, as the folder may hold several data sets."""
        if place == folder:
            return given or data_set_near(folder)
        return outer if (outer := data_set_of(place.parent)).file else data_set_near(place)

    images, data_sets = {}, {}
    for file in files:
        data_set = data_set_of(file.parent)
        data_sets[data_set.file] = data_set
        images[file] = LabelledImage(
            partial(_boxes, file, data_set),
            str(file.relative_to(folder)),
            data_set.sizes.get(recording_in_name(file)),
            picture=partial(picture_of, file),
        )
    if any(each.keypoint_shape[:1] not in ((), (N_LANDMARKS,)) for each in data_sets.values()):
        note(f"{folder}: its keypoints are left out, as they are not {N_LANDMARKS} landmarks")
    classes = [
        name for each in data_sets.values() for _, name in sorted((each.names or {}).items())
    ]
    return Found(list(images.values()), recordings_of(folder, images), classes)


def _boxes(file: Path, data_set: DataSet, size: Size | None) -> list[Box]:
    boxes = []
    with reading(file):
        if size is None:
            raise InputError(
                "has fractions of a picture whose size is not known. Convert the labels with "
                "`evtools labels`, and give it --recording REC or --size WxH"
            )
        for number, line in enumerate(text_of(file).splitlines(), 1):
            if cells := line.partition("#")[0].split():
                is_true = row_key(file.stem, line) in data_set.true_rows
                own = data_set._replace(is_pseudo=False) if is_true else data_set
                try:
                    boxes.append(_box(cells, own, size).checked())
                except ValueError as error:
                    raise InputError(
                        f"line {number} ({line[:80]!r}) is not a box: {error}. Write the class's "
                        "number, then centre x, centre y, width and height from 0 to 1"
                    ) from error
    return boxes


def _box(cells: list[str], data_set: DataSet, size: Size) -> Box:
    class_id, values = whole_number(cells[0]), list(map(float, cells[1:]))
    if class_id < 0 or (data_set.names and class_id not in data_set.names):
        raise ValueError(f"{data_set.file or 'YOLO'} has no class {class_id}")
    n_points, step = data_set.keypoint_shape or (0, 2)
    is_tracked = _ends_in_a_track(cells, data_set)
    del values[len(values) - is_tracked :]
    if len(values) in (4, 5):
        n_points = 0
    elif data_set.may_have_polygons and len(values) > 5 and len(values) % 2 == 0:
        values = _around(values[::2], values[1::2])
    elif not n_points and len(values) in (4 + 3 * N_LANDMARKS, 5 + 3 * N_LANDMARKS):
        n_points, step = N_LANDMARKS, 3
    end = 4 + n_points * step
    if len(values) not in (end, end + 1):
        needs = " (polygons and keypoints need their data.yaml)" * (len(values) > 5)
        raise ValueError(f"it has {len(cells)} columns{needs}")
    points = [values[start : start + step] for start in range(4, end, step)]
    if any(abs(value) > _MAX_FRACTION for value in values[:4] + values[4:end:step] + values[end:]):
        raise ValueError("its numbers are not fractions")
    x, y, width, height = (value * side for value, side in zip(values, size * 2, strict=False))
    is_pseudo = len(values) > end or is_tracked or data_set.is_pseudo
    return Box(
        (x - width / 2, y - height / 2, x + width / 2, y + height / 2),
        _landmarks(points, size) if n_points == N_LANDMARKS else NO_LANDMARKS,
        values[end] if len(values) > end else DEFAULT_SCORE,
        class_id,
        data_set.names[class_id] if data_set.names else None,
        MODEL_SOURCE if is_pseudo else DEFAULT_SOURCE,
        is_pseudo=is_pseudo,
    )


def _ends_in_a_track(cells: list[str], data_set: DataSet) -> bool:
    """ultralytics' tracker adds a number from 1, after the score if there is one."""
    may_be_fraction = len(cells) == 6 or data_set.may_have_polygons
    return len(cells) in (6, 7) and cells[-1].isdecimal() and int(cells[-1]) > may_be_fraction


def _around(xs: list[float], ys: list[float]) -> list[float]:
    if not all(map(math.isfinite, xs + ys)):
        raise ValueError("a number is not finite")
    return [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]


def _landmarks(points: list[list[float]], size: Size) -> tuple[float, ...]:
    # A point that was not labelled is negative, or has a visibility of 0.
    return tuple(
        value * side if min(point) >= 0 and 0 not in point[2:] else math.nan
        for point in points
        for value, side in zip(point, size, strict=False)
    )
