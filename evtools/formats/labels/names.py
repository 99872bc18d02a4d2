"""Finding the labels of a picture by its file's name, whatever folder the labels call it in."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import InputError
from evtools.formats.labels.images import LabelledImage
from evtools.formats.listing import PICTURE_SUFFIXES

# Data sets keep pictures and labels in twin trees, which differ in these names.
_UNTELLING_FOLDERS = {"", ".", "..", "images", "labels"}
_SUFFIXES = {*PICTURE_SUFFIXES, ".npy", ".txt"}


def without_suffix(name: str) -> str:
    """Any other dot is part of the name, as in `1305031102.175304`."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.casefold() in _SUFFIXES else name


class _Name(NamedTuple):
    stem: str
    """In lower case."""
    file: str
    folders: tuple[str, ...]
    """From the innermost outwards."""

    @classmethod
    def of(cls, path: str) -> _Name:
        *folders, file = re.split(r"[/\\]", unicodedata.normalize("NFC", path))
        telling = [name for name in map(str.casefold, folders) if name not in _UNTELLING_FOLDERS]
        return cls(without_suffix(file).casefold(), file, tuple(telling[::-1]))

    def endings(self) -> list[tuple[str, ...]]:
        return [self.folders[:length] for length in range(len(self.folders) + 1)]


class NameIndex:
    def __init__(self, images: Iterable[LabelledImage]) -> None:
        self._by_stem: dict[str, list[tuple[_Name, LabelledImage]]] = defaultdict(list)
        self._endings: set[tuple[str, ...]] = {()}
        for image in images:
            if image.file_name:
                name = _Name.of(image.file_name)
                self._by_stem[name.stem].append((name, image))
                self._endings.update(name.endings())

    def find(self, file: Path) -> LabelledImage | None:
        wanted = _Name.of(os.path.normpath(file.absolute()))
        endings = wanted.endings()
        # Where labels know the picture's folder, a twin of its name in another is not it.
        known = max((ending for ending in endings if ending in self._endings), key=len)
        found = [
            (name, image)
            for name, image in self._by_stem.get(wanted.stem, ())
            if name.folders[: len(known)] == known or name.folders in endings
        ]
        if exact := [pair for pair in found if pair[0].folders in endings]:
            found = exact
        elif len({name.folders for name, _ in found}) > 1:
            return None

        def closeness(name: _Name) -> tuple[int, bool, bool]:
            same_stem = name.file.rpartition(".")[0] == wanted.file.rpartition(".")[0]
            return len(name.folders), name.file == wanted.file, same_stem

        best = max((closeness(name) for name, _ in found), default=None)
        images = [image for name, image in found if closeness(name) == best]
        if len(images) > 1:
            raise InputError(
                f"both {images[0].file_name} and {images[1].file_name} could be {file}. "
                "Keep one of them"
            )
        return images[0] if images else None
