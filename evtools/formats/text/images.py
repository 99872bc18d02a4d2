"""The frames of an RPG recording, which `images.txt` lists beside `events.txt`."""

import re
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from evtools.core.errors import InputError
from evtools.core.limits import Size
from evtools.core.reader import Request
from evtools.core.samples import Frame
from evtools.core.source import Source
from evtools.formats.frames.pictures import read_picture
from evtools.formats.timestamps import exact_microseconds

MAX_LIST_BYTES = 2**26
_ROW = re.compile(r"(\d{1,19}(?:\.\d*)?(?:[eE][+-]?\d\d?)?)[\s,;]+(\S.*)")


class ImageList:
    """`entries` has the time and the file of each listed image that is there."""

    def __init__(self, source: Source, given_unit: str | None, events_unit: str) -> None:
        listing = source.beside("images.txt") if source.name.lower() == "events.txt" else None
        listed = _read_list(listing, given_unit, events_unit) if listing else []
        found = [(t, source.beside(name)) for t, name in listed]
        self.entries = [(t, file) for t, file in found if file]
        self.n_listed = len(listed)

    def size(self) -> Size | None:
        return read_picture(self.entries[0][1]).shape[1::-1] if self.entries else None

    def frames(self, request: Request) -> Iterator[Frame]:
        if n_missing := self.n_listed - len(self.entries):
            request.damage(f"lacks {n_missing:,} of the images that images.txt lists")
        for t, file in self.entries:
            if request.start_us <= t < request.end_us:
                yield Frame(t, read_picture(file))


def _read_list(
    listing: Traversable, given_unit: str | None, events_unit: str
) -> list[tuple[int, str]]:
    with listing.open("rb") as file:
        data = file.read(MAX_LIST_BYTES + 1)
    if len(data) > MAX_LIST_BYTES:
        raise InputError(f"its images.txt is larger than the limit of {MAX_LIST_BYTES:,} bytes")
    times, names = [], []
    for number, line in enumerate(data.decode("utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        row = _ROW.fullmatch(line.strip())
        name = PurePosixPath(row[2].replace("\\", "/")) if row else None
        if not row or not name or name.is_absolute() or ".." in name.parts:
            raise InputError(
                f"line {number} of its images.txt ({line[:80]!r}) is not a time and a "
                "path inside its folder. Correct it, or move images.txt away"
            )
        times.append(row[1])
        names.append(str(name))
    return list(zip(exact_microseconds(times, given_unit, events_unit), names, strict=True))
