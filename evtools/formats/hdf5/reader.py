"""Reading the HDF5 files of DSEC, MVSEC, M3ED, RVT, event_utils, v2e and their like."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import note
from evtools.core.events import Events
from evtools.core.limits import Size, check_cells, fits
from evtools.core.reader import Device, Hints, Packet, Request, Surveyed
from evtools.core.samples import Frame
from evtools.core.source import Source
from evtools.formats.hdf5.attributes import plain_attributes
from evtools.formats.hdf5.base import Hdf5Reader, parsing
from evtools.formats.hdf5.chunks import ChunkReader
from evtools.formats.hdf5.dialects import Camera, find_cameras, is_fact, list_datasets
from evtools.formats.hdf5.frames import stacked_frames
from evtools.formats.hdf5.rows import Column, EventRows, sample
from evtools.formats.tables import coarseness, layout_of, to_microseconds


class DialectReader(Hdf5Reader):
    def __init__(self, source: Source, hints: Hints, file: h5py.File) -> None:
        super().__init__(source, hints, file)
        datasets = dict(list_datasets(file))
        self._paths = list(datasets)
        self._cameras = find_cameras(file, datasets)
        self.format = self._cameras[0].dialect
        self._rows = [self._event_rows(c, hints) if c.events else None for c in self._cameras]
        self.devices = [
            Device(self._size(camera, rows), metadata=camera.metadata)
            for camera, rows in zip(self._cameras, self._rows, strict=True)
        ]

    def may_hold(self, kind: type) -> bool:
        return kind in (Events, Frame)

    def unread(self) -> list[str]:
        read = {path for c in self._cameras for path in (*c.events, c.frames, c.frame_times)}
        with parsing():
            groups = [n for n in ("images", "flow") if n not in read and len(self._file.get(n, ()))]
        return [path for path in self._paths if path not in read and not is_fact(path)] + groups

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        self._check_open()
        camera, rows = self._cameras[request.device], self._rows[request.device]
        with parsing():
            if Events in request.kinds and rows:
                yield from rows.events(request)
            if Frame in request.kinds and camera.frames:
                for frame in self._frames(camera, request):
                    is_bgr = camera.is_bgr and frame.pixels.shape[2] == 3
                    yield replace(frame, pixels=frame.pixels[..., ::-1].copy()) if is_bgr else frame

    def frame_times(self, device: int) -> Array:
        self._check_open()
        with parsing():
            return self._frame_times(self._cameras[device])

    def _event_rows(self, camera: Camera, hints: Hints) -> EventRows:
        datasets = [ChunkReader(self._file[path]) for path in camera.events]
        table = datasets[0]
        if len(datasets) > 1:
            columns = list(map(Column, datasets))
            names = [posixpath.basename(path) for path in camera.events]
            # Datasets have names and no order, so --columns has nothing to say of them.
            hints = replace(hints, columns=None)
        else:
            names = list(table.dtype.names or ())
            columns = [Column(table, key) for key in names or range(table.shape[1])]
        layout = layout_of(
            names or None, len(columns), sample(columns), hints, camera.facts, camera.order
        )
        rows = EventRows(columns, layout, self.max_disorder_us)
        if words := coarseness(rows.last_times(), layout.unit):
            note(f"{self.path} {words}")
        return rows

    def _size(self, camera: Camera, rows: EventRows | None) -> Size | None:
        if camera.frames and (frames := self._file[camera.frames]):
            is_stack = isinstance(frames, h5py.Dataset)
            first = frames.shape[1:] if is_stack else next((f.shape for f in frames.values()), None)
            camera = replace(camera, size=camera.size or (first and (first[1], first[0])))
        if camera.size or not camera.usual_size or not rows:
            return camera.size
        # Other cameras' recordings borrow these layouts.
        opening = next(rows.events(Request(0, (Events,))), None)
        return camera.usual_size if not opening or fits(opening.extent, camera.usual_size) else None

    def _frame_times(self, camera: Camera) -> Array:
        if camera.frame_times:
            times = ChunkReader(self._file[camera.frame_times]).read().reshape(-1)
            return to_microseconds(times, camera.frame_unit)
        images = self._file[camera.frames].values() if camera.frames else ()
        return to_microseconds(
            np.array([float(plain_attributes(each)["timestamp"]) for each in images]), "s"
        )

    def _frames(self, camera: Camera, request: Request) -> Iterator[Frame]:
        stored, times = self._file[camera.frames], self._frame_times(camera)
        if camera.frame_times:
            yield from stacked_frames(stored, times, request)
            return
        for name, t in zip(stored, times.tolist(), strict=True):
            if request.start_us <= t < request.end_us:
                check_cells(stored[name].shape)
                yield Frame(t, np.atleast_3d(ChunkReader(stored[name]).read()))
