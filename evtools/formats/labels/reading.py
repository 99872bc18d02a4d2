"""Telling a format of labels. A new one is one module and one row here."""

import sys
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import InputError, SettingsError, reading
from evtools.formats.labels import coco, mot, packed, prophesee, yolo
from evtools.formats.labels.images import Found
from evtools.formats.labels.label_set import LabelSet
from evtools.formats.labels.yolo_data import YAML_SUFFIXES
from evtools.formats.listing import files_in


class LabelFormat(NamedTuple):
    title: str
    suffixes: tuple[str, ...]
    read: Callable[[Path], Found]
    recognizes: Callable[[Path], bool] = lambda path: False
    """Tells its files from others with these suffixes."""


_STANDARD_INPUT = Path("/dev/stdin")
_COCO = LabelFormat("COCO .json", (".json",), coco.read, coco.recognizes)
_PACKED = LabelFormat("a packed .h5", (".h5", ".hdf5"), packed.read, packed.recognizes)
FORMATS = (
    _COCO,
    _PACKED,
    LabelFormat("Prophesee _bbox.npy", (".npy",), prophesee.read, prophesee.recognizes),
    LabelFormat("MOT .csv or .txt", (".csv", ".tsv", ".txt"), mot.read, mot.recognizes),
    LabelFormat("YOLO .txt", (".txt",), yolo.read),
    LabelFormat("YOLO's data .yaml", YAML_SUFFIXES, yolo.read_yaml),
)


def read_labels(
    path: str | PathLike[str],
    *,
    device: int | None = None,
    first_frame: int | None = None,
    images_from: str | PathLike[str] | None = None,
) -> LabelSet:
    """The labels in a file or a folder, or as JSON on standard input for `-`.

    device: the one to take of a packed file.
    first_frame: what frame numbers count from.
    images_from: the data set that a bare list of COCO results refers to.
    """
    coco_format = _COCO._replace(
        read=partial(coco.read, images_from=Path(images_from) if images_from else None)
    )
    if (path := Path(path)) == Path("-"):
        if sys.stdin.isatty():
            raise SettingsError("standard input is a terminal. Pipe JSON into it, or name a file")
        return LabelSet(_STANDARD_INPUT, [_read(coco_format, _STANDARD_INPUT, device)], first_frame)
    if path.is_dir():
        return LabelSet(path, _read_folder(path, device), first_frame)
    with reading(path):
        if not path.exists():
            raise InputError("no such file. Check the path")
        fitting = [known for known in FORMATS if path.suffix.lower() in known.suffixes]
        if not fitting:
            titles = "; ".join(known.title for known in FORMATS)
            raise InputError(f"is not named as labels that evtools reads ({titles}; a folder)")
        known = next((each for each in fitting[:-1] if each.recognizes(path)), fitting[-1])
    known = coco_format if known is _COCO else known
    return LabelSet(path, [_read(known, path, device)], first_frame)


def _read(known: LabelFormat, path: Path, device: int | None) -> Found:
    if known is _PACKED:
        return packed.read(path, device)
    with reading(path):
        return known.read(path)


def _read_folder(folder: Path, device: int | None) -> list[Found]:
    with reading(folder):
        suffixes = {suffix for known in FORMATS for suffix in known.suffixes}
        formats = {file: _format_of(file) for file in files_in(folder, suffixes, recursive=True)}
        texts = [f for f, known in formats.items() if not known and f.suffix.lower() == ".txt"]
        texts = yolo.labels_among(texts, may_be_empty=not any(formats.values()))
        found = [yolo.read_files(folder, texts)] if texts else []
    # A YOLO data set often keeps the JSON that it was made from.
    found += [
        _read(known, file, device)
        for file, known in formats.items()
        if known and not (texts and known is _COCO) and not mot.has_truth_beside(file)
    ]
    if not any(each.images or each.recordings for each in found):
        raise InputError(
            f"{folder}: holds no YOLO labels, and none in another format. Name a folder of .txt "
            "files, or a COCO .json file"
        )
    return found


def _format_of(file: Path) -> LabelFormat | None:
    suffix = file.suffix.lower()
    return next((f for f in FORMATS if suffix in f.suffixes and f.recognizes(file)), None)
