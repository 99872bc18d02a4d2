"""Where a recording's bytes come from: a file, or a stream that passes only once."""

import io
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import IO, Any, BinaryIO

from evtools.core.errors import InputError

_COPY_BYTES = 2**20
_LEAST_HEAD_BYTES = 2**12


class Source:
    """A plain file. `path` names the source in messages."""

    is_file = True
    """Whether `path` itself holds these bytes, so that a library may open it."""
    ended_early = False
    """Set once a wrapper, such as gzip, has found that its data is cut short."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        """The recording's own file name, without that of any wrapper."""
        # How much was asked for, and what came.
        self._head = 0, b""

    @cached_property
    def n_bytes(self) -> int | None:
        """The stored length, which a stream does not tell."""
        return self.path.stat().st_size

    @property
    def files(self) -> list[Path]:
        """What an output must not replace."""
        # Standard input may be a file that the shell opened.
        return [path for path in (self.path, Path("/dev/stdin")) if path.is_file()][:1]

    def open(self, last: bool = False) -> BinaryIO:
        """The bytes from the start, to read in order. `last` promises that no pass follows."""
        return self.path.open("rb")

    def open_seekable(self) -> BinaryIO:
        return self.open()

    def head(self, n_bytes: int) -> bytes:
        if n_bytes > self._head[0]:
            length = max(n_bytes, _LEAST_HEAD_BYTES)
            with self.open() as file:
                self._head = length, file.read(length)
        return self._head[1][:n_bytes]

    def fraction(self, file: BinaryIO) -> float:
        """How much of the source one of its open files has read, or 0 if that is unknown."""
        n_bytes = self.n_bytes
        return file.tell() / n_bytes if n_bytes else 0.0

    def beside(self, name: str) -> Traversable | None:
        """A file that comes with the recording, by its path from the recording's folder."""
        return self.path.parent / name if (self.path.parent / name).is_file() else None

    def close(self) -> None:
        pass


class Folder(Source):
    """A recording that is stored as the files of a folder."""

    @cached_property
    def n_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.files)

    @property
    def files(self) -> list[Path]:
        return [path for path in self.path.iterdir() if path.is_file()]


def widen_pipe(file: IO[bytes]) -> None:
    """Linux's usual 64 kB would make the two ends wait for each other many times a chunk."""
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, _COPY_BYTES)


class Stream(Source):
    """A pipe. What a later pass may need again is kept in a temporary file that has no name."""

    is_file = False

    def __init__(self, path: Path, pipe: IO[bytes], close: Callable[[], None] = lambda: None):
        super().__init__(path)
        widen_pipe(pipe)
        self._pipe: Any = pipe
        self._close_pipe = close
        self._copy: Any = tempfile.SpooledTemporaryFile(4 * _COPY_BYTES)  # noqa: SIM115
        self._n_copied = self._n_taken = 0
        self._n_keepers = 0

    @cached_property
    def n_bytes(self) -> None:
        return None

    def open(self, last: bool = False) -> BinaryIO:
        return io.BufferedReader(_Cursor(self, keeps=not last))

    def close(self) -> None:
        self._copy.close()
        self._close_pipe()

    def _read_at(self, position: int, target: memoryview) -> int:
        if self._n_copied <= position < self._n_taken or not self._reach(position):
            return self._missed(position)
        if position < self._n_copied:
            self._copy.seek(position)
            return int(self._copy.readinto(target[: self._n_copied - position]))
        return self._take(target, self._pipe.readinto1)

    def _missed(self, position: int) -> int:
        if position < self._n_taken:
            raise InputError("is a stream, and was already read. Call `rereadable()` first")
        return 0

    def _reach(self, position: float) -> bool:
        """Take bytes from the pipe up to a position, and tell whether it has that many."""
        scrap = memoryview(bytearray(_COPY_BYTES if self._n_taken < position else 0))
        while self._n_taken < position:
            length = int(min(position - self._n_taken, _COPY_BYTES))
            if not self._take(scrap[:length], self._pipe.readinto):
                return False
        return True

    def _take(self, target: memoryview, read_into: Callable[[memoryview], int]) -> int:
        n_bytes = read_into(target)
        if self._n_keepers and self._n_copied == self._n_taken:
            try:
                self._copy.seek(self._n_copied)
                self._copy.write(target[:n_bytes])
                self._copy.flush()
            except OSError as error:
                raise InputError(
                    f"needs a temporary copy, which {tempfile.gettempdir()} cannot hold "
                    f"({error.strerror}). Set TMPDIR to a folder with room"
                ) from error
            self._n_copied += n_bytes
        self._n_taken += n_bytes
        return n_bytes


class _Cursor(io.RawIOBase):
    def __init__(self, stream: Stream, keeps: bool) -> None:
        self._stream = stream
        self._keeps = keeps
        self._position = 0
        stream._n_keepers += keeps

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        n_bytes = self._stream._read_at(self._position, memoryview(target).cast("B"))
        self._position += n_bytes
        return n_bytes

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            self._stream._reach(float("inf"))
        position = offset + (0, self._position, self._stream._n_taken)[whence]
        if position < 0:
            raise OSError("an offset points before the start")
        self._position = position
        return position

    def close(self) -> None:
        if not self.closed:
            self._stream._n_keepers -= self._keeps
        super().close()
