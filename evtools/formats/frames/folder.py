"""A folder of pictures as a recording."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.parallel import ordered_map
from evtools.core.reader import Hints, Request
from evtools.core.source import Folder, Source
from evtools.formats.frames.axes import is_timed
from evtools.formats.frames.base import Form, FrameReader, Numbered
from evtools.formats.frames.frame_lists import lists_in, names_in, timed_files
from evtools.formats.frames.pictures import is_animated_gif, read_picture
from evtools.formats.frames.timing import given_times, times_in_names
from evtools.formats.listing import PICTURE_SUFFIXES, UNREAD_SUFFIXES, entries_in, files_in


def pictures_in(folder: Path, recursive: bool = False) -> list[Path]:
    """In natural order, without hidden files, and originals that have a copy we can read."""
    files = files_in(folder, PICTURE_SUFFIXES, recursive)
    unread = {file for file in files if file.suffix.lower() in UNREAD_SUFFIXES}
    copies = {file.with_suffix("") for file in files if file not in unread} if unread else set()
    return [file for file in files if file not in unread or file.with_suffix("") not in copies]


def stills_in(folder: Path) -> list[Path]:
    """The pictures that may be frames. An animation beside them is a video of its own."""
    return [file for file in pictures_in(folder) if not is_animated_gif(file)]


class _Frames(Folder):
    def __init__(self, path: Path, files: list[Path]) -> None:
        super().__init__(path)
        self._files = files

    @property
    def files(self) -> list[Path]:
        return self._files


class FolderReader(FrameReader):
    format = "frames"

    def __init__(self, source: Source, hints: Hints) -> None:
        self._lists = [hints.timestamps] if hints.timestamps else lists_in(source.path)
        self._files = _frames_in(source.path, self._lists)
        if not self._files and (self._lists or is_timed(hints)):
            self._files = _frames_below(source.path, self._lists)
        # A preview beside a recording does not make its folder a still.
        is_stray = len(self._files) == 1 < len(entries_in(source.path))
        if not self._files or (is_stray and not self._lists and not is_timed(hints)):
            raise InputError("is a folder. Name a recording file, or the folder that holds frames")
        super().__init__(_Frames(source.path, self._files + self._lists), hints)
        self._describe(Form.of(read_picture(self._files[0], hints.axes)))

    def frame_files(self) -> list[Path]:
        return self._timed[0]

    @cached_property
    def _timed(self) -> tuple[list[Path], Array | None]:
        files, unit = self._files, self._hints.time_unit
        named = None if self._hints.timestamps and len(files) == 1 else times_in_names(files, unit)
        if named is not None:
            # Natural order would put 1.5 before 1.25.
            files, named = [files[n] for n in named.argsort(kind="stable")], np.sort(named)
        if self._hints.fps:
            return files, given_times(self._hints, len(files))
        if self._lists:
            first, *others = (timed_files(listing, files, unit) for listing in self._lists)
            if any(not np.array_equal(times, first[1]) for _, times in others):
                names = " and ".join(listing.name for listing in self._lists)
                raise InputError(f"its {names} list different times. Choose one with --timestamps")
            return first
        return (files, named) if named is not None else self._timed_from_above(files)

    def _timed_from_above(self, files: list[Path]) -> tuple[list[Path], Array | None]:
        """A list beside the folder may belong to another, so it counts only if it fits."""
        with suppress(InputError, OSError):
            if len(lists := lists_in(self.path.resolve().parent)) == 1 < len(files):
                return timed_files(lists[0], files, self._hints.time_unit)
        return files, None

    def _count(self) -> int:
        return len(self._files)

    def _given_times(self) -> Array | None:
        return self._timed[1]

    def _name_of(self, number: int) -> str:
        return self.frame_files()[number].name

    def _pictures(self, wanted: range, request: Request) -> Iterator[Numbered]:
        files = self.frame_files()

        def read(number: int) -> Numbered:
            return number, read_picture(files[number], self._hints.axes)

        return ordered_map(read, wanted, request.threads)


def _frames_in(folder: Path, lists: list[Path]) -> list[Path]:
    if pictures := stills_in(folder):
        return pictures
    others = {listing.resolve() for listing in (*lists, *lists_in(folder))}
    return [file for file in files_in(folder, {".npy"}) if file.resolve() not in others]


def _frames_below(folder: Path, lists: list[Path]) -> list[Path]:
    """Those of the one sub-folder that has any, or of the one that a list names."""
    places = [Path(entry.path) for entry in entries_in(folder) if entry.is_dir()]
    found = {place.name: files for place in places if (files := _frames_in(place, lists))}
    named = {name.parent.name for listing in lists for name in names_in(listing)}
    choices = [name for name in found if name in named] or list(found)
    if len(choices) > 1:
        raise InputError(f"has frames in both {choices[0]} and {choices[1]}. Name one such folder")
    return found[choices[0]] if choices else []
