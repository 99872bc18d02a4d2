"""Prophesee's `_bbox.npy`: a structured array with a row for each box."""

import json
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.labels import DEFAULT_SOURCE, DESCRIPTOR_WIDTH, Labels, column
from evtools.core.limits import Size, check_time_range
from evtools.core.samples import Boxes
from evtools.formats.labels.images import (
    Found,
    LabelledRecording,
    as_name,
    check_rows,
    text_of,
    whole_number,
)
from evtools.formats.labels.tables import Batch, count_lost, extents

SUFFIX = "_bbox.npy"
_LABEL_MAP = "label_map_dictionary.json"
_RECORDING_SUFFIXES = ".dat", ".raw", ".h5", ".hdf5"
_OLD_NAMES = {"ts": "t", "confidence": "class_confidence"}
# Prophesee's loader takes any further fields, as long as there is no padding between them.
_EXTRAS = [each.name for each in fields(Boxes)][4:]
_PLAIN = replace(Boxes.empty(), t=np.zeros(1, np.int64))


def recognizes(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIX)


def read(path: Path) -> Found:
    stem = path.name[: -len(SUFFIX)] if recognizes(path) else path.stem
    kinds = [(name, suffix) for name in (f"{stem}_td", stem) for suffix in _RECORDING_SUFFIXES]
    beside = [name for name, suffix in kinds if path.with_name(name + suffix).is_file()]
    names = (*beside, stem)
    classes = _classes_near(path)

    def load(size: Size | None) -> Labels:
        with reading(path):
            return Labels.of(names[0], None, _boxes(_columns(path), classes))

    recording = LabelledRecording(path, names, load, is_named=bool(beside))
    return Found(recordings=[recording], classes=[classes[key] for key in sorted(classes)])


def _classes_near(path: Path) -> dict[int, str]:
    """A data set names its classes above the folders of its splits."""
    for file in (folder / _LABEL_MAP for folder in path.resolve().parents[:2]):
        if file.is_file():
            try:
                listed = json.loads(text_of(file))
                return {whole_number(number): as_name(name) for number, name in listed.items()}
            except (ValueError, AttributeError) as error:
                raise InputError(f"{file} is not a map of numbers to names. Correct it") from error
    return {}


def _columns(path: Path) -> dict[str, Array]:
    try:
        rows = np.lib.format.open_memmap(path, "r")
    except (ValueError, SyntaxError, TypeError) as error:
        raise InputError(
            f"is not a whole NumPy array of numbers ({error}). Save the boxes with numpy.save, "
            "as a structured array"
        ) from error
    columns = {_OLD_NAMES.get(name, name): np.array(rows[name]) for name in rows.dtype.names or ()}
    needed = [columns.get(name) for name in "txywh"]
    if any(each is None or each.ndim != 1 or each.dtype.kind not in "iuf" for each in needed):
        raise InputError(
            "does not have the fields of Prophesee's boxes: t or ts, x, y, w and h. Name a "
            f"{SUFFIX} file"
        )
    for name in columns.keys() & {"class_id", "class_confidence", *_EXTRAS}:
        is_text = name in ("source", "class_name")
        if columns[name].ndim != 1 or columns[name].dtype.kind not in ("SU" if is_text else "biuf"):
            raise InputError(
                f"its field {name} is not {'text' if is_text else 'a number'}. Correct it"
            )
    return columns


def _boxes(columns: dict[str, Array], classes: dict[int, str]) -> Boxes:
    t, x, y, width, height = (columns[name] for name in "txywh")
    check_time_range(t.min(initial=0), t.max(initial=0))
    if (t % 1 != 0).any():
        raise InputError("has times with fractions. Store whole microseconds")
    descriptor = np.full((len(t), DESCRIPTOR_WIDTH), np.nan, np.float32)
    descriptor[:, :4] = np.column_stack([x, y, x + width.astype(float), y + height.astype(float)])
    score = columns.get("class_confidence", np.ones(len(t))).astype(np.float32)
    check_rows(descriptor, score, lambda row: f"row {row + 1:,}")
    class_id = columns.get("class_id", np.zeros(len(t))).astype(np.int32)
    usual = {"source": np.full(len(t), DEFAULT_SOURCE, object)}
    if classes:
        usual["class_name"] = np.array([classes.get(n, "") for n in class_id.tolist()], object)
    extras = usual | {name: columns[name] for name in _EXTRAS if name in columns}
    return Boxes(t.astype(np.int64), descriptor, score, class_id, **extras)


def write(file: BinaryIO, batch: Batch) -> Counter[str]:
    (labels,) = batch.labels
    boxes = batch.renumbered(labels.boxes)
    columns = {
        "t": boxes.t,
        **dict(zip("xywh", extents(boxes).astype(np.float32).T, strict=True)),
        "class_id": column(boxes, "class_id").astype(np.uint32),
        "track_id": np.zeros(len(boxes), np.uint32),
        "class_confidence": column(boxes, "score").astype(np.float32),
    }
    is_unnamed = all(name == str(place) for place, name in enumerate(batch.classes))
    for name in _EXTRAS:
        values = column(boxes, name)
        if (values != column(_PLAIN, name)).any() and not (name == "class_name" and is_unnamed):
            is_text = values.dtype == object
            columns[name] = np.strings.encode(values.astype(str)) if is_text else values
    rows = np.empty(len(boxes), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        rows[name] = values
    np.save(file, rows, allow_pickle=False)
    return count_lost(labels, "empty times", "sets of landmarks")
