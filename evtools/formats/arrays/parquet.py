"""Parquet, with a column for each of t, x, y and p."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from evtools.core.columns import Array, rebatch
from evtools.core.events import Events
from evtools.core.reader import Device, Hints, Reader, Request, Surveyed
from evtools.core.source import Source
from evtools.core.track import Track
from evtools.formats.arrays import arrow
from evtools.formats.tables import STORED_TYPES, Fetched, stated_size, stored_columns

_BATCH_ROWS = 2**17
_GROUP_ROWS = 2**20
_MAX_GROUP_ROWS = 2**21
_TITLE = "Parquet"


class ParquetReader(Reader):
    format = "parquet"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with arrow.parsing(_TITLE):
            with self._open() as file:
                table = pq.ParquetFile(file)
                self._schema, self._metadata = table.schema_arrow, table.metadata
            sample = chain.from_iterable(map(self._batches, range(self._metadata.num_row_groups)))
            self._layout = arrow.layout_of(self._schema, sample, hints)
            self.devices = [Device(stated_size(arrow.facts_of(self._schema)))]

    def may_hold(self, kind: type) -> bool:
        return kind is Events

    def unread(self) -> list[str]:
        names, order = self._schema.names, self._layout.order
        return [f"column {name}" for place, name in enumerate(names) if place not in order]

    def packets(self, request: Request) -> Iterator[Surveyed]:
        if Events not in request.kinds:
            return
        names = [self._schema.names[place] for place in self._layout.order]
        with arrow.parsing(_TITLE):
            fetched = self._fetched(request, names)
            yield from self._layout.read(fetched, request, self.max_disorder_us)

    def _fetched(self, request: Request, names: list[str]) -> Iterator[Fetched]:
        def columns(batch: pa.RecordBatch) -> list[Array]:
            return [arrow.to_numpy(batch, batch.schema.names.index(name)) for name in names]

        def read_group(number: int) -> list[Array]:
            (batch,) = self._batches(number, names, _MAX_GROUP_ROWS)
            return columns(batch)

        n_groups = self._metadata.num_row_groups
        for number in range(n_groups):
            request.advance((number + 1) / n_groups)
            # A group of the usual size is a job for a thread, and any other is streamed.
            if (
                0 < self._metadata.row_group(number).num_rows <= _MAX_GROUP_ROWS
                and self.source.is_file
            ):
                yield partial(read_group, number)
            else:
                yield from (partial(columns, batch) for batch in self._batches(number, names))

    def _open(self) -> BinaryIO:
        # Arrow's own file needs no interpreter lock, which its threads would wait for.
        return pa.OSFile(bytes(self.path)) if self.source.is_file else self.source.open_seekable()

    def _batches(
        self, group: int, names: list[str] | None = None, n_rows: int = _BATCH_ROWS
    ) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            table = pq.ParquetFile(
                file,
                metadata=self._metadata,
                pre_buffer=False,
                buffer_size=2**20,
                page_checksum_verification=True,
            )
            yield from table.iter_batches(n_rows, [group], names, use_threads=False)


def write(file: BinaryIO, tracks: Sequence[Track]) -> None:
    (track,) = tracks
    sides = zip(("width", "height"), map(str, track.size() or ()), strict=False)
    schema = arrow.schema_of(STORED_TYPES, {"time_unit": "us", **dict(sides)})
    with pq.ParquetWriter(
        file,
        schema,
        compression="snappy",
        use_dictionary=False,
        column_encoding=dict.fromkeys(STORED_TYPES, "DELTA_BINARY_PACKED"),
        write_statistics=["t"],
        write_page_checksum=True,
    ) as writer:
        for events in rebatch(track.events(), _GROUP_ROWS):
            writer.write_batch(arrow.to_batch(stored_columns(events), schema))
