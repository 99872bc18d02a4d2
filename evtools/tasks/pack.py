"""`pack`: recordings into one HDF5 file, a device for each camera."""

from collections.abc import Sequence
from os import PathLike
from typing import Unpack

from evtools.core.errors import SettingsError
from evtools.core.progress import Progress, silent
from evtools.formats.sinks.registry import extension
from evtools.formats.targets import TARGETS
from evtools.tasks.opening import AnyPath, Selection, open_devices
from evtools.tasks.writing import write_recordings


def pack(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> None:
    """Pack every camera of each source, or only the one that `device` names.

    Clocks are kept as they are. `start` and `end` count from the first camera's first event.
    """
    paths = [sources] if isinstance(sources, str | PathLike) else list(sources)
    if not paths:
        raise SettingsError("name at least one recording to pack")
    if extension(output) != "h5":
        raise SettingsError(f"{output}: the output must be a file that ends in .h5")
    with open_devices(paths, selection) as recordings:
        write_recordings(recordings, output, TARGETS["packed"], force=force, progress=progress)
