"""What a file format must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US, Size
from evtools.core.rig import Alignment
from evtools.core.samples import Boxes, Frame, Imu, Labelled, Triggers
from evtools.core.source import Source

Packet = Events | Frame | Triggers | Imu | Boxes | Labelled
ALL_KINDS: tuple[type, ...] = (Events, Frame, Triggers, Imu, Boxes, Labelled)


class Surveyed(NamedTuple):
    """Events with the facts that `Recording` checks.

    A decoder that learns them in passing gives this in place of `Events`, to save a second look.
    """

    events: Events
    in_order: bool
    extent: Size

    @classmethod
    def of(cls, events: Events) -> Surveyed:
        return cls(events, not (events.t[1:] < events.t[:-1]).any(), events.extent())


@dataclass(frozen=True)
class Band:
    """One spectral band of events. `channel` is its place in the frames' channels."""

    channel: int
    name: str | None = None
    wavelength_nm: float | None = None


@dataclass(frozen=True)
class Device:
    """One camera in a file. `bands` is empty where there is one plain event stream."""

    size: Size | None
    bands: tuple[Band, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    stream_band: Band | None = None
    """The name and wavelength of a plain stream, as channel 0."""
    frame_bands: tuple[Band, ...] = ()
    """Each channel of the frames, where a device of a packed file has no events."""
    aligned_to: int | None = None
    """The earlier device whose clock and pixel grid this one has."""
    alignment: Alignment | None = None


@dataclass(frozen=True)
class Hints:
    """What the user said of a file, for the formats that leave it open."""

    size: Size | None = None
    columns: tuple[str, ...] | None = None
    time_unit: str | None = None
    fps: float | None = None
    timestamps: Path | None = None
    axes: str | None = None


@dataclass(frozen=True)
class Request:
    """One pass over a file.

    A reader may use `kinds` and the times to save work, and may give more than they ask for.
    It calls `advance` with the fraction of the pass that is done, and `damage` with words that
    follow the file's name ("is cut short after byte 80") for damage that it reads up to or past.
    A reader with no `clock_range_us` tells `rolled_over` of those that it unwraps. `last` goes
    to `Source.open`.
    """

    device: int
    kinds: tuple[type, ...]
    band: Band | None = None
    start_us: int = -FOREVER_US
    end_us: int = FOREVER_US
    threads: int = 1
    advance: Callable[[float], None] = lambda fraction: None
    damage: Callable[[str], None] = lambda words: None
    rolled_over: Callable[[int], None] = lambda count: None
    last: bool = False


class Reader(ABC):
    """Decodes one file. `Recording` adds the file's name to errors, and checks and sorts events."""

    format: str
    devices: Sequence[Device]
    max_disorder_us = 10_000
    """How far back an event may step and still count as jitter, not as a broken clock."""
    clock_range_us: int | None = None
    """The period of the stored clock, whose rollovers the reader unwraps."""
    seeks = False
    """Whether a time range is read without what comes before it."""
    origin_us = 0
    """What the header says to add to every time that `packets` gives."""

    def __init__(self, source: Source, hints: Hints) -> None:
        self.source = source
        self.path = source.path

    @abstractmethod
    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        """The file's content in file order. Several passes may run at once."""

    def may_hold(self, kind: type) -> bool:
        """False where a pass for this kind is sure to find none, which spares a pipe its copy."""
        return True

    def frame_times(self, device: int) -> Array:
        packets = self.packets(Request(device, (Frame,)))
        return np.array([packet.t for packet in packets if isinstance(packet, Frame)], np.int64)

    def frame_files(self) -> Sequence[Path]:
        """The file of each frame, where each has its own. Labels may name frames by them."""
        return []

    def unread(self) -> list[str]:
        """The parts of the file that `packets` passes over."""
        return []

    def close(self) -> None:  # noqa: B027 (most readers hold nothing open between passes)
        pass
