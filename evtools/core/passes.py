"""One pass over a device: what its reader decodes, put in order, cut to a range and checked."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evtools.core.errors import InputError, note, reading
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US, Size, check_time_range, fits
from evtools.core.ordering import Disorder, Reset, in_time_order
from evtools.core.reader import Band, Device, Packet, Reader, Request, Surveyed
from evtools.core.samples import Frame
from evtools.core.segments import SegmentChoice, across_resets, until_reset
from evtools.core.units import format_seconds

Advance = Callable[[float], None]
_NOTED_DAMAGE = 3


@dataclass
class Faults:
    """What a pass met and went on from."""

    damage: list[str] = field(default_factory=list)
    disorder: Disorder = field(default_factory=Disorder)
    resets: list[Reset] = field(default_factory=list)
    rollovers: list[int] = field(default_factory=list)
    n_outside: int = 0


@dataclass(frozen=True)
class Passes:
    """The settings that every pass over one device follows."""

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
    homes: Mapping[Band, tuple[int, Band | None]] = field(default_factory=dict)
    """Where the bands come from several devices: the device of each, and its track there."""
    _extents: dict[Band | None, Size] = field(default_factory=dict, repr=False, compare=False)

    @property
    def camera(self) -> Device:
        return self.reader.devices[self.device]

    @property
    def stated_size(self) -> Size | None:
        """The size that the user or else the file gave."""
        return self.given_size or self.camera.size

    @property
    def is_clipped(self) -> bool:
        return (self.start_us, self.end_us) != (-FOREVER_US, FOREVER_US)

    def covers(self, t: Any) -> Any:
        """Whether a time, or each of an array of times, is in the range."""
        return (self.start_us <= t) & (t < self.end_us)

    def _extent_of(self, band: Band | None) -> Size:
        """Any whole pass learns it. Until there has been one, this makes one."""
        if band not in self._extents:
            with reading(self.reader.path):
                for _ in self._surveyed(
                    Request(self.device, (Events,), band, threads=self.threads)
                ):
                    pass
        return self._extents[band]

    def _pass(
        self,
        kinds: tuple[type, ...],
        band: Band | None,
        advance: Advance | None = None,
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
            for packet in self._surveyed(request):
                if size and isinstance(packet, Surveyed) and not fits(packet.extent, size):
                    any_outside = True
                yield packet

        try:
            with reading(self.reader.path):
                for packet in self._on_one_clock(watched(), faults):
                    if type(packet) not in kinds:
                        continue
                    _check_times(packet)
                    if isinstance(packet, Events):
                        last_us = int(packet.t[-1])
                        if self.watch:
                            self.watch(packet)
                    kept, past_end = self._clip(packet)
                    if size and any_outside and isinstance(kept, Events):
                        kept = self._on_sensor(kept, size, faults)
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
        is_last = Events in kinds and not (self.keeps_stream or may_scan)
        if self.segment is not None:
            # The events define the segments, and the range is on the clock that comes of them.
            kinds, band = (*kinds, Events), band or next(iter(self.bands), None)
        seeks = self.segment is None and self.max_disorder_us is None
        start_us, end_us = (self.start_us, self.end_us) if seeks else (-FOREVER_US, FOREVER_US)
        return Request(
            self.device,
            kinds,
            band,
            start_us,
            end_us,
            self.threads,
            damage=faults.damage.append,
            rolled_over=faults.rollovers.append,
            last=is_last,
        )

    def _surveyed(self, request: Request) -> Iterator[Packet | Surveyed]:
        """The kinds that were asked for, in file order."""
        width = height = 0
        for packet in self._decoded(request):
            if (Events if isinstance(packet, Surveyed) else type(packet)) in request.kinds:
                if self.reader.origin_us:
                    stored = packet.events if isinstance(packet, Surveyed) else packet
                    packet = stored.shifted(self.reader.origin_us)
                packet = Surveyed.of(packet) if isinstance(packet, Events) else packet
                if isinstance(packet, Surveyed):
                    width, height = max(width, packet.extent[0]), max(height, packet.extent[1])
                yield packet
        if Events in request.kinds and -request.start_us == request.end_us == FOREVER_US:
            self._extents[request.band] = width, height

    def _decoded(self, request: Request) -> Iterator[Packet | Surveyed]:
        if Events not in request.kinds or not request.band or request.band not in self.homes:
            yield from self.reader.packets(request)
            return
        if others := tuple(kind for kind in request.kinds if kind is not Events):
            packets = self.reader.packets(
                replace(request, kinds=others, band=None, last=False, advance=lambda done: None)
            )
            yield from (packet for packet in packets if type(packet) in others)
        device, band = self.homes[request.band]
        packets = self.reader.packets(replace(request, device=device, kinds=(Events,), band=band))
        yield from (packet for packet in packets if isinstance(packet, Events | Surveyed))

    def _on_one_clock(
        self, packets: Iterator[Packet | Surveyed], faults: Faults
    ) -> Iterator[Packet]:
        given_us = self.max_disorder_us
        jitter_us = self.reader.max_disorder_us if given_us is None else given_us
        ordered = in_time_order(packets, jitter_us, faults.disorder)
        if self.segment is None:
            return until_reset(ordered, self.end_us)
        return across_resets(ordered, self.segment, jitter_us, faults.resets)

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

    def _on_sensor(self, events: Events, size: Size, faults: Faults) -> Events:
        if fits(events.extent(), size):
            return events
        if not self.drop_outside:
            raise InputError(
                f"{events.describe_outside(size)}. Give the sensor's true size with --size, "
                "or leave such events out with --drop-outside"
            )
        inside = events[events.inside(size)]
        faults.n_outside += len(events) - len(inside)
        return inside

    def _note(self, faults: Faults, last_us: int | None) -> None:
        if faults.damage:
            more = len(faults.damage) - _NOTED_DAMAGE
            listing = ", and ".join(faults.damage[-_NOTED_DAMAGE:])
            listing += f", after {more:,} more such faults" * (more > 0)
            note(f"{self.reader.path} {listing}{describe_end(last_us)}")
        if faults.n_outside:
            note(f"{self.reader.path}: left out {faults.n_outside:,} events outside the sensor")


def describe_end(last_us: int | None) -> str:
    return "" if last_us is None else f". Its whole events end at {format_seconds(last_us)}"


def _check_times(packet: Packet) -> None:
    if isinstance(packet, Frame):
        check_time_range(packet.t, packet.t)
    elif len(t := packet.t):
        check_time_range(*((t[0], t[-1]) if isinstance(packet, Events) else (t.min(), t.max())))
