"""Putting streams of events in time order, whatever their chunk boundaries."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US
from evtools.core.reader import Packet, Surveyed

# Bounds memory when the clock stands still, so that no chunk ever grows old.
_MAX_HELD_EVENTS = 2**23
# In a sparse stream even neighbours are far apart in time, so a swapped pair is jitter too.
_PAIR_US = 1_000_000
_NEVER_US = -(2**62)


class Reset(NamedTuple):
    """The clock stepped back too far for jitter. It follows every event from before the step."""

    before_us: int
    after_us: int


@dataclass
class Disorder:
    """The events that were sorted into place."""

    n_events: int = 0
    first_us: int = 0
    longest_us: int = 0


def in_time_order(
    packets: Iterator[Packet | Surveyed], max_disorder_us: int, disorder: Disorder | None = None
) -> Iterator[Packet | Reset]:
    """Sort events that step back by jitter; ties keep their file order. Other packets pass."""
    disorder = disorder or Disorder()
    sorter = _Sorter(max_disorder_us, disorder)
    for packet in packets:
        if not isinstance(packet, Surveyed):
            yield packet
            continue
        events, in_order = packet.events, packet.in_order
        while (n_taken := sorter.take(events, in_order)) < len(events):
            yield from sorter.held
            yield Reset(sorter.peak_us, int(events.t[n_taken]))
            sorter, events = _Sorter(max_disorder_us, disorder), events[n_taken:]
        yield from sorter.settled()
    yield from sorter.held


class _Sorter:
    """Holds sorted chunks for as long as a late event may still belong in them."""

    def __init__(self, max_disorder_us: int, disorder: Disorder) -> None:
        self._max_disorder_us = max_disorder_us
        self._disorder = disorder
        self._released_us = _NEVER_US
        self._n_held = 0
        self.held: deque[Events] = deque()
        self.peak_us = _NEVER_US
        """The highest time so far."""
        # The same, as it stood before the last event.
        self._prior_us = _NEVER_US

    def take(self, events: Events, in_order: bool) -> int:
        """Hold the events up to the first reset, and return their number."""
        t = events.t
        if not len(t):
            return 0
        if in_order and t[0] >= self.peak_us:
            self.held.append(events)
            self._prior_us, self.peak_us = [self.peak_us, *t[-2:].tolist()][-2:]
        else:
            peaks = np.maximum.accumulate(np.concatenate([[self._prior_us, self.peak_us], t]))
            in_a_pair = np.maximum(peaks[:-2], peaks[2:] - _PAIR_US)
            earliest = np.minimum(peaks[2:] - self._max_disorder_us, in_a_pair)
            if (broken := t < np.maximum(earliest, self._released_us)).any():
                t = t[: broken.argmax()]
            self._count(t, peaks[2 : 2 + len(t)])
            _merge_into(self.held, events[: len(t)])
            self._prior_us, self.peak_us = peaks[len(t) : len(t) + 2].tolist()
        self._n_held += len(t)
        return len(t)

    def settled(self) -> Iterator[Events]:
        settled_us = min(self.peak_us - self._max_disorder_us, self._prior_us)
        held = self.held
        while held and (
            held[0].t[-1] <= settled_us or self._n_held - len(held[0]) > _MAX_HELD_EVENTS
        ):
            self._released_us = int(held[0].t[-1])
            self._n_held -= len(held[0])
            yield held.popleft()

    def _count(self, t: Array, peaks: Array) -> None:
        if len(late := np.flatnonzero(t < peaks)):
            found = self._disorder
            found.first_us = found.first_us if found.n_events else int(t[late[0]])
            found.n_events += len(late)
            found.longest_us = max(found.longest_us, int((peaks[late] - t[late]).max()))


def _merge_into(held: deque[Events], events: Events) -> None:
    if not len(events):
        return
    earliest_us = events.t.min()
    parts = [events]
    while held and held[-1].t[-1] > earliest_us:
        last = held.pop()
        unaffected = int(last.t.searchsorted(earliest_us, "right"))
        parts.insert(0, last[unaffected:])
        if unaffected:
            held.append(last[:unaffected])
    held.append(_sorted(Events.concatenate(parts)))


def _sorted(events: Events) -> Events:
    order = np.argsort(events.t, kind="stable")
    return Events.unchecked(**{name: each.take(order) for name, each in events.columns().items()})


def merge_bands(streams: Mapping[int, Iterator[Events]]) -> Iterator[Events]:
    """One ordered stream with a `band` column. Ties go by the order of `streams`."""
    held: dict[int, list[Events]] = {band: [] for band in streams}
    newest_us = dict.fromkeys(streams, _NEVER_US)
    while newest_us:
        # Only the band that is furthest behind can still produce the next event.
        behind = min(newest_us, key=newest_us.__getitem__)
        if (chunk := next(streams[behind], None)) is None:
            del newest_us[behind]
        elif len(chunk):
            held[behind].append(chunk)
            newest_us[behind] = int(chunk.t[-1])
        settled_us = min(newest_us.values(), default=FOREVER_US)
        parts = []
        for band, chunks in held.items():
            while chunks and (n_ready := int(chunks[0].t.searchsorted(settled_us))):
                labels = np.broadcast_to(np.uint16(band), n_ready)
                parts.append(Events.unchecked(**chunks[0][:n_ready].columns(), band=labels))
                chunks[:1] = filter(len, [chunks[0][n_ready:]])
        if parts:
            yield _sorted(Events.concatenate(parts))
