"""COCO data-set JSON. An image may also have `recording` and `t_us`."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.errors import InputError, note, reading
from evtools.core.labels import DEFAULT_SCORE, DEFAULT_SOURCE, N_LANDMARKS, NOT_COUNTED
from evtools.core.limits import MAX_TIME_US, Size
from evtools.formats.labels.images import (
    MODEL_SOURCE,
    NO_LANDMARKS,
    Box,
    Found,
    LabelledImage,
    LabelledRecording,
    as_name,
    check_pixels,
    labels_of,
    text_of,
    whole_number,
)

VERSION = 1
VERSION_KEY = "evtools_labels_version"
Entry = dict[str, Any]
_KEYPOINT_LENGTHS = (2 * N_LANDMARKS, 3 * N_LANDMARKS)


def recognizes(path: Path) -> bool:
    """Rigs and other settings lie in folders of labels too."""
    return b'"images"' in path.read_bytes()


def read(path: Path, images_from: Path | None = None) -> Found:
    """`images_from` is the data set that a bare list of results refers to."""
    data = _load(path, images_from)
    names: dict[int, str] = {}
    boxes: dict[str, list[Box]] = defaultdict(list)
    images: dict[str, LabelledImage] = {}
    frames: dict[str, list[tuple[int, LabelledImage]]] = defaultdict(list)

    def add_category(entry: Entry) -> None:
        number, name = whole_number(entry["id"]), as_name(entry["name"])
        if names.setdefault(number, name) != name:
            raise ValueError(f"id {number} is also that of {names[number]}")

    def add_image(entry: Entry) -> None:
        if (key := _key(entry["id"])) in images:
            raise ValueError(f"another image has id {key} too")
        images[key] = _image(entry, partial(_in_pixels, boxes[key]))
        if (t_us := images[key].t_us) is not None:
            frames[str(entry["recording"])].append((t_us, images[key]))

    def add_annotation(entry: Entry) -> None:
        if (key := _key(entry["image_id"])) not in images:
            raise ValueError(f"no image has id {key}")
        boxes[key].append(_box(entry, names))

    _each(data, "categories", add_category)
    _each(data, "images", add_image)
    _each(data, "annotations", add_annotation)
    check_pixels(np.array([box.corners for each in boxes.values() for box in each], np.float32))
    lengths = {len(entry.get("keypoints") or ()) for entry in data.get("annotations") or ()}
    if lengths - {0, *_KEYPOINT_LENGTHS}:
        note(f"{path}: its keypoints are left out, as they are not {N_LANDMARKS} landmarks")
    recordings = [
        LabelledRecording(
            path, (name,), partial(labels_of, name, timed), images=[image for _, image in timed]
        )
        for name, timed in frames.items()
    ]
    return Found(list(images.values()), recordings, [names[number] for number in sorted(names)])


def _load(path: Path, images_from: Path | None = None) -> Entry:
    def without_mask(entry: Entry) -> Entry:
        # Masks would take most of the memory.
        entry.pop("segmentation", None)
        return entry

    text = text_of(path)
    try:
        data = json.loads(text, object_hook=without_mask)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not sound JSON ({error}). Correct it, or export it again") from error
    if isinstance(data, list) and images_from and images_from.suffix.lower() == ".json":
        with reading(images_from):
            whole = _load(images_from)
        marks = {"is_pseudo": 1, "source": MODEL_SOURCE}
        return whole | {"annotations": [marks | e if isinstance(e, dict) else e for e in data]}
    if not isinstance(data, dict) or not isinstance(data.get("images"), list):
        raise InputError(
            "has no list of `images`, which ties boxes to files. Give a whole COCO data set, with "
            "images, annotations and categories"
        )
    version = data["info"].get(VERSION_KEY) if isinstance(data.get("info"), dict) else None
    if isinstance(version, int | float) and version > VERSION:
        raise InputError(f"is in labels format version {version}. Upgrade evtools to read it")
    return data


def _each(data: Entry, section: str, add: Callable[[Entry], None]) -> None:
    n_added = 0
    try:
        for entry in data.get(section) or ():
            add(entry)
            n_added += 1
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
        fault = f"has no {error}" if isinstance(error, KeyError) else f"is not valid: {error}"
        raise InputError(
            f"entry {n_added + 1:,} of its {section} {fault}. Correct or remove it"
        ) from error


def _key(identifier: object) -> str:
    """One key for 7, 7.0 and "7"."""
    return str(identifier).removesuffix(".0" * isinstance(identifier, float))


def _in_pixels(boxes: list[Box], size: Size | None) -> list[Box]:
    return boxes


def _image(entry: Entry, boxes: Callable[[Size | None], list[Box]]) -> LabelledImage:
    width, height = (whole_number(entry.get(side) or 0) for side in ("width", "height"))
    size = (width, height) if width > 0 and height > 0 else None
    if entry.get("recording") is None or (entry.get("t_us") is None and "file_name" in entry):
        return LabelledImage(boxes, str(entry["file_name"]), size)
    return LabelledImage(boxes, str(entry.get("file_name") or ""), size, _time(entry["t_us"]))


def _time(value: Any) -> int:
    t_us = value if isinstance(value, int) else round(float(value))
    if abs(t_us) >= MAX_TIME_US:
        raise ValueError(f"a t_us of {t_us} is past the year 2106")
    return t_us


def _box(entry: Entry, names: dict[int, str]) -> Box:
    if not isinstance(entry["bbox"], list) or len(entry["bbox"]) != 4:
        raise ValueError("its bbox is not x, y, width and height")
    x, y, width, height = map(float, entry["bbox"])
    class_id = whole_number(entry["category_id"])
    if names and class_id not in names:
        raise ValueError(f"no category has id {class_id}")
    return Box(
        (x, y, x + width, y + height),
        _landmarks(entry.get("keypoints") or []),
        DEFAULT_SCORE if entry.get("score") is None else float(entry["score"]),
        class_id,
        names.get(class_id),
        as_name(entry.get("source") or DEFAULT_SOURCE),
        bool(whole_number(entry.get("iscrowd") or 0)),
        bool(whole_number(entry.get("is_pseudo") or 0)),
        whole_number(entry.get("votes") or 0),
        NOT_COUNTED if entry.get("n_events") is None else whole_number(entry["n_events"]),
    ).checked()


def _landmarks(keypoints: list[Any]) -> tuple[float, ...]:
    if len(keypoints) == N_LANDMARKS and isinstance(keypoints[0], list):
        keypoints[:] = [value for point in keypoints for value in point]
    if len(keypoints) not in _KEYPOINT_LENGTHS:
        return NO_LANDMARKS
    values = [math.nan if value is None else float(value) for value in keypoints]
    step = len(values) // N_LANDMARKS
    points = (values[start : start + step] for start in range(0, len(values), step))
    # A visibility of 0 marks a point that was not labelled.
    return tuple(
        value if all(flag > 0 for flag in point[2:]) else math.nan
        for point in points
        for value in point[:2]
    )
