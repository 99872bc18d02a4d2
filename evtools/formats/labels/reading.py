"""Telling a format of labels. A new one is one module and one row here."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import InputError, reading
from evtools.formats.labels import coco, yolo
from evtools.formats.labels.images import LabelledImage
from evtools.formats.labels.label_set import LabelSet


class LabelFormat(NamedTuple):
    title: str
    recognizes: Callable[[Path], bool]
    read: Callable[[Path], Iterable[LabelledImage]]


FORMATS = (
    LabelFormat("COCO .json", lambda path: path.suffix.lower() == ".json", coco.read),
    LabelFormat(
        "YOLO .txt, a folder of those or its .yaml",
        lambda path: path.is_dir() or path.suffix.lower() in (".txt", *yolo.YAML_SUFFIXES),
        yolo.read,
    ),
)


def read_labels(path: str | PathLike[str]) -> LabelSet:
    path = Path(path)
    with reading(path):
        if not path.exists():
            raise InputError("no such file. Check the path")
        for known in FORMATS:
            if known.recognizes(path):
                return LabelSet(path, known.read(path))
        titles = "; ".join(known.title for known in FORMATS)
        raise InputError(f"is not named as labels that evtools reads ({titles})")
