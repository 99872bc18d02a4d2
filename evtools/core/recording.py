"""One camera's view of an open file."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np

from evtools.core.columns import Array, Table, rebatch
from evtools.core.errors import EvtoolsError, InputError, SettingsError, note
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US, Size, check_positive, check_size, check_time_range, fits
from evtools.core.ordering import Disorder, Reset, in_time_order, merge_bands
from evtools.core.reader import ALL_KINDS, Band, Packet, Reader, Request, Surveyed
from evtools.core.samples import Boxes, Frame, Imu, Triggers
from evtools.core.segments import SegmentChoice, across_resets, until_reset
from evtools.core.units import format_seconds, parse_duration

Advance = Callable[[float], None]
Kind = TypeVar("Kind")
_NOTED_DAMAGE = 3


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error from reading it."""
    try:
        yield
    except EvtoolsError as error:
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error


def printable(name: str) -> str:
    """A file name as valid text, whatever bytes the file system holds it in."""
    return name.encode(errors="replace").decode()


@dataclass
class Faults:
    """What a pass met and went on from."""

    damage: list[str] = field(default_factory=list)
    disorder: Disorder = field(default_factory=Disorder)
    resets: list[Reset] = field(default_factory=list)
    n_outside: int = 0


@dataclass(frozen=True)
class Recording:
    """The events, frames and other samples of one device, read as streams.

    Made by `evtools.open`. Times are microseconds on the source's own clock, and ranges
    include their start and exclude their end.
    """

    reader: Reader
    device: int = 0
    bands: tuple[Band, ...] = ()
    given_size: Size | None = None
    start_us: int = -FOREVER_US
    end_us: int = FOREVER_US
    drop_outside: bool = False
    threads: int = 1
    segment: SegmentChoice | None = None
    max_disorder_us: int | None = None
    keeps_stream: bool = False
    faults: Faults | None = None
    """If given, passes over events report here, and not in notes."""
    watch: Callable[[Events], None] | None = None
    """If given, it is shown each chunk before that is cut to the time range."""
    _extents: dict[Band | None, Size] = field(default_factory=dict, repr=False, compare=False)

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
    def format(self) -> str:
        return self.reader.format

    @property
    def n_devices(self) -> int:
        return len(self.reader.devices)

    @property
    def metadata(self) -> dict[str, str]:
        """The camera's own header fields."""
        return dict(self.reader.devices[self.device].metadata)

    @property
    def stated_size(self) -> Size | None:
        """The size that the user or else the file gave."""
        return self.given_size or self.reader.devices[self.device].size

    @property
    def size_source(self) -> str:
        return "option" if self.given_size else "file" if self.stated_size else "extent"

    @property
    def is_clipped(self) -> bool:
        return (self.start_us, self.end_us) != (-FOREVER_US, FOREVER_US)

    @property
    def is_stream(self) -> bool:
        return self.reader.source.n_bytes is None

    @property
    def inputs(self) -> list[Path]:
        return self.reader.source.files

    @property
    def extent(self) -> Size:
        """The smallest sensor that holds all of the device's events. It may take a scan."""
        bands = self.reader.devices[self.device].bands or (None,)
        with reading(self.path):
            for band in bands:
                if band not in self._extents:
                    deque(
                        self._wanted(Request(self.device, (Events,), band, threads=self.threads)), 0
                    )
        widths, heights = zip(*(self._extents[band] for band in bands), strict=True)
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
        """A view of a time range. Packed files seek to it; others are read from their start."""
        if start_us is None and end_us is None:
            return self
        start = self.start_us if start_us is None else max(self.start_us, _whole_us(start_us))
        end = self.end_us if end_us is None else min(self.end_us, _whole_us(end_us))
        return replace(self, start_us=min(start, FOREVER_US), end_us=max(end, -FOREVER_US))

    def covers(self, t: Any) -> Any:
        """Whether a time, or each of an array of times, is in the range."""
        return (self.start_us <= t) & (t < self.end_us)

    def clock_time(self, position: str) -> int:
        """The time that `2s` (after the first event) or `@2s` (on the file's clock) means."""
        if str(position).startswith("@"):
            return parse_duration(position[1:])
        offset_us = parse_duration(position)
        every_band = self.reader.devices[self.device].bands
        whole = replace(self, bands=every_band, start_us=-FOREVER_US, end_us=FOREVER_US)
        return whole.first_time() + offset_us

    def first_time(self) -> int:
        """The time of the first event, or else of the first frame, or else 0."""
        view = replace(self, threads=1, keeps_stream=True, faults=Faults())
        firsts = []
        for band in self.bands or (None,):
            opening = next(view._pass((Events,), band, None, on_sensor=False), None)
            firsts += [opening.t[0]] if isinstance(opening, Events) else []
        return int(min(firsts or self.frame_times(), default=0))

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
            yield from ((None, packet) for packet in self._pass(others, self.bands[0], None))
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
            yield from ((None, packet) for packet in self._pass((kind,), bands[0], None))

    def _wanted(self, request: Request) -> Iterator[Packet | Surveyed]:
        width = height = 0
        for packet in self.reader.packets(request):
            if (Events if isinstance(packet, Surveyed) else type(packet)) in request.kinds:
                packet = Surveyed.of(packet) if isinstance(packet, Events) else packet
                if isinstance(packet, Surveyed):
                    width, height = max(width, packet.extent[0]), max(height, packet.extent[1])
                yield packet
        if Events in request.kinds and (request.start_us, request.end_us) == (
            -FOREVER_US,
            FOREVER_US,
        ):
            self._extents[request.band] = width, height

    def _only(
        self, kind: type[Kind], band: Band | None = None, advance: Advance | None = None
    ) -> Iterator[Kind]:
        return cast(Iterator[Kind], self._pass((kind,), band, advance))

    def _pass(
        self,
        kinds: tuple[type, ...],
        band: Band | None,
        advance: Advance | None,
        on_sensor: bool = True,
    ) -> Iterator[Packet]:
        faults = self.faults if self.faults and Events in kinds else Faults()
        request = self._request(kinds, band, faults)
        if advance:
            request = replace(request, advance=advance)
        size = self.stated_size if on_sensor else None
        any_outside = False
        last_us = None

        def watched() -> Iterator[Packet | Surveyed]:
            nonlocal any_outside
            for packet in self._wanted(request):
                if size and isinstance(packet, Surveyed) and not fits(packet.extent, size):
                    any_outside = True
                yield packet

        try:
            with reading(self.path):
                for packet in self._on_one_clock(watched(), faults):
                    if type(packet) not in kinds:
                        continue
                    _check_times(packet)
                    if isinstance(packet, Events):
                        last_us = int(packet.t[-1])
                        if self.watch:
                            self.watch(packet)
                    kept, past_end = self._clip(packet)
                    if any_outside and isinstance(kept, Events):
                        inside = self._on_sensor(kept)
                        faults.n_outside += len(kept) - len(inside)
                        kept = inside
                    if kept:
                        yield kept
                    if past_end and len(kinds) == 1:
                        break
        finally:
            # Also when the caller stops early.
            if not self.faults:
                self._note(faults, last_us)

    def _request(self, kinds: tuple[type, ...], band: Band | None, faults: Faults) -> Request:
        # A pass over part of the events does not learn their extent, so a scan may follow it.
        may_scan = not self.stated_size and self.is_clipped and band not in self._extents
        request = Request(
            self.device,
            kinds,
            band,
            threads=self.threads,
            damage=faults.damage.append,
            last=Events in kinds and not (self.keeps_stream or may_scan),
        )
        if self.segment is not None:
            # The events define the segments, and the range is on the clock that comes of them.
            return replace(
                request, kinds=(*kinds, Events), band=band or next(iter(self.bands), None)
            )
        if self.max_disorder_us is not None or not self.is_clipped:
            return request
        return replace(request, start_us=self.start_us, end_us=self.end_us)

    def _on_one_clock(
        self, packets: Iterator[Packet | Surveyed], faults: Faults
    ) -> Iterator[Packet]:
        jitter_us = (
            self.reader.max_disorder_us if self.max_disorder_us is None else self.max_disorder_us
        )
        ordered = in_time_order(packets, jitter_us, faults.disorder)
        if self.segment is None:
            return until_reset(ordered, self.end_us)
        return across_resets(ordered, self.segment, jitter_us, faults.resets)

    def _note(self, faults: Faults, last_us: int | None) -> None:
        if faults.damage:
            more = len(faults.damage) - _NOTED_DAMAGE
            listing = ", and ".join(faults.damage[-_NOTED_DAMAGE:])
            listing += f", after {more:,} more such faults" * (more > 0)
            until = (
                "" if last_us is None else f". Its whole events end at {format_seconds(last_us)}"
            )
            note(f"{self.path} {listing}{until}")
        if faults.n_outside:
            note(f"{self.path}: left out {faults.n_outside:,} events outside the sensor")

    def _on_sensor(self, events: Events) -> Events:
        if fits(events.extent(), self.size):
            return events
        if not self.drop_outside:
            raise InputError(
                f"{events.describe_outside(self.size)}. Give the sensor's true size with --size, "
                "or leave such events out with --drop-outside"
            )
        return events[events.inside(self.size)]

    def _clip(self, packet: Packet) -> tuple[Packet | None, bool]:
        """The part of a packet in the time range, and whether it reaches past the range."""
        if isinstance(packet, Frame):
            return packet if self.covers(packet.t) else None, packet.t >= self.end_us
        if not isinstance(packet, Events):
            return packet[self.covers(packet.t)], bool((packet.t >= self.end_us).any())
        if self.start_us <= packet.t[0] and packet.t[-1] < self.end_us:
            return packet, False
        first, stop = packet.t.searchsorted([self.start_us, self.end_us])
        return packet[first:stop], bool(stop < len(packet))


def _whole_us(time: float) -> int:
    if time % 1 != 0:
        raise SettingsError(f"times are whole microseconds, and {time} is not")
    return int(time)


def _check_times(packet: Packet) -> None:
    if isinstance(packet, Frame):
        check_time_range(packet.t, packet.t)
    elif len(t := packet.t):
        check_time_range(*((t[0], t[-1]) if isinstance(packet, Events) else (t.min(), t.max())))


def _joined(parts: list[Table], empty: Table) -> Table:
    return empty.concatenate(parts) if parts else empty
