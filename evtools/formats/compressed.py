"""Recordings inside gzip, Zstandard or zip."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from contextlib import ExitStack
from functools import cached_property
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from isal import isal_zlib
from isal.igzip_lib import DECOMP_GZIP, IgzipDecompressor

from evtools.core.errors import InputError
from evtools.core.source import Source, Stream

# What each library raises for data that is damaged, encrypted or coded in an unknown way.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OverflowError)
_STEP_BYTES = 2**17
_ACCESSORY = re.compile(
    r"(/|\.(md|pdf|png|jpe?g|ya?ml|json|xml|bias|tmp_index))$|(^|/)(\.|__MACOSX/)"
    r"|(readme|licen[sc]e|calib|bias)[^/]*\.txt$|(^|/)(readme|licen[sc]e)$",
    re.IGNORECASE,
)


class _Compressed(Source):
    """Each pass decompresses anew. A reader that seeks gets a temporary copy."""

    is_file = False

    def __init__(self, outer: Source) -> None:
        super().__init__(outer.path)
        self._outer = outer
        self._copy: Stream | None = None
        self.name = PurePosixPath(outer.name).stem

    @cached_property
    def n_bytes(self) -> int | None:
        return self._outer.n_bytes

    def open(self, last: bool = False) -> BinaryIO:
        return io.BufferedReader(_Decompressing(self, last))

    def open_seekable(self) -> BinaryIO:
        if self._copy is None:
            file = self.open()
            self._copy = Stream(self.path, file, file.close)
            # All at once, in large writes, since a reader that seeks soon wants the end.
            with self._copy.open() as whole:
                whole.seek(0, io.SEEK_END)
        return self._copy.open()

    def fraction(self, file: BinaryIO) -> float:
        stored = getattr(getattr(file, "raw", None), "stored", None)
        return self._outer.fraction(stored) if stored else 0.0

    def beside(self, name: str) -> Traversable | None:
        return self._outer.beside(name)

    def close(self) -> None:
        if self._copy:
            self._copy.close()
        self._outer.close()

    def _stored(self, last: bool) -> BinaryIO:
        return self._outer.open(last)

    def _decoder(self, stored: BinaryIO) -> tuple[Any, tuple[type[Exception], ...]]:
        """The decompressed file, and the errors by which it reports damage."""
        raise NotImplementedError


class _Decompressing(io.RawIOBase):
    def __init__(self, source: _Compressed, last: bool) -> None:
        self._source = source
        self._resources = ExitStack()
        self.stored = self._resources.enter_context(source._stored(last))
        file, self._errors = source._decoder(self.stored)
        self._read: Callable[[int], bytes] = self._resources.enter_context(file).read1

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        try:
            data = self._read(min(len(target), _STEP_BYTES))
        except EOFError:
            self._source.ended_early = True
            return 0
        except self._errors as error:
            raise InputError(f"its compressed data is damaged ({error}). Copy it again") from error
        target[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._resources.close()
        super().close()


class Gzipped(_Compressed):
    def _decoder(self, stored: BinaryIO) -> tuple[Any, tuple[type[Exception], ...]]:
        return _GzipFile(stored), (isal_zlib.error,)  # type: ignore[return-value]


class _GzipFile(io.IOBase):
    """isal's own gzip file discards what it has decoded when it meets a cut."""

    def __init__(self, stored: BinaryIO) -> None:
        self._stored = stored
        self._member = IgzipDecompressor(DECOMP_GZIP)

    def read1(self, n_bytes: int) -> bytes:
        while True:
            data = b""
            if self._member.eof:
                data = (self._member.unused_data or self._stored.read(_STEP_BYTES)).lstrip(b"\0")
                if not data:
                    return b""
                self._member = IgzipDecompressor(DECOMP_GZIP)
            elif self._member.needs_input and not (data := self._stored.read(_STEP_BYTES)):
                raise EOFError
            if decoded := self._member.decompress(data, n_bytes):
                return decoded


class Zstandard(_Compressed):
    def _decoder(self, stored: BinaryIO) -> tuple[Any, tuple[type[Exception], ...]]:
        # As far back as `zstd --long` may refer.
        options = {int(zstd.DecompressionParameter.window_log_max): 31}
        return zstd.ZstdFile(stored, options=options), (zstd.ZstdError,)


class Zipped(_Compressed):
    """One member of an archive."""

    def __init__(self, outer: Source, archive: zipfile.ZipFile, member: str) -> None:
        super().__init__(outer)
        self._archive = archive
        self._member = PurePosixPath(member)
        self._names = set(archive.namelist())
        self.member = member
        self.name = self._member.name

    def beside(self, name: str) -> Traversable | None:
        member = str(self._member.parent / name)
        return zipfile.Path(self._archive, member) if member in self._names else None

    def _stored(self, last: bool) -> BinaryIO:
        return self._outer.open_seekable()

    def _decoder(self, stored: BinaryIO) -> tuple[Any, tuple[type[Exception], ...]]:
        try:
            return zipfile.ZipFile(stored).open(self.member), ZIP_ERRORS
        except ZIP_ERRORS as error:
            raise InputError(f"{self.member} cannot be unzipped ({error})") from error

    def close(self) -> None:
        close_archive(self._archive)
        super().close()


def open_archive(source: Source) -> zipfile.ZipFile:
    file = source.open_seekable()
    try:
        return zipfile.ZipFile(file)
    except ZIP_ERRORS as error:
        file.close()
        raise InputError(
            "is a zip archive that is cut short or damaged. Copy or write it again"
        ) from error


def close_archive(archive: zipfile.ZipFile) -> None:
    if archive.fp:
        archive.fp.close()


def unzipped(source: Source) -> Source:
    """The recording in an archive, or the archive itself if it is NPZ."""
    archive = open_archive(source)
    names = [name for name in archive.namelist() if not _ACCESSORY.search(name)]
    # RPG's archives hold more text, which is no recording.
    if any(PurePosixPath(name).name.lower() == "events.txt" for name in names):
        names = [name for name in names if "event" in PurePosixPath(name).name.lower()]
    is_npz = all(name.endswith(".npy") for name in archive.namelist())
    if len(names) == 1 and not is_npz:
        return Zipped(source, archive, names[0])
    close_archive(archive)
    if is_npz:
        return source
    names = archive.namelist() if len(names) < 2 else names
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise InputError("is a spreadsheet or another office document. Save it as CSV")
    listing = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
    raise InputError(
        f"is a zip archive of {len(names):,} files ({listing}). Unzip it, and name one"
    )
