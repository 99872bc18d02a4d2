"""`voxelize` and `render`: an array for each window of a recording, written as a stream."""

import math
import threading
from array import array
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError, reading
from evtools.core.limits import check_cells
from evtools.core.output import publishing
from evtools.core.parallel import batches, ordered_map
from evtools.core.progress import Progress, silent
from evtools.core.recording import Recording, printable
from evtools.core.version import __version__
from evtools.core.window import Window
from evtools.formats.sinks.base import Content, Sink
from evtools.formats.sinks.registry import sink_for
from evtools.ops.representations import EventImage, Representation, StackedHistogram, VoxelGrid
from evtools.ops.windows import Windows
from evtools.tasks.opening import AnyPath, Selection, open_recording
from evtools.tasks.windowing import Cutter, timestamp_file

# A thread takes about a millisecond of work at a time, counted in cells.
_BATCH_CELLS = 2**21
_CELLS_PER_EVENT = 16
_CELLS_PER_WINDOW = 2**14
_REAL_TIME_FPS = (1.0, 50.0)
_COUNT_FPS = 20.0


def voxelize(
    source: AnyPath,
    output: AnyPath,
    representation: VoxelGrid | StackedHistogram = VoxelGrid(),
    windows: Windows = Windows(),
    *,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> int:
    """Write a grid for each window to `.h5` or `.npy`, and return the number of windows."""
    return _write(source, output, representation, windows, None, force, progress, selection)


def render(  # type: ignore[misc]  # `fps` is the output's.
    source: AnyPath,
    output: AnyPath,
    image: EventImage = EventImage(),
    windows: Windows = Windows(),
    *,
    fps: float | None = None,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> int:
    """Write an image for each window, and return the number of windows.

    `output` is `.h5`, `.npy`, `.gif`, `.mp4`, or a folder for PNGs. Videos play in real time,
    as far as 1 to 50 frames a second allow, unless `fps` is given.
    """
    return _write(source, output, image, windows, fps, force, progress, cast(Selection, selection))


def _write(
    source: AnyPath,
    output: AnyPath,
    representation: Representation,
    windows: Windows,
    fps: float | None,
    force: bool,
    progress: Progress,
    selection: Selection,
) -> int:
    if not isinstance(representation, Representation):
        raise TypeError("the third argument is the representation; give windows as windows=...")
    image = representation if isinstance(representation, EventImage) else None
    target = sink_for(output, allow_pictures=image is not None)
    if fps is not None and not target.timed:
        raise SettingsError("--fps goes with a .gif or .mp4 output")
    with ExitStack() as resources:
        recording = resources.enter_context(open_recording(source, **selection))
        inputs = filter(None, [*recording.inputs, timestamp_file(windows)])
        with_frames = image is not None and image.style == "overlay"
        cutter = Cutter(recording, windows, with_frames, progress)
        path = resources.enter_context(
            publishing(Path(output), force=force, inputs=list(inputs), owns=target.owns)
        )
        painter = _Painter(recording, representation, image if target.pictures else None)
        content = Content(
            "frames" if image else "voxels",
            painter.shape,
            representation.array_type,
            _settings(recording, representation, windows),
            _playback_fps(windows, cutter.times) if fps is None else fps,
        )
        sink = target.load()(path, content, resources)
        table = painter.paint_all(cutter, sink)
        if not table:
            raise InputError(
                f"{recording.path}: is too short for one whole window. Leave out --drop-last"
            )
        sink.finish(table)
    return len(table["t_start"])


class _Painter:
    """Draws and encodes windows on threads, each of which reuses one array."""

    def __init__(
        self, recording: Recording, representation: Representation, viewed: EventImage | None
    ) -> None:
        self._recording = recording
        self._representation = representation
        self._viewed = viewed
        self._size = recording.size
        self._scratch = threading.local()
        channels = representation.stacked_channels(recording.bands)
        with reading(recording.path):
            check_cells((*channels, *self._size[::-1]))
        self.shape = (*((3,) if viewed and channels else channels), *self._size[::-1])

    def paint_all(self, cutter: Cutter, sink: Sink) -> dict[str, Array]:
        """Fill the sink, and return the table of windows."""
        table: dict[str, array[int]] = defaultdict(lambda: array("q"))
        fixed_cost = math.prod(self.shape) + _CELLS_PER_WINDOW

        def cost(job: tuple[int, Window]) -> int:
            return fixed_cost + _CELLS_PER_EVENT * len(job[1].events)

        def paint_batch(batch: list[tuple[int, Window]]) -> list[tuple[dict[str, int], Any]]:
            return [(_row(window), self._paint(number, window, sink)) for number, window in batch]

        jobs = batches(enumerate(cutter), cost, _BATCH_CELLS)
        # Closed here, so that no thread is still writing when the sink closes.
        with closing(ordered_map(paint_batch, jobs, self._recording.threads)) as results:
            for painted in results:
                for row, encoded in painted:
                    sink.write(encoded)
                    for name, value in row.items():
                        table[name].append(value)
        return {name: np.array(column, np.int64) for name, column in table.items()}

    def _paint(self, number: int, window: Window, sink: Sink) -> Any:
        if not len(window.events) and window.frame is None:
            return sink.encode_zeros(number)
        bands = self._recording.bands
        with reading(self._recording.path):
            reused = getattr(self._scratch, "array", None)
            drawn = self._representation.draw(window, self._size, bands, reused)
        self._scratch.array = drawn
        return sink.encode(
            number, self._viewed.for_viewing(drawn, bands) if self._viewed else drawn
        )


def _row(window: Window) -> dict[str, int]:
    row = {"t_start": window.t_start, "t_end": window.t_end, "n_events": len(window.events)}
    return row if window.t_anchor is None else row | {"t_anchor": window.t_anchor}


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
