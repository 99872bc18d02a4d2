"""Writing COCO data-set JSON, a line for each image and each box."""

import json
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import BinaryIO

import numpy as np

from evtools.core.columns import Array
from evtools.core.labels import N_LANDMARKS, NOT_COUNTED, Labels, class_names, column, landmarks_of
from evtools.core.limits import Size
from evtools.core.samples import Boxes
from evtools.core.version import __version__
from evtools.formats.labels.coco import VERSION, VERSION_KEY
from evtools.formats.labels.tables import Batch, class_list, extents, keypoints, scores_as_text

_BLOCK_ROWS = 2**13
_LANDMARK_NAMES = "left_eye", "right_eye", "nose", "left_mouth", "right_mouth"
# Nine digits would show the noise of float32.
_ANNOTATION = (
    '{"id":%d,"image_id":%d,"category_id":%d,"bbox":[%.7g,%.7g,%.7g,%.7g],"area":%.7g,'
    '"iscrowd":%d,"score":%s,"source":%s,"is_pseudo":%d%s%s%s}'
)
_KEYPOINTS = f',"num_keypoints":%d,"keypoints":[{",".join(["%.7g,%.7g,%d"] * N_LANDMARKS)}]'


def write(file: BinaryIO, batch: Batch) -> Counter[str]:
    _write_opening(file)
    _write_list(file, "categories", [_categories(batch.classes, batch.has_landmarks)])
    _write_list(file, "images", _images(batch))
    _write_list(file, "annotations", _annotations(batch))
    file.write(b"}\n")
    return Counter()


class CocoStream:
    """Boxes are written as they come, each on a line that also tells its time and its class."""

    def __init__(self, file: BinaryIO, classes: Sequence[str]) -> None:
        self._file, self._classes = file, classes
        self._times: dict[tuple[str, Size | None], array[int]] = {}
        self._n_boxes = self._n_images = 0
        self._has_landmarks = False
        _write_opening(file)
        file.write(b',\n"annotations":[\n')

    def add(self, labels: Labels) -> None:
        """The next times of the last recording, or the first of another."""
        self._classes = class_list([labels], self._classes)
        batch, boxes = Batch([labels], self._classes), labels.boxes
        lines = chain.from_iterable(_annotations(batch, self._n_boxes + 1, self._n_images + 1))
        rows = zip(boxes.t.tolist(), map(json.dumps, class_names(boxes)), lines, strict=True)
        # The commas lead, so that a line is whole before the next is known.
        text = "".join(f',{{"t_us":{t},"class":{name},{line[1:]}\n' for t, name, line in rows)
        self._file.write(text[not self._n_boxes :].encode())
        self._times.setdefault((labels.recording, labels.size), array("q")).extend(labels.times)
        self._n_boxes += len(boxes)
        self._n_images += len(labels.times)
        self._has_landmarks |= batch.has_landmarks

    def finish(self) -> None:
        labels = [
            Labels(*key, np.array(t, np.int64), Boxes.empty()) for key, t in self._times.items()
        ]
        self._file.write(b"]")
        _write_list(self._file, "categories", [_categories(self._classes, self._has_landmarks)])
        _write_list(self._file, "images", _images(Batch(labels, self._classes)))
        self._file.write(b"}\n")


def _write_opening(file: BinaryIO) -> None:
    info = json.dumps({VERSION_KEY: VERSION, "evtools_version": __version__})
    file.write(f'{{"info":{info},\n"licenses":[]'.encode())


def _categories(classes: Sequence[str], has_landmarks: bool) -> list[str]:
    points = {"keypoints": _LANDMARK_NAMES, "skeleton": []} if has_landmarks else {}
    return [json.dumps({"id": n, "name": name} | points) for n, name in enumerate(classes, 1)]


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


def _annotations(batch: Batch, first_id: int = 1, first_image: int = 1) -> Iterator[list[str]]:
    # pycocotools takes an id of 0 for "no match".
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
