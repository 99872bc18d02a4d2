"""Prophesee HDF5: a table of events, usually in ECF chunks, a table of triggers, and an index."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US, Size
from evtools.core.reader import Device, Hints, Packet, Request
from evtools.core.samples import Triggers
from evtools.core.source import Source
from evtools.formats.hdf5.attributes import text_attributes
from evtools.formats.hdf5.base import Hdf5Reader, parsing, text_of
from evtools.formats.hdf5.chunks import ChunkReader
from evtools.formats.prophesee import ecf
from evtools.formats.prophesee.header import parse_integer

_EVENTS, _INDEX, _TRIGGERS = "CD/events", "CD/indexes", "EXT_TRIGGER/events"
_ECF_FILTER = 0x8ECF
_BATCH_ROWS = 2**16


class PropheseeHdf5Reader(Hdf5Reader):
    format = "prophesee-hdf5"

    def __init__(self, source: Source, hints: Hints, file: h5py.File) -> None:
        super().__init__(source, hints, file)
        with parsing():
            metadata = text_attributes(file)
            self.devices = [Device(_stated_size(metadata), (), metadata)]
            self._events = _table(file, _EVENTS, ("t", "x", "y", "p"))
            settings = self._events.id.get_create_plist()
            filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
            self._is_ecf = filters == [_ECF_FILTER]
            self._has_triggers = _TRIGGERS in file and len(file[_TRIGGERS]) > 0

    def may_hold(self, kind: type) -> bool:
        return kind is Events or (kind is Triggers and self._has_triggers)

    def unread(self) -> list[str]:
        self._check_open()
        found: list[str] = []

        def visit(name: str, node: object) -> None:
            is_known = name in (_EVENTS, _INDEX, _TRIGGERS, "EXT_TRIGGER/indexes")
            if isinstance(node, h5py.Dataset) and node.size and not is_known:
                found.append(text_of(name))

        with parsing():
            self._file.visititems(visit)
        return found

    def packets(self, request: Request) -> Iterator[Packet]:
        self._check_open()
        with parsing():
            if Triggers in request.kinds and self._has_triggers:
                table = _table(self._file, _TRIGGERS, ("t", "p", "id"))
                for rows in _batches(ChunkReader(table), 0, lambda fraction: None):
                    yield Triggers.from_edges(rows["t"], rows["p"] > 0, rows["id"])
            if Events in request.kinds:
                first = self._first_row(request.start_us - self.max_disorder_us)
                for events in self._events_from(first, request):
                    yield events
                    self._check_open()

    def _first_row(self, t_us: int) -> int:
        """A row before which every event is earlier than this, by the index."""
        if t_us <= -FOREVER_US:
            return 0
        try:
            with parsing():
                index = _table(self._file, _INDEX, ("id", "ts"))
                offset_us = int(text_attributes(index)["offset"])
                # The first entry is a placeholder.
                after = bisect_left(index, t_us + offset_us, 1, key=lambda entry: int(entry["ts"]))
                row, indexed_us = int(index[after - 1]["id"]), int(index[after - 1]["ts"])
                faults: list[str] = []
                batches = self._events_from(row, Request(0, (Events,), damage=faults.append))
                # A program that cut or shifted the events may have left the old index behind.
                found_us = next((int(events.t[0]) for events in batches if len(events)), None)
        except InputError:
            return 0
        return row if row > 0 and found_us == indexed_us - offset_us and not faults else 0

    def _events_from(self, first: int, request: Request) -> Iterator[Events]:
        if self._is_ecf:
            return _decoded(self._events, first, request)
        batches = _batches(ChunkReader(self._events), first, request.advance)
        return (Events(rows["t"], rows["x"], rows["y"], rows["p"]) for rows in batches)


def _table(file: h5py.File, name: str, fields: tuple[str, ...]) -> h5py.Dataset:
    table = file[name]
    is_table = isinstance(table, h5py.Dataset) and table.ndim == 1 and not table.dtype.hasobject
    names = (table.dtype.names or ()) if is_table else ()
    if not all(field in names and table.dtype[field].kind in "biu" for field in fields):
        raise InputError(f"{name} must be a table of the whole numbers {', '.join(fields)}")
    return table


def _stated_size(metadata: dict[str, str]) -> Size | None:
    options = dict(re.findall(r"(width|height)=([^;]*)", metadata.get("format", "")))
    if metadata.get("geometry"):
        options["width"], _, options["height"] = metadata["geometry"].lower().partition("x")
    if len(options) < 2:
        return None
    return parse_integer("width", options["width"]), parse_integer("height", options["height"])


def _batches(table: ChunkReader, first: int, advance: Callable[[float], None]) -> Iterator[Array]:
    # Whole chunks, so that none is decompressed twice.
    step = max(_BATCH_ROWS - _BATCH_ROWS % table.chunk_rows, table.chunk_rows)
    for start in range(first - first % table.chunk_rows, len(table), step):
        stop = min(start + step, len(table))
        advance(stop / len(table))
        yield table.read(max(start, first), stop)


def _decoded(table: h5py.Dataset, first: int, request: Request) -> Iterator[Events]:
    """The events of ECF chunks from one row on. HDF5 only finds the chunks, and needs no plugin."""
    (chunk_rows,), stored = table.chunks, table.id
    if chunk_rows > ecf.MAX_CHUNK_EVENTS:
        raise LimitError(f"has chunks of {chunk_rows:,} events, more than ECF can hold")
    n_rows = min(len(table), stored.get_num_chunks() * chunk_rows)
    buffer = np.empty(ecf.MAX_CHUNK_BYTES, np.uint8)
    step = max(_BATCH_ROWS // chunk_rows, 1) * chunk_rows
    for start in range(first - first % chunk_rows, n_rows, step):
        stop = min(start + step, n_rows)
        room, n_events = Events.empty(stop - start + chunk_rows + ecf.SLACK), 0
        for row in range(start, stop, chunk_rows):
            n_wanted = min(chunk_rows, n_rows - row)
            if _decode_chunk(table, row, buffer, room, n_events) >= n_wanted:
                n_events += n_wanted
            else:
                request.damage(f"has a damaged chunk, and lacks {n_wanted:,} events after {row:,}")
        request.advance(stop / n_rows)
        yield room[max(first - start, 0) : n_events]
    if n_rows < len(table):
        request.damage(f"is cut short after {n_rows:,} of its {len(table):,} events")


def _decode_chunk(table: h5py.Dataset, row: int, buffer: Array, room: Events, first: int) -> int:
    """The number of events written from `first` on, which is 0 for a damaged chunk."""
    try:
        is_plain, chunk = table.id.read_direct_chunk((row,), out=buffer)
    except OSError, RuntimeError, ValueError:
        return 0
    if not is_plain:
        return ecf.decode_into(chunk, room, first)
    # HDF5 stores a chunk as it is where the writer lacks the filter.
    rows = np.frombuffer(chunk, table.dtype)[: len(room) - first]
    events = Events(rows["t"], rows["x"], rows["y"], rows["p"])
    for name, column in events.columns().items():
        getattr(room, name)[first : first + len(events)] = column
    return len(events)
