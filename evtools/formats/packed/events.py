"""Reading a time range from one event group of a packed recording."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

import h5py

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US
from evtools.core.parallel import ordered_map
from evtools.core.reader import Request
from evtools.formats.hdf5_chunks import ChunkReader
from evtools.formats.packed import layout

_BATCH_ROWS = 2**17


class EventGroup:
    def __init__(self, leaves: dict[str, ChunkReader], index: h5py.Dataset | None) -> None:
        self._leaves = {column: leaves[name] for column, name in layout.EVENT_LEAVES.items()}
        self._times = self._leaves["t"]
        self._index: Array | None = None
        if index is not None:
            self._events_per_entry = int(index.attrs["events_per_entry"])
            rows, entries = range(0, len(self._times), self._events_per_entry), index[:]
            # A program that cut or shifted the events may have left the old index behind.
            if rows and len(entries) == len(rows):
                ends_agree = all(self._time_at(rows[end]) == entries[end] for end in (0, -1))
                self._index = entries if ends_agree else None

    def events(self, request: Request, max_disorder_us: int) -> Iterator[Events]:
        first, stop = self._rows(request.start_us, request.end_us, max_disorder_us)
        # Whole chunks, so that none is decompressed twice.
        step = max(_BATCH_ROWS - _BATCH_ROWS % self._times.chunk_rows, self._times.chunk_rows)

        def fetched() -> Iterator[dict[str, Callable[[], Array]]]:
            for start in range(first - first % self._times.chunk_rows, stop, step):
                rows = max(start, first), min(start + step, stop)
                request.advance((rows[1] - first) / max(stop - first, 1))
                yield {column: leaf.fetch(*rows) for column, leaf in self._leaves.items()}

        return ordered_map(_decode, fetched(), request.threads)

    def _rows(self, start_us: int, end_us: int, max_disorder_us: int) -> tuple[int, int]:
        """Rows that include all of the time range."""
        n_rows = len(self._times)
        if self._index is not None:
            first, stop = self._index.searchsorted([start_us, end_us]).tolist()
            step = self._events_per_entry
            return max(first - 1, 0) * step, min(stop * step, n_rows)
        return (
            0 if start_us == -FOREVER_US else self._search(start_us - max_disorder_us),
            n_rows if end_us == FOREVER_US else self._search(end_us + max_disorder_us),
        )

    def _search(self, t_us: int) -> int:
        return bisect_left(range(len(self._times)), t_us, key=self._time_at)

    def _time_at(self, row: int) -> int:
        return int(layout.to_microseconds(self._times.read(row, row + 1)).flat[0])


def _decode(fetched: dict[str, Callable[[], Array]]) -> Events:
    columns = {name: decode() for name, decode in fetched.items()}
    if any(column.size != len(column) for column in columns.values()):
        raise InputError("xs, ys, ts and ps must each hold one number per event")
    t, x, y, p = (columns[name].reshape(-1) for name in "txyp")
    return Events(layout.to_microseconds(t), x, y, p)
