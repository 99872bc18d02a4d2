"""Writing a packed recording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from evtools.core.columns import Array, Columns, Rebatcher
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.reader import Band, Packet
from evtools.core.samples import TRIGGER_KINDS, Boxes, Frame, Triggers
from evtools.core.track import Track
from evtools.core.version import __version__
from evtools.formats.hdf5.appending import BATCH_ROWS, CHUNK_ROWS, Appender
from evtools.formats.hdf5.chunks import create_file
from evtools.formats.packed import layout
from evtools.formats.packed.description import describe


def write(output: BinaryIO, tracks: Sequence[Track]) -> None:
    with create_file(Path(output.name)) as file:
        file.attrs[layout.VERSION_ATTRIBUTE] = layout.VERSION
        file.attrs["evtools_version"] = __version__
        for number, track in enumerate(tracks):
            group = file.create_group(f"device{number}")
            _DeviceWriter(group, track).write(track.packets())
            describe(group, track)


class _DeviceWriter:
    def __init__(self, group: h5py.Group, track: Track) -> None:
        self._source = track.source
        self._group = group
        self._threads = track.threads
        self._chunk_starts: dict[str, list[int]] = {
            layout.events_group(band): [] for band in track.bands or (None,)
        }
        self._frame_times: list[int] = []
        self._exposures: list[int] = []
        self._frame_form = ""

    def write(self, packets: Iterable[tuple[Band | None, Packet]]) -> None:
        Appender(self._group).append_all(self._batches(packets), self._threads)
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

    def _batches(self, packets: Iterable[tuple[Band | None, Packet]]) -> Iterator[dict[str, Array]]:
        # An event group exists even when it is empty, since it carries the resolution.
        yield from (leaves_of(name, Events.empty()) for name in self._chunk_starts)
        pending: dict[str, Rebatcher] = defaultdict(lambda: Rebatcher(BATCH_ROWS))
        for band, packet in packets:
            if isinstance(packet, Frame):
                self._list_frame(packet)
                yield {f"{layout.IMAGES}/frames": packet.pixels[np.newaxis]}
            elif isinstance(packet, Boxes):
                # Few, and they may hold text, which only h5py can store.
                for path, column in leaves_of(layout.TABLE_GROUPS[Boxes], packet).items():
                    self._group[path] = column
            else:
                name = layout.TABLE_GROUPS.get(type(packet)) or layout.events_group(band)
                yield from self._indexed(name, pending[name].push(packet))
        for name, rebatcher in pending.items():
            yield from self._indexed(name, rebatcher.flush())

    def _indexed(self, name: str, tables: Iterable[Columns]) -> Iterator[dict[str, Array]]:
        for table in tables:
            if name in self._chunk_starts:
                self._chunk_starts[name] += table.t[::CHUNK_ROWS].tolist()
            yield leaves_of(name, table)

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


def leaves_of(group: str, table: Columns) -> dict[str, Array]:
    columns = table.columns() | {"t": layout.to_seconds(table.t)}
    return {f"{group}/{layout.EVENT_LEAVES.get(key, key)}": value for key, value in columns.items()}
