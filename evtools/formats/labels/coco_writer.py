"""Writing COCO data-set JSON, a line for each image and each box."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from evtools.core.columns import Array
from evtools.core.labels import N_LANDMARKS, NOT_COUNTED, column, landmarks_of
from evtools.core.samples import Boxes
from evtools.core.version import __version__
from evtools.formats.labels.coco import VERSION, VERSION_KEY
from evtools.formats.labels.tables import Batch, extents, keypoints, scores_as_text

_BLOCK_ROWS = 2**13
_LANDMARK_NAMES = "left_eye", "right_eye", "nose", "left_mouth", "right_mouth"
# Nine digits would show the noise of float32.
_ANNOTATION = (
    '{"id":%d,"image_id":%d,"category_id":%d,"bbox":[%.7g,%.7g,%.7g,%.7g],"area":%.7g,'
    '"iscrowd":%d,"score":%s,"source":%s,"is_pseudo":%d%s%s%s}'
)
_KEYPOINTS = f',"num_keypoints":%d,"keypoints":[{",".join(["%.7g,%.7g,%d"] * N_LANDMARKS)}]'


def write(file: BinaryIO, batch: Batch) -> Counter[str]:
    points = {"keypoints": _LANDMARK_NAMES, "skeleton": []} if batch.has_landmarks else {}
    categories = [
        json.dumps({"id": number, "name": name} | points)
        for number, name in enumerate(batch.classes, 1)
    ]
    info = json.dumps({VERSION_KEY: VERSION, "evtools_version": __version__})
    file.write(f'{{"info":{info},\n"licenses":[]'.encode())
    _write_list(file, "categories", [categories])
    _write_list(file, "images", _images(batch))
    _write_list(file, "annotations", _annotations(batch))
    file.write(b"}\n")
    return Counter()


def _write_list(file: BinaryIO, name: str, blocks: Iterable[list[str]]) -> None:
    file.write(f',\n"{name}":['.encode())
    for number, lines in enumerate(filter(None, blocks)):
        file.write((",\n" if number else "\n").encode() + ",\n".join(lines).encode())
    file.write(b"]")


def _images(batch: Batch) -> Iterator[list[str]]:
    first_id = 1
    for labels in batch.labels:
        shared = f'"recording":{json.dumps(labels.recording)}'
        if labels.size:
            shared = f'"width":{labels.size[0]},"height":{labels.size[1]},{shared}'
        pictures = batch.pictures(labels)
        for start in range(0, len(pictures), _BLOCK_ROWS):
            yield [
                f'{{"id":{first_id + n},"file_name":{json.dumps(pictures[n])},{shared},"t_us":{t}}}'
                for n, t in enumerate(labels.times[start : start + _BLOCK_ROWS].tolist(), start)
            ]
        first_id += len(pictures)


def _annotations(batch: Batch) -> Iterator[list[str]]:
    # pycocotools takes an id of 0 for "no match".
    first_id = first_image = 1
    for labels in batch.labels:
        for start in range(0, len(labels.boxes), _BLOCK_ROWS):
            boxes = labels.boxes[start : start + _BLOCK_ROWS]
            x, y, width, height = extents(boxes).T
            sources = column(boxes, "source").tolist()
            quoted = {source: json.dumps(str(source)) for source in set(sources)}
            rows = zip(
                range(first_id, first_id + len(boxes)),
                (first_image + labels.times.searchsorted(boxes.t)).tolist(),
                (batch.class_places(boxes) + 1).tolist(),
                *(each.tolist() for each in (x, y, width, height, width * height)),
                column(boxes, "is_crowd").tolist(),
                scores_as_text(boxes),
                map(quoted.get, sources),
                column(boxes, "is_pseudo").tolist(),
                _where_known("votes", column(boxes, "votes"), 0),
                _where_known("n_events", column(boxes, "n_events"), NOT_COUNTED),
                _keypoints(boxes) if batch.has_landmarks else [""] * len(boxes),
                strict=True,
            )
            yield [_ANNOTATION % row for row in rows]
            first_id += len(boxes)
        first_image += len(labels.times)


def _where_known(key: str, values: Array, unknown: int) -> list[str]:
    return ["" if value == unknown else f',"{key}":{value}' for value in values.tolist()]


def _keypoints(boxes: Boxes) -> list[str]:
    values = keypoints(landmarks_of(boxes))
    rows = np.column_stack([np.count_nonzero(values[:, 2::3], axis=1), values])
    blank = _KEYPOINTS % ((0,) * rows.shape[1])
    return [_KEYPOINTS % tuple(row) if row[0] else blank for row in rows.tolist()]
