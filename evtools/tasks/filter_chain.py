"""Running `Filters` over the chunks, frames and boxes of one camera."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from os import PathLike
from typing import cast

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.events import Events
from evtools.core.limits import Size, check_size
from evtools.core.samples import Boxes, Frame
from evtools.ops import noise
from evtools.ops.checks import kernel_columns
from evtools.ops.filters import Filters
from evtools.ops.geometry import Crop, Move, Shrink, Turn, move_boxes
from evtools.ops.hot_pixels import DEFAULT_RATIO, PixelCounter, find_hot_pixels, rows_off
from evtools.ops.rectify import Rectify
from evtools.ops.selecting import rows_of, taken

HOT_BLOCK_EVENTS = 2**22

Test = Callable[[Events], Array]
"""Gives the rows of the events to keep."""


@dataclass
class FilterReport:
    """What the filters did to one camera."""

    n_given: int = 0
    removed: dict[str, int] = field(default_factory=dict)
    """The events that each step removed, in the order of the steps."""
    hot_pixels: dict[int | None, list[tuple[int, int]]] = field(default_factory=dict)
    """(x, y) on the sensor, busiest first, by band; under None for a plain stream."""
    n_boxes_removed: int = 0
    n_before_start: int | None = None
    """The events before the time range, if they had to be read. They are not in `n_given`."""

    @property
    def n_kept(self) -> int:
        return self.n_given - sum(self.removed.values())


class FilterChain:
    """Filters one camera's events, a chunk at a time and in time order.

    Hot pixels are judged by the events given to `learn`, which `stream` calls itself. Each band,
    named by the events' `band` column or else by the argument, has its own state. Results may
    share columns with the input.
    `size` is the sensor's (width, height) after the filters.
    """

    def __init__(self, filters: Filters, size: Size) -> None:
        self._filters = filters
        self._sensor = check_size(size)
        mask = filters.hot_pixels
        if isinstance(mask, np.ndarray) and mask.shape[::-1] != self._sensor:
            raise InputError(
                f"the mask of hot pixels has shape {mask.shape}, not {self._sensor[::-1]}"
            )
        self._moves = _moves(filters, self._sensor)
        self.size = [self._sensor, *(move.size for move in self._moves.values())][-1]
        self._counters: dict[int | None, PixelCounter] = defaultdict(
            partial(PixelCounter, self._sensor)
        )
        self.reset()

    def reset(self) -> None:
        """Begin another stream, with a new report. What `learn` was given still holds."""
        filters = self._filters
        wanted = {
            "hot pixels": isinstance(filters.hot_pixels, np.ndarray) or filters.hot_pixels,
            "background": filters.background_us,
            "refractory": filters.refractory_us,
            "polarity": filters.polarity,
        }
        self._tests: dict[str, dict[int | None, Test]] = {n: {} for n in wanted if wanted[n]}
        removing = [*self._tests, *(name for name in self._moves if name in ("rectify", "crop"))]
        self.report = FilterReport(removed=dict.fromkeys(removing, 0))

    def learn(self, events: Events, band: int | None = None) -> None:
        """Count these events towards finding the hot pixels."""
        for key, _, part in _by_band(events, band):
            self._counters[key].add(part)
            self._tests.get("hot pixels", {}).pop(key, None)

    def stream[Item](
        self, packets: Iterable[Item], band: int | None = None
    ) -> Iterator[Item | Events]:
        """Filter chunks in one pass; anything else among them is passed on as it is.

        To find hot pixels, each block of events, which are of one band, is held until it has
        been counted.
        """
        learns = self._filters.hot_pixels is True
        counting: deque[Events] = deque()
        judged: deque[Events] = deque()
        room, n_judged = HOT_BLOCK_EVENTS, 0
        for packet in packets:
            if not isinstance(packet, Events) or not learns:
                yield self(packet, band) if isinstance(packet, Events) else packet
                continue
            rest: Events = packet
            while len(rest):
                counting.append(rest[:room])
                self._counters[band].add(counting[-1])
                rest, room = rest[room:], room - len(counting[-1])
                # One block goes out as the next comes in, so that a pipe's other ends stay busy.
                while n_judged > room:
                    n_judged -= len(judged[0])
                    yield self(judged.popleft(), band)
                if not room:
                    self._judge(band)
                    counting, judged = judged, counting
                    room = n_judged = HOT_BLOCK_EVENTS
        yield from (self(events, band) for events in judged)
        if counting:
            self._judge(band)
            yield from (self(events, band) for events in counting)

    def _judge(self, band: int | None) -> None:
        self._tests["hot pixels"][band] = self._new_test("hot pixels", band)

    def __call__(self, events: Events, band: int | None = None) -> Events:
        # The noise filters check events as they go.
        if self._tests.keys() <= {"polarity"}:
            kernel_columns(events, self._sensor)
        self.report.n_given += len(events)
        for name in self._tests:
            events = self._counted(name, events, taken(events, self._rows(name, events, band)))
        for name, move in self._moves.items():
            events = self._counted(name, events, move.events(events))
        return events

    def frame(self, frame: Frame) -> Frame:
        if not self._moves:
            return frame
        pixels = frame.pixels
        if pixels.ndim != 3:
            raise InputError(f"a frame must be (height, width, channels), not {pixels.shape}")
        if pixels.shape[1::-1] != self._sensor:
            raise InputError(
                f"its frames are {pixels.shape[1]}x{pixels.shape[0]} and its sensor is "
                f"{self._sensor[0]}x{self._sensor[1]}, so the frames cannot follow the events. "
                "Give the sensor's true --size, or write a format without frames, such as .npz"
            )
        for move in self._moves.values():
            pixels = move.pixels(pixels)
        return replace(frame, pixels=np.ascontiguousarray(pixels))

    def boxes(self, boxes: Boxes) -> Boxes:
        moved = move_boxes(boxes, list(self._moves.values())) if self._moves else boxes
        self.report.n_boxes_removed += len(boxes) - len(moved)
        return moved

    def _counted(self, name: str, before: Events, after: Events) -> Events:
        if len(after) < len(before):
            self.report.removed[name] += len(before) - len(after)
        return after

    def _rows(self, name: str, events: Events, band: int | None) -> Array:
        tests = self._tests[name]
        keep = np.zeros(0 if events.band is None else len(events), np.bool_)
        for key, rows, part in _by_band(events, band):
            if key not in tests:
                tests[key] = self._new_test(name, key)
            if rows is None:
                return tests[key](part)
            keep[rows[tests[key](part)]] = True
        return rows_of(keep)

    def _new_test(self, name: str, band: int | None) -> Test:
        filters = self._filters
        if name == "hot pixels":
            return partial(rows_off, pixels=self._hot_mask(band))
        if name == "background":
            return noise.NoiseFilter(
                noise.BACKGROUND, self._sensor, cast(int, filters.background_us)
            )
        if name == "refractory":
            from_any = filters.refractory_from == "any"
            rule = noise.REFRACTORY_FROM_ANY if from_any else noise.REFRACTORY_FROM_KEPT
            return noise.NoiseFilter(rule, self._sensor, cast(int, filters.refractory_us))
        return lambda events: rows_of(events.p > 0 if filters.polarity == "on" else events.p < 0)

    def _hot_mask(self, band: int | None) -> Array:
        if isinstance(self._filters.hot_pixels, np.ndarray):
            return self._filters.hot_pixels
        if not self._counters:
            raise SettingsError("to find hot pixels, give the events to `learn` first")
        counts = self._counters[band].counts
        mask = find_hot_pixels(counts, self._filters.hot_ratio or DEFAULT_RATIO)
        y, x = np.divmod(np.flatnonzero(mask), mask.shape[1])
        found = {*self.report.hot_pixels.get(band, ()), *zip(x.tolist(), y.tolist(), strict=True)}
        self.report.hot_pixels[band] = sorted(found, key=lambda xy: (-counts[xy[::-1]], xy[::-1]))
        return mask


def filter_events(events: Events, size: Size, filters: Filters) -> Events:
    """Filter events that are all in memory. For many small samples, reuse a `FilterChain`."""
    chain = FilterChain(filters, size)
    if not len(events):
        return events
    if filters.hot_learn_us:
        chain.learn(events[events.t < events.t.min() + filters.hot_learn_us])
    elif filters.hot_pixels is True and events.band is None and len(events) > HOT_BLOCK_EVENTS:
        return Events.concatenate(list(chain.stream([events])))
    elif filters.hot_pixels is True:
        chain.learn(events)
    return chain(events)


def rectify_map(filters: Filters) -> Array | None:
    if isinstance(filters.rectify, str | PathLike):
        from evtools.formats.rectify_maps import read_rectify_map

        return read_rectify_map(filters.rectify)
    return None if filters.rectify is None else np.asarray(filters.rectify, np.float64)


def _moves(filters: Filters, size: Size) -> dict[str, Move]:
    moves: dict[str, Move] = {}

    def add(name: str, move: Move) -> Size:
        moves[name] = move
        return move.size

    if (targets := rectify_map(filters)) is not None:
        size = add("rectify", Rectify(size, targets))
    if filters.crop:
        size = add("crop", Crop(size, *map(int, filters.crop)))
    if filters.flip:
        size = add("flip", Turn(size, filters.flip))
    if filters.rotate:
        size = add("rotate", Turn.clockwise(size, int(filters.rotate)))
    if filters.scale:
        add("scale", Shrink(size, cast(Fraction | Size, filters.scale)))
    return moves


def _by_band(events: Events, band: int | None) -> Iterator[tuple[int | None, Array | None, Events]]:
    """Each band's number, its rows (None for all of them) and its events."""
    if events.band is None:
        yield band, None, events
        return
    for number in np.flatnonzero(np.bincount(events.band)).tolist():
        rows = np.flatnonzero(events.band == number)
        yield number, rows, events[rows]
