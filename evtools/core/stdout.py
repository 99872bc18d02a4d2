"""Standard output as the place of a recording."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from evtools.core.errors import OutputError

FAILURE_MARK = b"\xee" * 64
"""Ends the output of a job that failed. Other EVT2 and EVT3 decoders pass over these words."""
PRODUCER_FAILED = (
    "ends early, as the command that wrote it failed or was stopped. Run that command again"
)


def is_stdout(output: str | os.PathLike[str]) -> bool:
    return output == "-" or os.fspath(output) in ("/dev/stdout", "/dev/fd/1")


class _Unbuffered(io.RawIOBase):
    """Writes all that it is given, which Python's own does not if it is told not to buffer."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._file = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B") if len(data) else memoryview(b"")
        while rest:
            rest = rest[self._file.write(rest) or 0 :]
        return len(whole)


@contextmanager
def writing_stdout(marks_failure: bool) -> Iterator[BinaryIO]:
    """`marks_failure` is for a format whose reader could not otherwise tell that it is cut."""
    file = _Unbuffered()
    try:
        yield cast(BinaryIO, file)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"standard output cannot be written: {error.strerror}") from error
    except BaseException:
        if marks_failure and not sys.stdout.isatty():
            with suppress(OSError):
                file.write(FAILURE_MARK)
        raise
