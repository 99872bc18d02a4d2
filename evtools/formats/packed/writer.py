"""Writing a packed recording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import h5py
import numpy as np

from evtools.core.columns import Array, Columns, Rebatcher
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.core.parallel import ordered_map
from evtools.core.reader import Band, Packet
from evtools.core.samples import TRIGGER_KINDS, Boxes, Frame, Triggers
from evtools.core.track import Track
from evtools.core.version import __version__
from evtools.formats.hdf5_chunks import Chunk, ChunkWriter, compress, create_file
from evtools.formats.packed import layout

# Small enough that a training window costs little more to read than its own events.
CHUNK_ROWS = 2**14
_BATCH_ROWS = 16 * CHUNK_ROWS
# Above this many events per microsecond, times repeat whole, and shuffling hides that from gzip.
_REPEATING_TIMES = 2


class _Leaf(NamedTuple):
    """Compressed rows that continue a dataset."""

    path: str
    template: Array
    n_rows: int
    chunk_rows: int
    chunks: list[Chunk]


def write(output: BinaryIO, tracks: Sequence[Track]) -> None:
    with create_file(Path(output.name)) as file:
        file.attrs[layout.VERSION_ATTRIBUTE] = layout.VERSION
        file.attrs["evtools_version"] = __version__
        for number, track in enumerate(tracks):
            size = track.size()
            writer = _DeviceWriter(file.create_group(f"device{number}"), track)
            writer.write(track.packets())
            writer.describe(size, track.provenance, track.metadata)


class _DeviceWriter:
    def __init__(self, group: h5py.Group, track: Track) -> None:
        self._source = track.source
        self._group = group
        self._threads = track.threads
        tracks: Sequence[Band | None] = track.bands or [None]
        self._bands = {layout.events_group(band): band for band in tracks}
        self._datasets: dict[str, ChunkWriter] = {}
        self._chunk_starts: dict[str, list[int]] = {name: [] for name in self._bands}
        self._frame_times: list[int] = []
        self._exposures: list[int] = []
        self._frame_form = ""

    def write(self, packets: Iterable[tuple[Band | None, Packet]]) -> None:
        # An event group exists even when it is empty, since it carries the resolution.
        for name in self._bands:
            self._append(_compress_rows((name, Events.empty())))
        for leaves in ordered_map(_compress_rows, self._batches(packets), self._threads):
            self._append(leaves)
        for name, starts in self._chunk_starts.items():
            index = self._group.create_dataset(f"{layout.INDEX}/{name}", data=starts, dtype="<i8")
            index.attrs["events_per_entry"] = CHUNK_ROWS
        if self._frame_times:
            seconds = layout.to_seconds(np.array(self._frame_times, np.int64))
            self._group[f"{layout.IMAGES}/{layout.TIME}"] = seconds
        if any(self._exposures):
            self._group[layout.EXPOSURE] = np.array(self._exposures, np.int64)
        if triggers := self._group.get(layout.TABLE_GROUPS[Triggers]):
            triggers.attrs["kinds"] = TRIGGER_KINDS

    def describe(
        self, size: Size | None, provenance: Mapping[str, str], metadata: Mapping[str, str]
    ) -> None:
        for name, band in self._bands.items():
            attributes = self._group[name].attrs
            if size:
                attributes["resolution"] = size[::-1]
            if band and band.name is not None:
                attributes["name"] = band.name
            if band and band.wavelength_nm is not None:
                attributes["wavelength_nm"] = band.wavelength_nm
        self._group.attrs.update(provenance)
        fields = self._group.create_group(layout.METADATA).attrs
        fields.update({key: value for key, value in metadata.items() if key})

    def _batches(
        self, packets: Iterable[tuple[Band | None, Packet]]
    ) -> Iterator[tuple[str, Columns | Frame]]:
        pending: dict[str, Rebatcher] = defaultdict(lambda: Rebatcher(_BATCH_ROWS))
        for band, packet in packets:
            if isinstance(packet, Frame):
                self._list_frame(packet)
                yield layout.IMAGES, packet
            elif isinstance(packet, Boxes):
                # Few, and they may hold text, which only h5py can store.
                for path, column in _leaves(layout.TABLE_GROUPS[Boxes], packet).items():
                    self._group[path] = column
            else:
                name = layout.TABLE_GROUPS.get(type(packet)) or layout.events_group(band)
                yield from self._indexed(name, pending[name].push(packet))
        for name, rebatcher in pending.items():
            yield from self._indexed(name, rebatcher.flush())

    def _indexed(self, name: str, tables: Iterable[Columns]) -> Iterator[tuple[str, Columns]]:
        for table in tables:
            if name in self._chunk_starts:
                self._chunk_starts[name] += table.t[::CHUNK_ROWS].tolist()
            yield name, table

    def _list_frame(self, frame: Frame) -> None:
        form = f"{frame.pixels.dtype} {frame.pixels.shape}"
        if self._frame_form not in ("", form):
            raise InputError(
                f"{self._source}: frames change from {self._frame_form} to {form} "
                f"at t={frame.t} us. Pack the parts apart, with --start and --end"
            )
        self._frame_form = form
        self._frame_times.append(frame.t)
        self._exposures.append(frame.exposure_us)

    def _append(self, leaves: list[_Leaf]) -> None:
        for path, template, n_rows, chunk_rows, chunks in leaves:
            if path not in self._datasets:
                row_shape = template.shape[1:]
                self._datasets[path] = ChunkWriter(
                    self._group,
                    path,
                    row_shape,
                    template.dtype,
                    chunk_shape=(chunk_rows, *row_shape),
                    shuffle=template.itemsize > 1,
                )
            dataset = self._datasets[path]
            first_row = dataset.grow(n_rows)
            for number, chunk in enumerate(chunks):
                dataset.write(chunk, first_row + number * chunk_rows)


def _leaves(group: str, table: Columns) -> dict[str, Array]:
    columns = table.columns() | {"t": layout.to_seconds(table.t)}
    return {f"{group}/{layout.EVENT_LEAVES.get(key, key)}": value for key, value in columns.items()}


def _compress_rows(job: tuple[str, Columns | Frame]) -> list[_Leaf]:
    group, content = job
    if isinstance(content, Frame):
        return [_compress_leaf(f"{group}/frames", content.pixels[np.newaxis], 1)]
    return [_compress_leaf(*leaf, CHUNK_ROWS) for leaf in _leaves(group, content).items()]


def _compress_leaf(path: str, values: Array, chunk_rows: int) -> _Leaf:
    chunks = []
    is_time = path.endswith(f"/{layout.TIME}")
    for start in range(0, len(values), chunk_rows):
        rows = values[start : start + chunk_rows]
        repeating = is_time and len(rows) > _REPEATING_TIMES * 1e6 * (rows[-1] - rows[0])
        if len(rows) < chunk_rows:
            padding = np.zeros((chunk_rows - len(rows), *rows.shape[1:]), rows.dtype)
            rows = np.concatenate([rows, padding])
        chunks.append(compress(rows, shuffle=rows.itemsize > 1 and not repeating))
    return _Leaf(path, values[:0].copy(), len(values), chunk_rows, chunks)
