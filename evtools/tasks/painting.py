"""Drawing and encoding windows on threads."""

import math
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import reading
from evtools.core.limits import check_cells
from evtools.core.parallel import batches, ordered_map
from evtools.core.picking import Wanted
from evtools.core.recording import Recording
from evtools.core.samples import Frame
from evtools.core.window import Window
from evtools.formats.sinks.base import Sink
from evtools.ops.colour import Levels, to_rgb
from evtools.ops.representations import EventImage, Representation
from evtools.tasks.framing import shown_channels

if TYPE_CHECKING:
    from evtools.tasks.marking import Marker

# A thread takes about a millisecond of work at a time, counted in cells.
_BATCH_CELLS = 2**21
_CELLS_PER_EVENT = 16
_CELLS_PER_WINDOW = 2**14
# A window's number, the window, and the labelled time that it shows.
_Job = tuple[int, Window, int | None]


class Painter:
    """Each thread reuses one array."""

    def __init__(
        self,
        recording: Recording,
        representation: Representation,
        viewed: EventImage | None,
        marker: Marker | None = None,
        framed: Recording | None = None,
        frame_bands: Wanted | None = None,
        levels: Levels | None = None,
    ) -> None:
        self._recording = recording
        self._representation = representation
        self._viewed = viewed
        self._marker = marker
        self._camera = (framed or recording).camera
        self._frame_bands, self._levels = frame_bands, levels
        self._size = recording.size
        self._scratch = threading.local()
        # Short windows share a frame.
        self._shown = lru_cache(maxsize=recording.threads)(self._as_shown)
        channels = representation.stacked_channels(recording.bands)
        with reading(recording.path):
            check_cells((*channels, *self._size[::-1]))
        self.shape = (*((3,) if viewed and channels else channels), *self._size[::-1])

    def paint_all(self, windows: Iterable[Window], sink: Sink) -> dict[str, Array]:
        """Fill the sink, and return the table of windows."""
        table: dict[str, array[int]] = defaultdict(lambda: array("q"))
        fixed_cost = math.prod(self.shape) + _CELLS_PER_WINDOW

        def cost(job: _Job) -> int:
            return fixed_cost + _CELLS_PER_EVENT * len(job[1].events)

        def paint_batch(batch: list[_Job]) -> list[tuple[dict[str, int], Any]]:
            return [(_row(job[1]), self._paint(*job, sink)) for job in batch]

        numbered = (
            (number, window, self._marker.shown_time(window) if self._marker else None)
            for number, window in enumerate(windows)
        )
        jobs = batches(numbered, cost, _BATCH_CELLS)
        # Closed here, so that no thread is still writing when the sink closes.
        with closing(ordered_map(paint_batch, jobs, self._recording.threads)) as results:
            for painted in results:
                for row, encoded in painted:
                    sink.write(encoded)
                    for name, value in row.items():
                        table[name].append(value)
        return {name: np.array(column, np.int64) for name, column in table.items()}

    def _paint(self, number: int, window: Window, labelled_us: int | None, sink: Sink) -> Any:
        if not len(window.events) and window.frame is None and self._marker is None:
            return sink.encode_zeros(number)
        bands = self._recording.bands
        with reading(self._recording.path):
            if window.frame:
                window = replace(window, frame=self._shown(window.frame))
            reused = getattr(self._scratch, "array", None)
            drawn = self._representation.draw(window, self._size, bands, reused)
        self._scratch.array = drawn
        if self._viewed:
            drawn = self._viewed.for_viewing(drawn, bands)
        if self._marker is None:
            return sink.encode(number, drawn)
        if drawn.ndim == 3 and window.frame is None:
            # These events have the boxes' colours, and so give way.
            drawn >>= 1
        return sink.encode_marked(number, drawn, self._marker.marks(labelled_us))

    def _as_shown(self, frame: Frame) -> Frame:
        pixels = frame.pixels
        channels = shown_channels(self._camera, pixels.shape[2], self._frame_bands)
        if pixels.dtype == np.uint8 and channels == [0] and not self._levels:
            return replace(frame, pixels=pixels[..., :1])
        return replace(frame, pixels=to_rgb(pixels, channels, self._levels))


def _row(window: Window) -> dict[str, int]:
    row = {"t_start": window.t_start, "t_end": window.t_end, "n_events": len(window.events)}
    return row if window.t_anchor is None else row | {"t_anchor": window.t_anchor}
