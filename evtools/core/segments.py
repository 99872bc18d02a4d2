"""Clock resets: naming one, reading one segment between them, or joining the segments."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from evtools.core.errors import InputError, LimitError
from evtools.core.events import Events
from evtools.core.limits import check_time_range
from evtools.core.ordering import Reset
from evtools.core.reader import Packet
from evtools.core.samples import Boxes, Frame, Labelled
from evtools.core.units import format_seconds

SegmentChoice = int | Literal["join"]
MAX_RESETS = 1_000
# Kinds of packet are stored this near to each other in time.
_INTERLEAVE_US = 1_000_000
_MAX_WAITING = 64


def describe_reset(reset: Reset) -> str:
    before, after = map(format_seconds, reset)
    return f"the clock jumps back from {before} to {after}"


def until_reset(packets: Iterator[Packet | Reset], end_us: int) -> Iterator[Packet]:
    """A reset is an error, unless the events before it already reach `end_us`."""
    for packet in packets:
        if not isinstance(packet, Reset):
            yield packet
        elif packet.before_us + 1 >= end_us:
            return
        else:
            raise InputError(
                f"{describe_reset(packet)}, as after a camera reset. If the events are only out of "
                "order, raise --max-disorder. Otherwise read it all on one clock with --segment "
                "join, the part after the jump with --segment 1, or the part before it with "
                f"--end @{format_seconds(packet.before_us + 1)}"
            )


@dataclass
class _Segment:
    """The events' span on their own clock, and what joining adds to it."""

    first_us: int
    last_us: int
    shift_us: int


def across_resets(
    packets: Iterator[Packet | Reset],
    choice: SegmentChoice,
    max_disorder_us: int,
    resets: list[Reset],
) -> Iterator[Packet]:
    """One segment on its own clock, or all, each shifted to follow the one before it.

    The packets must include the events, which define the segments. `resets` collects those met.
    """
    segments: list[_Segment] = []
    places: dict[type, _Place] = defaultdict(lambda: _Place(segments, max_disorder_us))
    waiting: list[Packet] = []

    def chosen(number: int, packet: Packet) -> Iterator[Packet]:
        if choice == "join":
            yield packet.shifted(segments[number].shift_us) if number else packet
        elif number == choice:
            yield packet

    def release(finished: bool) -> Iterator[Packet]:
        # Other kinds may run ahead of the events, and wait until those show where they belong.
        while waiting:
            place, t = places[type(waiting[0])], np.atleast_1d(waiting[0].t)
            if not (finished or len(waiting) > _MAX_WAITING or place.is_reached(t)):
                return
            for number, part in place.split(waiting.pop(0)):
                yield from chosen(number, part)

    n_resets = 0
    for packet in packets:
        if isinstance(packet, Reset):
            resets.append(packet)
            if (n_resets := n_resets + 1) > MAX_RESETS:
                raise LimitError(
                    f"the clock jumps back more than {MAX_RESETS:,} times, so the events are not "
                    "in time order. Sort them, or raise --max-disorder"
                )
        elif isinstance(packet, Events):
            first_us, last_us = int(packet.t[0]), int(packet.t[-1])
            check_time_range(first_us, last_us)
            if len(segments) == n_resets:
                end_us = segments[-1].last_us + segments[-1].shift_us + 1 if segments else first_us
                segments.append(_Segment(first_us, last_us, end_us - first_us))
            segments[-1].last_us = last_us
            yield from chosen(n_resets, packet)
        elif isinstance(packet, Frame) or len(packet):
            waiting.append(packet)
        yield from release(finished=False)
    yield from release(finished=True)
    if choice != "join" and choice > n_resets:
        raise InputError(f"has no segment {choice}. Its segments are 0 to {n_resets}")


class _Place:
    """Which segment one kind of packet, other than events, has got to."""

    def __init__(self, segments: list[_Segment], max_disorder_us: int) -> None:
        self._segments = segments
        self._max_disorder_us = max_disorder_us
        self._number = 0
        self._last_us: int | None = None

    def is_reached(self, t: np.ndarray) -> bool:
        """Whether the events have been read as far as these times."""
        number = self._number + len(self._falls(t))
        if number != len(self._segments) - 1:
            return number < len(self._segments)
        return bool(self._segments[number].first_us <= t[0] and t[-1] <= self._segments[-1].last_us)

    def split(self, packet: Packet) -> Iterator[tuple[int, Packet]]:
        if isinstance(packet, Boxes | Labelled):
            # Labels are in no order, so theirs tells nothing.
            yield 0, packet
            return
        t = np.atleast_1d(packet.t)
        falls = self._falls(t)
        newest = max(len(self._segments) - 1, 0)
        for start, stop in pairwise(sorted({0, *falls, len(t)})):
            self._number = min(self._number + (start in falls), newest)
            # A sparse kind can pass a reset without its own times falling.
            numbers = np.array([self._advance(int(time), newest) for time in t[start:stop]])
            for number in np.unique(numbers).tolist():
                part = (
                    packet if isinstance(packet, Frame) else packet[start:stop][numbers == number]
                )
                yield number, part
        self._last_us = int(t[-1])

    def _advance(self, t_us: int, newest: int) -> int:
        if self._number < newest and not self._fits(self._number, t_us):
            later = range(self._number + 1, newest + 1)
            self._number = next((n for n in later if self._fits(n, t_us)), self._number)
        return self._number

    def _fits(self, number: int, t_us: int) -> bool:
        segment = self._segments[number]
        return segment.first_us - _INTERLEAVE_US <= t_us <= segment.last_us + _INTERLEAVE_US

    def _falls(self, t: np.ndarray) -> set[int]:
        steps = np.diff(t, prepend=t[0] if self._last_us is None else self._last_us)
        return set(np.flatnonzero(steps < -self._max_disorder_us).tolist())
