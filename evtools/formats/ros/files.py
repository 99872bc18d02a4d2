"""The files that make up a bag, read as one container."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from compression import zstd
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from evtools.core.errors import EvtoolsError, InputError, LimitError
from evtools.core.source import Source
from evtools.formats.naming import by_numbers
from evtools.formats.ros import bag, mcap, sqlite
from evtools.formats.ros.compression import ZSTD_MAGIC
from evtools.formats.ros.storage import Batch, Scan, Storage

MAX_METADATA_BYTES = 2**24

_METADATA_KEY = "rosbag2_bagfile_information"
_STORAGE_NAME = re.compile(r"[^.].*\.(db3|mcap)(\.zstd)?")


class BagFiles:
    """`unlisted` names the files in a bag's folder that its metadata leaves out."""

    def __init__(self, source: Source) -> None:
        self.storages: list[Storage] = []
        self.unlisted: list[str] = []
        self._names: list[str] = []
        self._faults: list[str] = []
        self._scratch = ExitStack()
        try:
            if source.path.is_dir():
                metadata = source.path / "metadata.yaml"
                listed = _listed_names(Source(metadata)) if metadata.is_file() else None
                self._open_folder(source.path, listed)
            elif source.head(len(_METADATA_KEY)) == _METADATA_KEY.encode():
                self._open_folder(source.path.parent, _listed_names(source))
            elif source.is_file:
                self._add(source.path, "")
            else:
                with source.open() as file:
                    self._add(self._copy(file), "")
                self._faults += ["is cut short inside its compressed data"] * source.ended_early
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._scratch.close()

    def batches(self, scan: Scan) -> Iterator[Batch]:
        for fault in self._faults:
            scan.damage(fault)
        for number, (name, storage) in enumerate(zip(self._names, self.storages, strict=True)):

            def advance(fraction: float, done: int = number) -> None:
                scan.advance((done + fraction) / len(self.storages))

            def damage(words: str, name: str = name) -> None:
                scan.damage(f"has a file, {name}, that {words}" if name else words)

            yield from storage.batches(replace(scan, advance=advance, damage=damage))
        scan.advance(1)

    def _open_folder(self, folder: Path, listed: list[str] | None) -> None:
        present = [path.name for path in folder.iterdir() if _STORAGE_NAME.fullmatch(path.name)]
        present.sort(key=by_numbers)
        if not listed:
            self._faults.append("has no list of its files, as when a recorder is killed")
        names = listed or present
        self.unlisted = [name for name in present if name not in names]
        for name in names:
            try:
                if not (folder / name).is_file():
                    raise InputError("is missing. Put it back, or name a .db3 or .mcap file itself")
                self._add(folder / name, name)
            except EvtoolsError as error:
                self._faults.append(f"has a file, {name}, that {error}")
        if not self.storages:
            raise InputError(self._faults[-1] if names else "has no .db3 or .mcap file with it")

    def _add(self, path: Path, name: str) -> None:
        if Source(path).head(len(ZSTD_MAGIC)) == ZSTD_MAGIC:
            with zstd.open(path) as file:
                path = self._copy(file)
        head = Source(path).head(len(sqlite.MAGIC))
        if head.startswith(bag.MAGIC):
            self.storages.append(bag.BagStorage(path))
        elif head.startswith(mcap.MAGIC):
            self.storages.append(mcap.McapStorage(path))
        elif head == sqlite.MAGIC:
            self.storages.append(sqlite.SqliteStorage(path, self._scratch_path))
        elif re.match(rb"#ROSBAG V1\.\d\n", head):
            raise InputError("is a bag from before version 2.0. Update it with `rosbag fix`")
        else:
            raise InputError(f"is cut short or no bag: it opens with {head!r}")
        self._names.append(name)

    def _scratch_path(self) -> Path:
        return Path(self._scratch.enter_context(tempfile.TemporaryDirectory()), "bag")

    def _copy(self, file: Any) -> Path:
        path = self._scratch_path()
        try:
            # What a cut leaves out is missed again, and reported, when the copy is read.
            with path.open("wb") as copy, suppress(EOFError, zstd.ZstdError):
                shutil.copyfileobj(file, copy)
        except OSError as error:
            raise InputError(
                f"needs a temporary copy, which {tempfile.gettempdir()} cannot hold "
                f"({error.strerror}). Set TMPDIR to a folder with room"
            ) from error
        return path


def _listed_names(source: Source) -> list[str] | None:
    """The files that metadata.yaml lists, unless it is damaged. All else is in those files."""
    from ruamel.yaml import YAML, YAMLError

    if not source.is_file:
        raise InputError("only describes a ROS 2 bag. Name the bag's folder")
    text = source.head(MAX_METADATA_BYTES + 1)
    if len(text) > MAX_METADATA_BYTES:
        raise LimitError(f"is longer than the limit of {MAX_METADATA_BYTES:,} bytes")
    # Parsing the rest would take longer than reading a small bag.
    entry = re.search(rb"^( +)relative_file_paths:.*\n(?:\1[ -].*\n|\s*\n)*", text + b"\n", re.M)
    try:
        paths = YAML(typ="base").load(entry[0])["relative_file_paths"] if entry else None
    except YAMLError, RecursionError, LookupError, TypeError, ValueError:
        return None
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        return None
    # Early versions put the folder's name before each, with either kind of slash.
    return list(dict.fromkeys(PureWindowsPath(path).name for path in paths))
