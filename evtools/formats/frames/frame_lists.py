"""Lists of times that lie with a folder's frames, whose rows may name the files."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.formats.frames.timing import listed_times
from evtools.formats.listing import PICTURE_SUFFIXES, files_in
from evtools.formats.timestamps import data_rows

# In order of preference.
_USUAL_NAMES = (
    r"((frames?|images?|imgs?)[_-]?)?(time_?stamps?|times?|ts|stamps)([_-][mun]?s)?",
    r"images?|frames?|data|rgb",
)
_SUFFIXES = "|".join(suffix[1:] for suffix in (*PICTURE_SUFFIXES, ".npy"))
_FILE = re.compile(
    rf"""(?:^|[\t;,])[ "']*(?:[-+\d.e]+ +)*([^\t;,"']*?\.(?:{_SUFFIXES}))(?![^\s;,"'])""", re.I
)


def lists_in(folder: Path) -> list[Path]:
    files = files_in(folder, {".txt", ".csv", ".tsv", ".npy"})
    for rank, names in enumerate(_USUAL_NAMES):
        # An images.npy holds pictures.
        found = [
            f for f in files if re.fullmatch(names, f.stem, re.I) and not (rank and _is_npy(f))
        ]
        if found:
            return found
    return []


def names_in(listing: Path) -> list[PureWindowsPath]:
    """The file that each row names, if they all name one."""
    with reading(listing):
        rows = [] if _is_npy(listing) else data_rows(listing)
    return [PureWindowsPath(match[1]) for row in rows if (match := _FILE.search(row[:4096]))]


def timed_files(listing: Path, files: Sequence[Path], unit: str | None) -> tuple[list[Path], Array]:
    """The files in the order of their frames, and their times."""
    names = [name.name for name in names_in(listing)]
    if not names:
        return list(files), listed_times(listing, unit, len(files))
    places = {file.name.casefold(): place for place, file in enumerate(files)}
    if missing := [name for name in names if name.casefold() not in places]:
        raise InputError(
            f"lacks {len(missing):,} of the files that {listing} lists, such as {missing[0]}. "
            "Add them, or remove their rows"
        )
    order = np.array([places[name.casefold()] for name in names])
    if unlisted := set(range(len(files))) - set(order.tolist()):
        raise InputError(
            f"has {len(files):,} frames, but {listing} lacks {len(unlisted):,} of them, such as "
            f"{files[min(unlisted)].name}. List them, or move them away"
        )
    times = listed_times(listing, unit, len(files))
    if len(times) != len(order):
        raise InputError(f"{listing} does not name one file on each row. Correct it")
    # Rows may be in the order in which a script happened to find the files.
    rows = np.arange(len(order)) if (np.diff(times) > 0).all() else order.argsort()
    return [files[place] for place in order[rows]], times[rows]


def _is_npy(file: Path) -> bool:
    return file.suffix.lower() == ".npy"
