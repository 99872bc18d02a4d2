"""The photographs in a folder, and whether an input suits the job."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evtools.core.errors import InputError
from evtools.core.recording import Recording
from evtools.core.samples import Frame
from evtools.formats.frames.folder import pictures_in
from evtools.formats.listing import files_in
from evtools.tasks.opening import holds_nothing


def photographs_in(folder: Path) -> list[Path]:
    """The pictures at any depth, or else the arrays."""
    return pictures_in(folder, recursive=True) or files_in(folder, {".npy"}, recursive=True)


def first_frames(frames: Iterator[Frame], recording: Recording, is_moved: bool) -> list[Frame]:
    """Takes the first two frames, or the only one if it is to be moved."""
    try:
        first = list(islice(frames, 2))
    except InputError as error:
        if recording.format != "frames":
            raise
        raise InputError(
            f"{error}. If they are separate photographs, give --motion saccade and -o out/"
        ) from error
    if not first:
        raise holds_nothing(recording, "frames")
    if len(first) == 1 and not is_moved:
        where = " between --start and --end" * recording.is_clipped
        raise InputError(
            f"{recording.path}: has one picture{where}, and events need motion. "
            "Give --motion saccade or --motion pan"
        )
    if len(first) > 1 and is_moved:
        raise InputError(
            f"{recording.path}: has several frames, and --motion moves one picture. Leave "
            "--motion out, or pick a frame with --start and --end"
        )
    return first
