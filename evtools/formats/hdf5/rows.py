"""Reading events, or a time range of them, from the rows of HDF5 datasets."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import FOREVER_US
from evtools.core.reader import Request, Surveyed
from evtools.formats.hdf5.chunks import ChunkReader
from evtools.formats.tables import Block, Layout, to_microseconds

_BATCH_ROWS = 2**18
_PROBES = 64


class Column(NamedTuple):
    """A whole dataset, or one field or column of it."""

    dataset: ChunkReader
    key: str | int | None = None

    def of(self, rows: Array) -> Array:
        if self.key is not None:
            return rows[self.key] if isinstance(self.key, str) else rows[:, self.key]
        if rows.size != len(rows):
            raise InputError(f"{self.dataset.name} must hold one number for each event")
        return rows.reshape(-1)

    def read(self, start: int, stop: int) -> Array:
        return self.of(self.dataset.read(start, stop))


def sample(columns: Sequence[Column]) -> Iterator[Block]:
    n_rows, step = len(columns[0].dataset), 2**14
    for start in range(0, n_rows, step):
        yield _fetch(columns, start, min(start + step, n_rows))()


def _fetch(columns: Sequence[Column], start: int, stop: int) -> Callable[[], Block]:
    fetched = {dataset: dataset.fetch(start, stop) for dataset in {c.dataset for c in columns}}

    def decode() -> Block:
        rows = {dataset: finish() for dataset, finish in fetched.items()}
        return [column.of(rows[column.dataset]) for column in columns]

    return decode


class EventRows:
    def __init__(self, columns: Sequence[Column], layout: Layout, max_disorder_us: int) -> None:
        self._columns = [columns[place] for place in layout.order]
        self._layout = layout
        self._max_disorder_us = max_disorder_us
        self._n_rows = len(columns[0].dataset)
        self._index: tuple[Array, int] | None = None

    def use_index(self, entries: Array, rows_per_entry: int) -> None:
        """Seek by the times of evenly spaced rows."""
        rows = range(0, self._n_rows, rows_per_entry)
        # A program that cut or shifted the events may have left the old index behind.
        if rows and len(entries) == len(rows):
            ends_agree = all(self._time_at(rows[end]) == entries[end] for end in (0, -1))
            self._index = (entries, rows_per_entry) if ends_agree else None

    def last_times(self) -> Array:
        """The last stored time, if there is one."""
        return self._columns[0].read(max(self._n_rows - 1, 0), self._n_rows)

    def events(self, request: Request) -> Iterator[Surveyed]:
        first, stop = self._rows(request.start_us, request.end_us)
        # Whole chunks, so that none is decompressed twice.
        chunk_rows = max(column.dataset.chunk_rows for column in self._columns)
        step = max(_BATCH_ROWS - _BATCH_ROWS % chunk_rows, chunk_rows)

        def fetched() -> Iterator[Callable[[], Block]]:
            for start in range(first - first % chunk_rows, stop, step):
                rows = max(start, first), min(start + step, stop)
                request.advance((rows[1] - first) / max(stop - first, 1))
                yield _fetch(self._columns, *rows)

        return self._layout.read(fetched(), request, self._max_disorder_us)

    def _rows(self, start_us: int, end_us: int) -> tuple[int, int]:
        """Rows that include all of the time range."""
        if self._index is not None:
            entries, step = self._index
            first, stop = entries.searchsorted([start_us, end_us]).tolist()
            return max(first - 1, 0) * step, min(stop * step, self._n_rows)
        if (start_us, end_us) == (-FOREVER_US, FOREVER_US) or not self._seems_sorted:
            return 0, self._n_rows
        # A row further each way, since a swapped pair in a sparse stream is far apart in time.
        return (
            0
            if start_us == -FOREVER_US
            else max(self._search(start_us - self._max_disorder_us) - 8, 0),
            self._n_rows
            if end_us == FOREVER_US
            else min(self._search(end_us + self._max_disorder_us) + 8, self._n_rows),
        )

    @cached_property
    def _seems_sorted(self) -> bool:
        """A search would miss part of a range where the clock resets or rolls over."""
        rows = np.linspace(0, self._n_rows - 1, min(_PROBES, self._n_rows), dtype=np.int64)
        steps = np.diff([self._time_at(row) for row in rows.tolist()])
        return bool((steps >= -self._max_disorder_us).all())

    def _search(self, t_us: int) -> int:
        return bisect_left(range(self._n_rows), t_us, key=self._time_at)

    def _time_at(self, row: int) -> int:
        stored = self._columns[0].read(row, row + 1)
        return int(to_microseconds(stored, self._layout.unit)[0]) + self._layout.offset_us
