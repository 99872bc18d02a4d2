"""`convert`: a recording into another format."""

from typing import Unpack

from evtools.core.choices import TargetName
from evtools.core.progress import Progress, silent
from evtools.formats.targets import target_for
from evtools.tasks.opening import AnyPath, Selection, open_devices
from evtools.tasks.writing import Written, write_recordings


def convert(
    source: AnyPath,
    output: AnyPath,
    *,
    to: TargetName | None = None,
    zero_time: bool = False,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Written:
    """Write a recording in the format that `to` names, or else the output's extension.

    `-` is standard input or output. `zero_time` shifts all times so that the first event is at 0.
    """
    target = target_for(output, to)
    with open_devices([source], selection, stacked=not target.devices) as recordings:
        return write_recordings(
            recordings, output, target, force=force, progress=progress, zero_time=zero_time
        )
