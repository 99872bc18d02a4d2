"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from evtools.core.errors import OutputError

_OPEN_FILES = "/proc/self/fd"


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
        check_output(output, force=force, inputs=inputs, owns=owns)
        # Resolved, so that a link to another disk is written through and not replaced.
        target = Path(os.path.realpath(output))
        with _folder_made(target.parent), ExitStack() as resources:
            unnamed = None if owns else _unnamed_file(target.parent, resources)
            staged = _staging_folder(target.parent, resources) / "new" if unnamed is None else None
            yield staged or Path(f"{_OPEN_FILES}/{unnamed}")
            check_output(output, force=force, owns=owns)
            if staged is None:
                staged = _staging_folder(target.parent, resources) / "new"
                # With a folder's descriptor, Python calls linkat, which follows the link.
                os.link(f"{_OPEN_FILES}/{unnamed}", staged, src_dir_fd=unnamed)
            if target.is_dir():
                target.rename(staged.with_name("old"))
            staged.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"{output}: cannot be written: {cause}") from error


@contextmanager
def _folder_made(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, and remove them again after a failure."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        with suppress(OSError):
            for each in missing:
                each.rmdir()
        raise


def _unnamed_file(folder: Path, resources: ExitStack) -> int | None:
    """A file that even a killed process cannot leave behind, where the system has such files."""
    if not hasattr(os, "O_TMPFILE") or not Path(_OPEN_FILES).is_dir():
        return None
    try:
        descriptor = os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    except OSError:
        return None
    resources.callback(os.close, descriptor)
    return descriptor


def _staging_folder(folder: Path, resources: ExitStack) -> Path:
    staging = tempfile.mkdtemp(prefix=".evtools-", suffix=".partial", dir=folder)
    resources.callback(shutil.rmtree, staging, ignore_errors=True)
    return Path(staging)


@contextmanager
def publishing_file(output: Path, *, force: bool, inputs: Iterable[Path]) -> Iterator[BinaryIO]:
    with publishing(output, force=force, inputs=inputs) as path:
        # Emptying the unnamed file would make ext4 flush it on closing.
        mode: Literal["r+b", "wb"] = "r+b" if path.exists() else "wb"
        with path.open(mode) as file:
            yield file


def check_output(
    output: Path,
    *,
    force: bool,
    inputs: Iterable[Path] = (),
    owns: Callable[[str], bool] | None = None,
) -> None:
    """Refuse an output that `publishing` would refuse."""
    if not output.exists():
        return
    if any(source.exists() and output.samefile(source) for source in inputs):
        raise OutputError(f"{output}: is also an input. Name another output")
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
