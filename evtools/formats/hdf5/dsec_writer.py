"""HDF5 laid out as DSEC's event files are, in gzip so that no plugin is needed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from evtools.core.columns import Array, rebatch
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.track import Track
from evtools.core.units import format_seconds
from evtools.formats.clock import CLOCK_RANGE_US
from evtools.formats.hdf5.appending import BATCH_ROWS, Appender
from evtools.formats.hdf5.chunks import create_file
from evtools.formats.tables import stored_columns


def write(output: BinaryIO, tracks: Sequence[Track]) -> None:
    (track,) = tracks
    index = _MillisecondIndex(track.source)

    def batches() -> Iterator[dict[str, Array]]:
        yield _leaves(Events.empty(), 0)
        for events in rebatch(track.events(), BATCH_ROWS):
            index.add(events.t)
            yield _leaves(events, index.offset_us)

    with create_file(Path(output.name)) as file:
        Appender(file).append_all(batches(), track.threads)
        file["t_offset"] = np.int64(index.offset_us)
        file["ms_to_idx"] = index.entries()
        file.attrs.update(zip(("width", "height"), track.size() or (), strict=False))


def _leaves(events: Events, offset_us: int) -> dict[str, Array]:
    columns = stored_columns(events) | {"t": (events.t - offset_us).astype(np.uint32)}
    return {f"events/{name}": column for name, column in columns.items()}


class _MillisecondIndex:
    """For each millisecond since the first event, the first row at or after it."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._parts: list[Array] = []
        self._n_entries = self._n_rows = self.offset_us = 0

    def add(self, t: Array) -> None:
        self.offset_us = self.offset_us if self._n_rows else int(t[0])
        span_us = int(t[-1]) - self.offset_us
        if span_us >= CLOCK_RANGE_US:
            raise InputError(
                f"{self._source}: lasts {format_seconds(span_us)} or more, and DSEC's 32-bit times "
                "would wrap after 71 minutes. Cut it with --start and --end, or write packed HDF5"
            )
        milliseconds = np.arange(self._n_entries, span_us // 1000 + 1)
        self._parts.append(self._n_rows + t.searchsorted(self.offset_us + 1000 * milliseconds))
        self._n_entries += len(milliseconds)
        self._n_rows += len(t)

    def entries(self) -> Array:
        # The last entry lets a reader end a window in the last millisecond.
        return np.concatenate([*self._parts, [self._n_rows]]).astype(np.uint64)
