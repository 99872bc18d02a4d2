"""A folder of frames, or one picture."""

from collections.abc import Iterator
from pathlib import Path

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.parallel import ordered_map
from evtools.core.reader import Hints, Request
from evtools.core.source import Source
from evtools.formats.frames.base import FrameReader
from evtools.formats.frames.pictures import decode_picture
from evtools.formats.naming import by_numbers

SUFFIXES = set(".png .jpg .jpeg .tif .tiff .bmp .pgm .ppm .pnm .pbm .webp".split())


def pictures_in(folder: Path, recursive: bool = False) -> list[Path]:
    """In natural order, without hidden files."""
    found = []
    for path in sorted(Path(folder).iterdir(), key=lambda p: (by_numbers(p.name.casefold()), p)):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            found += pictures_in(path, True) if recursive else []
        elif path.suffix.lower() in SUFFIXES:
            found.append(path)
    return found


class FolderReader(FrameReader):
    format = "frames"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._files = pictures_in(source.path)
        if not self._files:
            raise InputError("is a folder. Name a recording file")
        self._describe(self._read(0)[1])

    def _count(self) -> int:
        return len(self._files)

    def frame_files(self) -> list[Path]:
        return self._files

    def _own_times(self) -> None:
        return None

    def _read(self, number: int) -> tuple[int, Array]:
        return number, decode_picture(self._files[number].read_bytes())

    def _pictures(self, wanted: range, request: Request) -> Iterator[tuple[int, Array]]:
        return ordered_map(self._read, wanted, request.threads)


class PictureReader(FrameReader):
    format = "picture"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with source.open() as file:
            self._pixels = decode_picture(file.read())
        self._describe(self._pixels)

    def _count(self) -> int:
        return 1

    def _own_times(self) -> None:
        return None

    def _pictures(self, wanted: range, request: Request) -> Iterator[tuple[int, Array]]:
        yield 0, self._pixels.copy()
