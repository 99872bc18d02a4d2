"""Output folders with sub-folders, which list their own files so that no other is ever deleted."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from evtools.core.errors import OutputError
from evtools.core.output import publishing

_LIST = ".evtools-files"
# ultralytics and file browsers leave these, and make them again.
_LEFTOVERS = {*(f"labels/{split}.cache" for split in ("train", "val", "test")), ".DS_Store", _LIST}


@contextmanager
def publishing_folder(output: Path, *, force: bool, inputs: Iterable[Path]) -> Iterator[Path]:
    """As `publishing`, with the folder made."""

    @cache
    def listed() -> set[str]:
        listing = output / _LIST
        return set(os.fsdecode(listing.read_bytes()).split("\n")) if listing.is_file() else set()

    def owns(name: str) -> bool:
        files = _files(output, name) if _is_real_folder(output / name) else [name]
        if foreign := next((f for f in files if f not in listed() and f not in _LEFTOVERS), None):
            raise OutputError(
                f"{output}: holds other files, such as {foreign}. Name a new or empty folder"
            )
        return True

    if output.is_dir():
        place = output.resolve()
        for source in (each for each in inputs if each.resolve().is_relative_to(place)):
            raise OutputError(f"{output}: holds the input {source}. Name another folder")
    with publishing(output, force=force, owns=owns) as folder:
        folder.mkdir()
        yield folder
        with (folder / _LIST).open("wb") as listing:
            listing.writelines(os.fsencode(file) + b"\n" for file in _files(folder))


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _files(root: Path, below: str = "") -> Iterator[str]:
    """Their paths from the root. A link counts as a file."""
    with os.scandir(root / below) as entries:
        names = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    for name, is_folder in names:
        path = f"{below}/{name}" if below else name
        yield from _files(root, path) if is_folder else [path]
