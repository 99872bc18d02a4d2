"""YOLO text: a file for each picture, and a row of class, centre and size for each box."""

import math
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evtools.core.errors import InputError, note, reading
from evtools.core.limits import Size
from evtools.formats.labels.images import (
    DEFAULT_SCORE,
    N_LANDMARKS,
    NO_LANDMARKS,
    Box,
    LabelledImage,
    as_name,
    text_of,
    whole_number,
)
from evtools.formats.listing import files_in

YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_YAMLS = ("data", "dataset")
_NAME_LISTS = ("classes.txt", "_darknet.labels")
# Boxes may reach past the picture's edge, but not by a whole picture.
_MAX_FRACTION = 2


class _DataSet(NamedTuple):
    """What a list of classes or a data YAML tells."""

    file: Path | None = None
    names: dict[int, str] | None = None
    keypoint_shape: tuple[int, ...] = ()
    may_have_polygons: bool = False


def read(path: Path) -> Iterator[LabelledImage]:
    folder = path if path.is_dir() else path.parent
    is_yaml = path.suffix.lower() in YAML_SUFFIXES and path.is_file()
    data_set = _from_yaml(path) if is_yaml else _data_set_near(folder)
    if data_set is None:
        raise InputError("has no `names` of classes. Name the folder of .txt files")
    files = files_in(folder, {".txt"}, recursive=True) if is_yaml or path.is_dir() else [path]
    files = [file for file in files if file.name.lower() not in _NAME_LISTS]
    if not files:
        raise InputError("holds no YOLO labels. Name a folder of .txt files, or a COCO .json file")
    if data_set.keypoint_shape and data_set.keypoint_shape[0] != N_LANDMARKS:
        note(f"{path}: its keypoints are left out, as they are not {N_LANDMARKS} landmarks")
    for file in files:
        yield LabelledImage(partial(_boxes, file, data_set), str(file.relative_to(folder)))


def _data_set_near(folder: Path) -> _DataSet:
    """It lies with the labels, or above `labels`, `labels/train` or `train/labels`."""
    folder = Path(os.path.normpath(folder.absolute()))
    n_above = 2 if "labels" in (folder.name.lower(), folder.parent.name.lower()) else 1
    for place in [folder, *list(folder.parents)[:n_above], folder / "labels"]:
        if not (place.is_dir() and os.access(place, os.R_OK)):
            continue
        files = files_in(place, {*YAML_SUFFIXES, ".txt", ".names", ".labels"})
        yamls = [file for file in files if file.suffix.lower() in YAML_SUFFIXES]
        usual = [file for file in yamls if file.stem.lower() in _USUAL_YAMLS]
        lists = [f for f in files if f.name.lower() in _NAME_LISTS or f.suffix == ".names"]
        found = [*filter(None, map(_from_yaml, usual or yamls))] or [*map(_from_list, lists)]
        if differing := [each.file for each in found if each.names != found[0].names]:
            raise InputError(
                f"{found[0].file} and {differing[0]} name different classes. Move one away"
            )
        if found:
            return found[0]
    return _DataSet()


def _from_list(file: Path) -> _DataSet:
    with reading(file):
        lines = text_of(file).strip().replace("\0", "").splitlines()
    return _DataSet(file, dict(enumerate(map(as_name, lines))) or None)


def _from_yaml(file: Path) -> _DataSet | None:
    from ruamel.yaml import YAML, YAMLError

    with reading(file):
        text = text_of(file)
        try:
            # Every value stays text, so that a class may be named `no` or `007`.
            data: Any = YAML(typ="base").load(text) if re.search(r"\bnames\W*:", text) else None
            if not isinstance(data, dict) or not isinstance(data.get("names"), list | dict):
                return None
            listed = data["names"]
            pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
            names = {whole_number(number): as_name(name) for number, name in pairs}
            shape = tuple(map(whole_number, data.get("kpt_shape") or ()))
            if shape and shape[1:] not in ((2,), (3,)):
                raise ValueError("kpt_shape is not a count and 2 or 3")
        except (YAMLError, RecursionError, ValueError, TypeError, AttributeError) as error:
            problem = " ".join(str(error).split())
            raise InputError(f"is not a sound data YAML ({problem}). Correct it") from error
    return _DataSet(file, names, shape, may_have_polygons=not shape)


def _boxes(file: Path, data_set: _DataSet, size: Size) -> list[Box]:
    boxes = []
    with reading(file):
        for number, line in enumerate(text_of(file).splitlines(), 1):
            if cells := line.partition("#")[0].split():
                try:
                    boxes.append(_box(cells, data_set, size).checked())
                except ValueError as error:
                    raise InputError(
                        f"line {number} ({line[:80]!r}) is not a box: {error}. Write the class's "
                        "number, then centre x, centre y, width and height from 0 to 1"
                    ) from error
    return boxes


def _box(cells: list[str], data_set: _DataSet, size: Size) -> Box:
    class_id, values = whole_number(cells[0]), list(map(float, cells[1:]))
    if class_id < 0 or (data_set.names and class_id not in data_set.names):
        raise ValueError(f"{data_set.file or 'YOLO'} has no class {class_id}")
    n_points, step = data_set.keypoint_shape or (0, 2)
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
    return Box(
        (x - width / 2, y - height / 2, x + width / 2, y + height / 2),
        _landmarks(points, size) if n_points == N_LANDMARKS else NO_LANDMARKS,
        values[end] if len(values) > end else DEFAULT_SCORE,
        class_id,
        data_set.names[class_id] if data_set.names else None,
    )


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
