"""Parquet, with a column for each of t, x, y and p."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from evtools.core.columns import rebatch
from evtools.core.events import Events
from evtools.core.reader import Device, Hints, Reader, Request, Surveyed
from evtools.core.source import Source
from evtools.core.track import Track
from evtools.formats.arrays import arrow
from evtools.formats.tables import STORED_TYPES, stated_size, stored_columns

_BATCH_ROWS = 2**17
_GROUP_ROWS = 2**20
_TITLE = "Parquet"


class ParquetReader(Reader):
    format = "parquet"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with arrow.parsing(_TITLE):
            with self._open() as file:
                self._schema = pq.ParquetFile(file).schema_arrow
            sample = self._batches(Request(0, (Events,)), None)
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
        fetched = (
            arrow.fetched(batch, list(map(batch.schema.names.index, names)))
            for batch in self._batches(request, names)
        )
        with arrow.parsing(_TITLE):
            yield from self._layout.read(fetched, request.threads, self.max_disorder_us)

    def _open(self) -> BinaryIO:
        # Arrow's own file needs no interpreter lock, which its threads would wait for.
        return pa.OSFile(bytes(self.path)) if self.source.is_file else self.source.open_seekable()

    def _batches(self, request: Request, names: list[str] | None) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            table = pq.ParquetFile(
                file, pre_buffer=False, buffer_size=2**20, page_checksum_verification=True
            )
            n_read = 0
            for batch in table.iter_batches(
                _BATCH_ROWS, columns=names, use_threads=request.threads > 1
            ):
                n_read += len(batch)
                request.advance(n_read / max(table.metadata.num_rows, n_read, 1))
                yield batch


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
