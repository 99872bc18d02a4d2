"""One camera's view of an open file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, cast

import numpy as np

from evtools.core.columns import Array, Columns, rebatch
from evtools.core.errors import InputError, SettingsError, note, reading
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US, Size, check_positive, check_size
from evtools.core.ordering import merge_bands
from evtools.core.passes import Advance, Faults, Passes
from evtools.core.paths import absolute
from evtools.core.reader import ALL_KINDS, Band, Packet
from evtools.core.samples import Boxes, Frame, Imu, Labelled, Triggers
from evtools.core.units import parse_duration


def printable(name: str) -> str:
    """A file name as valid text, whatever bytes the file system holds it in."""
    return name.encode(errors="replace").decode()


@dataclass(frozen=True)
class Recording(Passes):
    """The events, frames and other samples of one device, read as streams.

    Made by `evtools.open`. Times are microseconds on the source's own clock, and ranges
    include their start and exclude their end.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.reader.close()
        self.reader.source.close()

    @property
    def path(self) -> Path:
        return self.reader.path

    @property
    def stem(self) -> str:
        """What labels call it: `drive`, for `drive.raw`, `drive.raw.zst` or `drive/`."""
        if self.path.is_dir():
            return printable(absolute(self.path).name)
        # In the RPG layout, every recording's file has this name.
        if self.path.name.startswith("events.txt") and self.path.with_name("images.txt").is_file():
            return printable(absolute(self.path).parent.name)
        return printable(Path(self.reader.source.name).stem)

    @property
    def format(self) -> str:
        return self.reader.format

    @property
    def n_devices(self) -> int:
        return len(self.reader.devices)

    @property
    def metadata(self) -> dict[str, str]:
        """The camera's own header fields."""
        return dict(self.camera.metadata)

    @property
    def named_bands(self) -> tuple[Band, ...]:
        """`bands`, or a plain stream as its one band if it has a name or a wavelength."""
        return self.bands or tuple(filter(None, [self.camera.stream_band]))

    @property
    def grid(self) -> int:
        """The first device that is known to have this one's clock and pixels."""
        return self.device if self.camera.aligned_to is None else self.camera.aligned_to

    @property
    def size_source(self) -> str:
        return "option" if self.given_size else "file" if self.stated_size else "extent"

    @property
    def is_stream(self) -> bool:
        return self.reader.source.n_bytes is None

    @property
    def inputs(self) -> list[Path]:
        return self.reader.source.files

    @property
    def extent(self) -> Size:
        """The smallest sensor that holds all of the device's events. It may take a scan."""
        bands = tuple(self.homes) or self.camera.bands or (None,)
        widths, heights = zip(*map(self._extent_of, bands), strict=True)
        return max(widths), max(heights)

    @cached_property
    def size(self) -> Size:
        """(width, height): as stated, or else the extent."""
        if self.stated_size:
            return self.stated_size
        width, height = self.extent
        with reading(self.path):
            if not width:
                raise InputError("holds no events and states no sensor size")
            size = check_size((width, height))
        note(
            f"{self.path} states no sensor size; using its events' extent, {width}x{height}. "
            "Give --size WxH to set it"
        )
        return size

    def rereadable(self) -> Self:
        """A view that keeps what it reads of a pipe in a temporary file, for further passes."""
        return replace(self, keeps_stream=True)

    def between(self, start_us: int | None = None, end_us: int | None = None) -> Self:
        """A view of a time range. HDF5 files seek to it; others are read from their start."""
        if start_us is None and end_us is None:
            return self
        start = self.start_us if start_us is None else max(self.start_us, _whole_us(start_us))
        end = self.end_us if end_us is None else min(self.end_us, _whole_us(end_us))
        return replace(self, start_us=min(start, FOREVER_US), end_us=max(end, -FOREVER_US))

    def clock_time(self, position: str) -> int:
        """The time that `2s` (after the first event) or `@2s` (on the file's clock) means."""
        if str(position).startswith("@"):
            return parse_duration(position[1:])
        return parse_duration(position) + self.whole().first_time()

    def whole(self, device: int | None = None) -> Self:
        """A view of every band at all times, of this device or of another in the file."""
        number = self.device if device is None else device
        is_same = number == self.device and not self.homes
        return replace(
            self,
            device=number,
            bands=self.reader.devices[number].bands,
            start_us=-FOREVER_US,
            end_us=FOREVER_US,
            homes={},
            _extents=self._extents if is_same else {},
        )

    def reaches(self, t_us: int | None = None) -> bool:
        """Whether there is an event or a frame at or after a time, or else at all."""
        later = self.between(t_us)
        return later.first_event_time() is not None or len(later.frame_times()) > 0

    def first_time(self) -> int:
        """The time of the first event, or else of the first frame, or else 0."""
        first_us = self.first_event_time()
        return int(min(self.frame_times(), default=0)) if first_us is None else first_us

    def first_event_time(self) -> int | None:
        view = replace(self, threads=1, keeps_stream=True, faults=Faults())
        firsts = []
        for band in self.bands or (None,):
            opening = next(view._pass((Events,), band, on_sensor=False), None)
            firsts += [int(opening.t[0])] if isinstance(opening, Events) else []
        return min(firsts, default=None)

    def events(
        self, chunk_size: int | None = None, advance: Advance | None = None
    ) -> Iterator[Events]:
        """The events in time order, in chunks that are never empty and are yours to keep."""
        if len(self.bands) > 1:
            first, view = self.bands[0], self.rereadable()
            chunks = merge_bands(
                {
                    band.channel: view._only(Events, band, advance if band is first else None)
                    for band in self.bands
                }
            )
        else:
            chunks = self._only(Events, next(iter(self.bands), None), advance)
        if chunk_size is None:
            return chunks
        return rebatch(chunks, check_positive("chunk_size", chunk_size))

    def read(self, start_us: int | None = None, end_us: int | None = None) -> Events:
        """All the events of a time range at once."""
        return _joined(list(self.between(start_us, end_us).events()), Events.empty())

    def frames(self) -> Iterator[Frame]:
        return self._only(Frame)

    def frame_times(self) -> Array:
        if self.segment is not None:
            return np.array([frame.t for frame in self.frames()], np.int64)
        with reading(self.path):
            times = self.reader.frame_times(self.device)
        return times[self.covers(times)]

    def triggers(self) -> Triggers:
        return _joined(list(self._only(Triggers)), Triggers.empty())

    def imu(self) -> Imu:
        return _joined(list(self._only(Imu)), Imu.empty())

    def boxes(self) -> Boxes:
        return _joined(list(self._only(Boxes)), Boxes.empty())

    def labelled_times(self) -> Array:
        """The times that have boxes or are known to have none, ascending."""
        tables = cast(Iterator[Boxes | Labelled], self._pass((Boxes, Labelled), None))
        return np.unique(np.concatenate([np.empty(0, np.int64), *(table.t for table in tables)]))

    def packets(
        self,
        advance: Advance | None = None,
        kinds: tuple[type, ...] = ALL_KINDS,
        merged: bool = False,
    ) -> Iterator[tuple[Band | None, Packet]]:
        """Everything, in as few passes as can be, each packet with the band of its pass.

        With `merged`, several bands come as one stream of events, as from `events`.
        """
        others = tuple(kind for kind in kinds if kind is not Events and self.reader.may_hold(kind))
        if merged and len(self.bands) > 1:
            yield from ((None, events) for events in self.events(advance=advance))
            yield from ((None, packet) for packet in self._pass(others, self.bands[0]))
            return
        bands = self.bands or (None,)
        for number, band in enumerate(bands):

            def advance_pass(fraction: float, done: int = number) -> None:
                if advance:
                    advance((done + fraction) / len(bands))

            # Only a pass over one kind can stop early, since files interleave kinds loosely.
            apart = self.end_us != FOREVER_US and bool(others)
            view = self if band is bands[-1] and not apart else self.rereadable()
            for packet in view._pass(
                (Events,) if apart or number else (Events, *others), band, advance_pass
            ):
                yield None if merged else band, packet
        for kind in others if apart else ():
            yield from ((None, packet) for packet in self._pass((kind,), bands[0]))

    def _only[Kind](
        self, kind: type[Kind], band: Band | None = None, advance: Advance | None = None
    ) -> Iterator[Kind]:
        return cast(Iterator[Kind], self._pass((kind,), band, advance))


def _whole_us(time: float) -> int:
    if time % 1 != 0:
        raise SettingsError(f"times are whole microseconds, and {time} is not")
    return int(time)


def _joined[Table: Columns](parts: list[Table], empty: Table) -> Table:
    return empty.concatenate(parts) if parts else empty
