"""Telling a file's format from its content. A new format is one module and one row here."""

import codecs
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import InputError, SettingsError
from evtools.core.reader import Hints, Reader
from evtools.core.source import Folder, Source, Stream
from evtools.core.stdout import FAILURE_MARK, PRODUCER_FAILED
from evtools.formats.frames import marks
from evtools.formats.prophesee.header import read_header

STANDARD_INPUT = Path("<stdin>")
_HEAD_BYTES = 512
_ZIP = rb"PK(\x03\x04|\x05\x06)"
Recognizer = Callable[[Source, bytes], bool]


class Format(NamedTuple):
    """`reader` is imported on use, since each brings libraries that are slow to load."""

    title: str
    recognizes: Recognizer
    reader: str

    def open(self, source: Source, hints: Hints) -> Reader:
        reader: Reader = pkgutil.resolve_name(f"evtools.formats.{self.reader}")(source, hints)
        return reader


def _opens_with(pattern: bytes) -> Recognizer:
    match = re.compile(pattern).match
    return lambda source, head: bool(match(head))


def _is_hdf5(source: Source, head: bytes) -> bool:
    # A block of the writer's own may come first, as in MATLAB's files.
    return any(
        source.head(4096).startswith(b"\x89HDF\r\n\x1a\n", at) for at in (0, 512, 1024, 2048)
    )


def _is_text(source: Source, head: bytes) -> bool:
    return bool(re.fullmatch(rb"[^\x00-\x08\x0e-\x1f]+\x00*", head))


def _is_nmnist(source: Source, head: bytes) -> bool:
    return source.name.lower().endswith((".bin", ".bs2"))


def _marked_as(kinds: dict[str, bytes]) -> Recognizer:
    # N-MNIST's first events may spell any short mark.
    return lambda source, head: not _is_nmnist(source, head) and bool(marks.kind_of(head, kinds))


_ROS = Format(
    "ROS bag",
    _opens_with(rb"#ROSBAG V|\x89MCAP0\r\n|SQLite format 3\0|rosbag2_bagfile_information:"),
    "ros.reader:RosReader",
)
_FRAMES = Format("folder of frames", lambda source, head: False, "frames.folder:FolderReader")
FORMATS = (
    Format(
        "Prophesee DAT",
        lambda source, head: head.startswith(b"% ") and read_header(source).is_dat,
        "prophesee.dat:DatReader",
    ),
    Format(
        "Prophesee RAW",
        lambda source, head: head.startswith(b"% ") and read_header(source).is_raw_like,
        "prophesee.raw:RawReader",
    ),
    Format("AEDAT 4", _opens_with(rb"#!AER-DAT4\.0\r\n"), "aedat4.reader:Aedat4Reader"),
    Format("AEDAT 3", _opens_with(rb"#!AER-DAT3\."), "aedat3:Aedat3Reader"),
    Format("AEDAT 2", _opens_with(rb"#!AER-DAT[12]\."), "aedat2.reader:Aedat2Reader"),
    Format(
        "Event Stream", _opens_with(rb"Event Stream[\0-\x08]"), "event_stream:EventStreamReader"
    ),
    Format("HDF5", _is_hdf5, "hdf5.opening:open_hdf5"),
    _ROS,
    Format("NPY", _opens_with(rb"\x93NUMPY"), "frames.npy:open_npy"),
    Format("NPZ", _opens_with(_ZIP), "arrays.npy:NpzReader"),
    Format("Parquet", _opens_with(rb"PAR1"), "arrays.parquet:ParquetReader"),
    Format("Arrow stream", _opens_with(rb"\xff{4}"), "arrays.pipe:ArrowReader"),
    Format("video", _marked_as(marks.VIDEOS), "frames.video:VideoReader"),
    Format("TIFF", _opens_with(marks.TIFF), "frames.tiff:TiffReader"),
    Format("picture", _marked_as(marks.PICTURES), "frames.pictures:PictureReader"),
    Format("text", _is_text, "text.reader:TextReader"),
    Format("N-MNIST named .bin", _is_nmnist, "nmnist:NmnistReader"),
)
_WRAPPERS = {
    rb"\x1f\x8b\x08": "Gzipped",
    rb"\x28\xb5\x2f\xfd|[P-_]\x2a\x4d\x18": "Zstandard",
    _ZIP: "unzipped",
}


def open_reader(path: str | os.PathLike[str], hints: Hints) -> Reader:
    source = _source(path)
    try:
        if isinstance(source, Folder):
            return (_ROS if _is_bag(source.path) else _FRAMES).open(source, hints)
        head = source.head(_HEAD_BYTES)
        for magic, wrapper in _WRAPPERS.items():
            if re.match(magic, head):
                source = pkgutil.resolve_name(f"evtools.formats.compressed:{wrapper}")(source)
                head = source.head(_HEAD_BYTES)
        if not head and source.ended_early:
            raise InputError("is cut short at the very start of its compressed data")
        if not head and source.n_bytes is None:
            raise InputError("nothing came through the pipe. Check the command that feeds it")
        if head.endswith(FAILURE_MARK):
            raise InputError(PRODUCER_FAILED)
        if not head:
            raise InputError("the file is empty. Check that it was recorded or copied whole")
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError("is UTF-16 text. Save it as UTF-8, which spreadsheets call CSV UTF-8")
        for known in FORMATS:
            if known.recognizes(source, head):
                return known.open(source, hints)
        titles = ", ".join(known.title for known in FORMATS)
        raise InputError(
            f"is not a recording that evtools reads ({titles}); it opens with {head[:14]!r}"
        )
    except BaseException:
        source.close()
        raise


def _source(name: str | os.PathLike[str]) -> Source:
    if name == "-":
        if sys.stdin.isatty():
            raise SettingsError("is a terminal. Pipe a recording into it, or name a file")
        return Stream(STANDARD_INPUT, sys.stdin.buffer)
    path = Path(name)
    if path.is_file():
        return Source(path)
    if not path.exists():
        raise InputError("no such file. Check the path")
    if path.is_dir():
        return _recording_in(path)
    pipe = path.open("rb")
    return Stream(path, pipe, pipe.close)


def _recording_in(folder: Path) -> Source:
    for name in "events.txt", "events.txt.gz":
        if (folder / name).is_file():
            return Source(folder / name)
    return Folder(folder)


def _is_bag(folder: Path) -> bool:
    # A ROS 2 recorder numbers its files, and describes them only if it ends well.
    parts = (re.fullmatch(r"(.+)_\d+\.(db3|mcap)(\.zstd)?", path.name) for path in folder.iterdir())
    return (folder / "metadata.yaml").is_file() or len({part[1] for part in parts if part}) == 1
