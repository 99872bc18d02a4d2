"""Putting streams of events in time order, whatever their chunk boundaries."""

from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US
from evtools.core.reader import Packet, Surveyed
from evtools.core.units import format_seconds

# Bounds memory when the clock stands still, so that no chunk ever grows old.
_MAX_HELD_EVENTS = 2**23


def in_time_order(
    packets: Iterator[Packet | Surveyed], max_disorder_us: int, end_us: int = FOREVER_US
) -> Iterator[Packet]:
    """Sort events that step back by at most `max_disorder_us`; other packets pass through.

    Ties keep their file order. A longer step back is an error, which comes after all the
    events before it, and not at all if they reach `end_us`.
    """
    held: deque[Events] = deque()
    n_held = 0
    released_us = int(np.iinfo(np.int64).min)
    for packet in packets:
        if not isinstance(packet, Surveyed):
            yield packet
            continue
        events, t = packet.events, packet.events.t
        if not len(t):
            continue
        newest_us = int(held[-1].t[-1]) if held else released_us
        if t[0] >= newest_us and packet.in_order:
            held.append(events)
        else:
            peak = np.maximum(np.maximum.accumulate(t), newest_us)
            broken = np.flatnonzero((t < peak - max_disorder_us) | (t < released_us))
            _merge_into(held, events[: broken[0]] if len(broken) else events)
            if len(broken):
                yield from held
                before_us = int(peak[broken[0]])
                if before_us + 1 >= end_us:
                    return
                before, after = format_seconds(before_us), format_seconds(t[broken[0]])
                raise InputError(
                    f"the clock jumps back from {before} to {after}, as after a camera reset. "
                    f"Read the part before the jump with --end @{format_seconds(before_us + 1)}"
                )
        n_held += len(t)
        settled_us = int(held[-1].t[-1]) - max_disorder_us
        while held and (held[0].t[-1] <= settled_us or n_held - len(held[0]) > _MAX_HELD_EVENTS):
            released_us = int(held[0].t[-1])
            n_held -= len(held[0])
            yield held.popleft()
    yield from held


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
    return events[np.argsort(events.t, kind="stable")]


def merge_bands(streams: Mapping[int, Iterator[Events]]) -> Iterator[Events]:
    """One ordered stream with a `band` column. Ties go by the order of `streams`."""
    unfinished = dict(streams)
    held = dict.fromkeys(streams, Events.empty())
    while unfinished:
        # Only the band that is furthest behind can still produce the next event.
        behind = min(unfinished, key=lambda band: _newest_us(held[band]))
        chunk = next(unfinished[behind], None)
        if chunk is None:
            del unfinished[behind]
        else:
            held[behind] = Events.concatenate([held[behind], chunk])
        settled_us = min(
            (_newest_us(held[band]) for band in unfinished), default=np.iinfo(np.int64).max
        )
        parts = []
        for band, events in held.items():
            ready = int(events.t.searchsorted(settled_us))
            held[band] = events[ready:]
            labels = np.full(ready, band, np.uint16)
            parts.append(Events.unchecked(**events[:ready].columns(), band=labels))
        if any(map(len, parts)):
            yield _sorted(Events.concatenate(parts))


def _newest_us(events: Events) -> int:
    return int(events.t[-1] if len(events) else np.iinfo(np.int64).min)
