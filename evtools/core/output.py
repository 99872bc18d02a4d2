"""Outputs that appear whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from evtools.core.errors import OutputError


@contextmanager
def publishing(
    output: Path,
    *,
    force: bool,
    inputs: Iterable[Path] = (),
    owns: Callable[[str], bool] | None = None,
) -> Iterator[Path]:
    """Give a path to write to, and move it to `output` if the block ends well.

    For a folder, `owns` tells the names that this kind of output consists of. A folder that
    holds anything else is never replaced.
    """
    try:
        if output.exists() and any(output.samefile(source) for source in inputs):
            raise OutputError(f"{output}: is also an input. Name another output")
        _check_replaceable(output, force, owns)
        # Resolved, so that a link to another disk is written through and not replaced.
        target = Path(os.path.realpath(output))
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".evtools-", suffix=".partial", dir=target.parent))
        try:
            yield staging / "new"
            _check_replaceable(output, force, owns)
            if target.is_dir():
                target.rename(staging / "old")
            (staging / "new").replace(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"{output}: cannot be written: {cause}") from error


@contextmanager
def opened_output(
    output: str | os.PathLike[str], *, force: bool, inputs: Iterable[Path]
) -> Iterator[BinaryIO]:
    """A file that is published if the block ends well, or standard output for `-`."""
    if os.fspath(output) != "-":
        with publishing(Path(output), force=force, inputs=inputs) as path, path.open("wb") as file:
            yield file
        return
    yield sys.stdout.buffer
    sys.stdout.buffer.flush()


def _check_replaceable(output: Path, force: bool, owns: Callable[[str], bool] | None) -> None:
    if not output.exists():
        return
    if owns is None and not output.is_file():
        raise OutputError(f"{output}: is not a plain file. Name a file to write")
    if owns is not None:
        if not output.is_dir():
            raise OutputError(f"{output}: is a file, not a folder. Name a new folder")
        if output.samefile("."):
            raise OutputError(f"{output}: is the current folder. Name a new folder")
        names = sorted(entry.name for entry in output.iterdir())
        if foreign := [name for name in names if not owns(name)]:
            raise OutputError(
                f"{output}: holds other files, such as {foreign[0]}. Name a new or empty folder"
            )
        if not names:
            return
    if not force:
        raise OutputError(f"{output}: already exists. Give --force to replace it")
