"""Telling a file's format from its content. A new format is one module and one row here."""

import pkgutil
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import InputError
from evtools.core.reader import Reader
from evtools.formats.prophesee.header import read_header

_HEAD_BYTES = 64
Recognizer = Callable[[Path, bytes], bool]


class Format(NamedTuple):
    """`reader` is imported on use, since each brings libraries that are slow to load."""

    title: str
    recognizes: Recognizer
    reader: str


def _opens_with(magic: bytes) -> Recognizer:
    return lambda path, head: head.startswith(magic)


FORMATS = (
    Format(
        "Prophesee DAT",
        lambda path, head: head.startswith(b"% ") and read_header(path).is_dat,
        "evtools.formats.prophesee.dat:DatReader",
    ),
    Format(
        "Prophesee RAW",
        lambda path, head: head.startswith(b"% ") and read_header(path).is_raw_like,
        "evtools.formats.prophesee.raw:RawReader",
    ),
    Format(
        "AEDAT 4",
        _opens_with(b"#!AER-DAT4.0\r\n"),
        "evtools.formats.aedat4.reader:Aedat4Reader",
    ),
    Format(
        "packed HDF5",
        _opens_with(b"\x89HDF\r\n\x1a\n"),
        "evtools.formats.packed.reader:PackedReader",
    ),
)


def open_reader(path: Path) -> Reader:
    if not path.exists():
        raise InputError("no such file. Check the path")
    if not stat.S_ISREG(path.stat().st_mode):
        raise InputError(f"is {'a folder' if path.is_dir() else 'a stream'}. Name a recording file")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise InputError("the file is empty. Check that it was recorded or copied whole")
    for known in FORMATS:
        if known.recognizes(path, head):
            reader: Reader = pkgutil.resolve_name(known.reader)(path)
            return reader
    titles = ", ".join(known.title for known in FORMATS)
    raise InputError(
        f"is not a recording that evtools reads ({titles}); it opens with {head[:14]!r}"
    )
