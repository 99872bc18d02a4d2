"""The survey of a camera's events."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.passes import Advance
from evtools.core.recording import Recording
from evtools.ops.alignment.event_footage import EventFootage
from evtools.ops.alignment.footage import Footage
from evtools.ops.alignment.overview import Overview
from evtools.ops.alignment.survey import Survey
from evtools.ops.hot_pixels import PixelCounter, find_hot_pixels, rows_off
from evtools.ops.selecting import taken

HELD_EVENTS = 7_000_000
_BIN_EVENTS = 200


class EventSurvey(Survey):
    """`ignored` masks pixels to leave out, and must leave some events."""

    kind = "events"

    def __init__(
        self, recording: Recording, advance: Advance, ignored: Array | None = None
    ) -> None:
        super().__init__(recording)
        self.size, self._ignored = recording.size, ignored
        self.overview, counter = Overview(self.size, shift=6), PixelCounter(self.size)
        store, n_events = _Store(), 0
        for events in self._kept(recording.events(advance=advance)):
            if not n_events:
                self.start_us = int(events.t[0])
            n_events += len(events)
            events = events.shifted(-self.start_us)
            self.overview.add_events(events)
            counter.add(events)
            if n_events <= HELD_EVENTS:
                store.add(events)
        self._counts = ~find_hot_pixels(counter.counts)
        self.totals = (counter.counts * self._counts).astype(np.float32)
        self.capacity = self.duration * HELD_EVENTS / n_events
        self.least_bin = self.duration * min(_BIN_EVENTS / n_events, 1 / 16)
        if n_events <= HELD_EVENTS:
            self._whole = EventFootage(store.events, self._counts, self.duration)

    def _read(self, spans: Array) -> Footage:
        edges, store = np.ceil(spans).astype(np.int64) + self.start_us, _Store()
        # Each event is taken once, where spans overlap.
        edges[1:, 0] = np.maximum(edges[1:, 0], edges[:-1, 1])
        for events in self._kept(chain.from_iterable(view.events() for view in self._views(edges))):
            rows = events.t.searchsorted(edges)
            for first, stop in rows[rows[:, 0] < rows[:, 1]]:
                store.add(events[first:stop].shifted(-self.start_us))
        return EventFootage(store.events, self._counts, np.diff(edges).sum())

    def _kept(self, chunks: Iterable[Events]) -> Iterable[Events]:
        if (ignored := self._ignored) is None:
            return chunks
        return filter(len, (taken(events, rows_off(events, ignored)) for events in chunks))


class _Store:
    """Keeps every event, or when they outgrow it every second one, and so on."""

    def __init__(self) -> None:
        self._room, self._n_held, self._step = Events.empty(HELD_EVENTS), 0, 1

    @property
    def events(self) -> Events:
        return self._room[: self._n_held]

    def add(self, events: Events) -> None:
        while self._n_held + len(events[:: self._step]) > HELD_EVENTS:
            held, self._n_held = self.events, 0
            self._append(held[::2])
            self._step *= 2
        self._append(events[:: self._step])

    def _append(self, events: Events) -> None:
        for name, column in self._room.columns().items():
            column[self._n_held : self._n_held + len(events)] = getattr(events, name)
        self._n_held += len(events)
