"""The files of a folder, as people count them."""

import os
from collections.abc import Collection
from pathlib import Path

from evtools.formats.naming import by_numbers

# These are pictures too, so that a folder with one is refused and does not lose it.
UNREAD_SUFFIXES = frozenset(
    ".heic .heif .avif .jxl .jp2 .exr .pfm .tga .dng .cr2 .cr3 .nef .arw .raf .orf".split()
)
PICTURE_SUFFIXES = UNREAD_SUFFIXES.union(
    ".png .jpg .jpeg .jfif .tif .tiff .bmp .pgm .ppm .pbm .pnm .webp .gif".split()
)


def entries_in(folder: Path) -> list[os.DirEntry[str]]:
    """In natural order, without what is hidden or was left by an archiver."""
    with os.scandir(folder) as entries:
        shown = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: _natural(entry.name))


def files_in(folder: Path, suffixes: Collection[str], recursive: bool = False) -> list[Path]:
    """Those with one of these suffixes, in any letter case."""
    visited = set()

    def walk(place: Path) -> list[Path]:
        # A link may lead back up.
        visited.add(place.resolve())
        found = []
        for entry in entries_in(place):
            path = place / entry.name
            if not entry.is_dir():
                found += [path] if path.suffix.lower() in suffixes else []
            elif recursive and path.resolve() not in visited:
                found += walk(path)
        return found

    return walk(Path(folder))


def _natural(name: str) -> tuple[str, str]:
    # By the stem, so that `a.png` comes before `a (2).png`.
    return by_numbers((name.rpartition(".")[0] or name).casefold()), name
