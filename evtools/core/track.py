"""What a writer of recordings is given."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.core.reader import ALL_KINDS, Band, Packet
from evtools.core.rig import Alignment


@dataclass(frozen=True)
class Track:
    """One device's content on its way to a file.

    `packets` may be called once. Within each band its events are in time order, on the sensor
    and never empty; the kinds are interleaved loosely, or follow one another.
    """

    packets: Callable[[], Iterator[tuple[Band | None, Packet]]]
    size: Callable[[], Size | None]
    """Before `packets` has ended, this may scan the input. None only if there are no events."""
    source: Path
    """The input, for messages."""
    bands: tuple[Band, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    provenance: Mapping[str, str] = field(default_factory=dict)
    threads: int = 1
    kinds: tuple[type, ...] = ALL_KINDS
    """The kinds of packet that there may be."""
    lost: Counter[str] = field(default_factory=Counter)
    """A writer counts here what it cannot carry, under a plural such as "frame markers"."""
    stream_band: Band | None = None
    """The name and wavelength of a plain stream, where `bands` is empty."""
    frame_bands: tuple[Band, ...] = ()
    """The same for the frames' channels, where there are no events."""
    aligned_to: int | None = None
    """The earlier track whose clock and pixel grid this one has."""
    alignment: Alignment | None = None
    """Its counts are whole once this track's packets, and the earlier tracks', have ended."""

    def events(self) -> Iterator[Events]:
        """In place of `packets`, for a writer that takes nothing else."""
        return (packet for _, packet in self.packets() if isinstance(packet, Events))
