"""Writing an array for each window, as a stream."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evtools.core.choices import BoxColor
from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.labels import Labels
from evtools.core.output import publishing
from evtools.core.picking import Wanted
from evtools.core.progress import Progress
from evtools.core.recording import Recording, printable
from evtools.core.version import __version__
from evtools.formats.sinks.base import Content
from evtools.formats.sinks.registry import SinkFormat, sink_for
from evtools.ops.colour import Levels
from evtools.ops.representations import EventImage, Representation
from evtools.ops.windows import Windows
from evtools.tasks.opening import AnyPath
from evtools.tasks.painting import Painter
from evtools.tasks.windowing import Cutter, timestamp_file

_REAL_TIME_FPS = (1.0, 50.0)
_COUNT_FPS = 20.0


@dataclass(frozen=True)
class Extras:
    """What `render` has beyond `voxelize`."""

    fps: float | None = None
    frame_bands: Wanted | None = None
    levels: Levels | None = None
    labels: Labels | None = None
    label_files: tuple[Path, ...] = ()
    box_color: BoxColor = "source"


def target_for(output: AnyPath, representation: Representation) -> SinkFormat:
    if not isinstance(representation, Representation):
        raise TypeError("the third argument is the representation; give windows as windows=...")
    return sink_for(output, allow_pictures=isinstance(representation, EventImage))


def is_frames(representation: Representation) -> bool:
    return isinstance(representation, EventImage) and representation.style == "frames"


def write_windows(
    recording: Recording,
    output: AnyPath,
    representation: Representation,
    windows: Windows,
    extras: Extras,
    force: bool,
    progress: Progress,
) -> int:
    target = target_for(output, representation)
    image = representation if isinstance(representation, EventImage) else None
    inputs = filter(None, [*recording.inputs, timestamp_file(windows), *extras.label_files])
    with_frames = image is not None and image.shows_frames
    cutter = Cutter(recording, windows, with_frames, progress, not is_frames(representation))
    marker = None
    if extras.labels:
        from evtools.tasks.marking import Marker

        marker = Marker(recording, extras.labels, extras.box_color, cutter.frame_times())
    with ExitStack() as resources:
        path = resources.enter_context(
            publishing(Path(output), force=force, inputs=list(inputs), owns=target.owns)
        )
        viewed = image if target.pictures else None
        painter = Painter(
            recording,
            representation,
            viewed,
            marker,
            cutter.framed,
            extras.frame_bands,
            extras.levels,
        )
        content = Content(
            "frames" if image else "voxels",
            painter.shape,
            representation.array_type,
            _settings(recording, representation, windows),
            _playback_fps(windows, cutter.times) if extras.fps is None else extras.fps,
        )
        sink = target.load()(path, content, resources)
        table = painter.paint_all(cutter, sink)
        if not table:
            raise InputError(
                f"{recording.path}: is too short for one whole window. Leave out --drop-last"
            )
        if marker:
            marker.report()
        sink.finish(table)
    return len(table["t_start"])


def _playback_fps(windows: Windows, times: Array | None) -> float:
    if times is not None and len(times) > 1:
        interval_us = max(float(np.median(np.diff(times))), 1)
    elif windows.count:
        return _COUNT_FPS
    else:
        interval_us = windows.step_us
    return float(np.clip(1e6 / interval_us, *_REAL_TIME_FPS))


def _band_names(recording: Recording) -> list[str] | None:
    names = [band.name or "" for band in recording.named_bands]
    return names if any(names) else None


def _settings(
    recording: Recording, representation: Representation, windows: Windows
) -> dict[str, object]:
    settings: dict[str, object] = {
        "evtools_version": __version__,
        "source": printable(recording.path.name),
        "device": recording.device,
        "bands": [band.channel for band in recording.bands] or None,
        "band_names": _band_names(recording),
        "width": recording.size[0],
        "height": recording.size[1],
        "representation": representation.name,
        **vars(representation),
        "count": windows.count,
        "duration_us": None if windows.count else windows.length_us,
        "drop_outside": recording.drop_outside,
    }
    if recording.is_clipped:
        settings["range_us"] = recording.start_us, recording.end_us
    if windows.at is None:
        settings["stride_us"] = None if windows.count else windows.step_us
        settings["drop_last"] = windows.drop_last
    else:
        path = timestamp_file(windows)
        named = windows.at if isinstance(windows.at, str) else "times"
        settings["at"] = printable(path.name) if path else named
        settings["anchor"] = windows.anchor
    return {name: value for name, value in settings.items() if value is not None}
