"""Cutting a stream of events into windows, holding no more of it than a window needs."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count as count_from
from os import PathLike

from evtools.core.choices import Anchor, check_choice
from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.core.events import Events
from evtools.core.limits import MAX_WINDOWS, check_positive
from evtools.core.window import Window

DEFAULT_DURATION_US = 50_000


@dataclass(frozen=True)
class Windows:
    """How to cut a recording: by duration (50 ms unless given) or by count.

    `at` makes one window per timestamp: "frames", "labels", "triggers", "triggers:KIND", the
    path of a file of times, or the times themselves in microseconds. `anchor` says where in
    its window a timestamp lies, and `time_unit` is the unit of the file.
    """

    duration_us: int | None = None
    count: int | None = None
    stride_us: int | None = None
    drop_last: bool = False
    at: str | PathLike[str] | Sequence[int] | Array | None = None
    anchor: Anchor = "end"
    time_unit: str | None = None
    max_windows: int = MAX_WINDOWS

    def __post_init__(self) -> None:
        for name, option in [
            ("duration_us", "--duration (in microseconds)"),
            ("count", "--count"),
            ("stride_us", "--stride (in microseconds)"),
            ("max_windows", "--max-windows"),
        ]:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check_positive(option, getattr(self, name)))
        check_choice("--anchor", self.anchor, Anchor)
        anchored = self.at is not None
        if self.count and self.duration_us:
            raise SettingsError("give --duration or --count, not both")
        if self.stride_us and (self.count or anchored):
            raise SettingsError("--stride goes with --duration, and not with --count or --at")
        if self.drop_last and anchored:
            raise SettingsError("--at makes a window for every timestamp; leave out --drop-last")
        if not anchored and (self.anchor != "end" or self.time_unit):
            raise SettingsError("--anchor and --time-unit go with --at, which is not given")

    @property
    def length_us(self) -> int:
        return self.duration_us or DEFAULT_DURATION_US

    @property
    def step_us(self) -> int:
        return self.stride_us or self.length_us

    def share_before(self, length: int) -> int:
        """How much of a window's length comes before its timestamp."""
        return {"end": length, "center": length // 2, "start": 0}[self.anchor]

    def number_for(self, n_events: int, span_us: int) -> int:
        """How many windows this many events make, when `at` is not given."""
        if self.count:
            return n_events // self.count if self.drop_last else -(-n_events // self.count)
        last_start_us = span_us + 1 - self.length_us if self.drop_last else span_us
        return max(last_start_us // self.step_us + 1, 0)


def cut(
    chunks: Iterable[Events], windows: Windows, times: Iterable[int] | None = None
) -> Iterator[Window]:
    """Cut ordered chunks. `times` are the ascending timestamps that `windows.at` stands for."""
    backlog = _Backlog(chunks)
    if times is None:
        if windows.count:
            return _by_count(backlog, windows.count, windows.drop_last)
        return _by_duration(backlog, windows)
    if windows.count:
        return _count_at(backlog, windows, windows.count, times)
    return _duration_at(backlog, windows, times)


class _Backlog:
    """The part of a stream that is still needed. Events are numbered from the stream's start."""

    def __init__(self, chunks: Iterable[Events]) -> None:
        self._unread = (chunk for chunk in chunks if len(chunk))
        self._held: deque[Events] = deque()
        self._first = 0
        self._end = 0
        self._nothing = Events.empty()
        self.newest_us: int | None = None

    def seek(self, t_us: int, keep: int = 0) -> int:
        """As `find`, and forget all but `keep` events before it."""
        while self._ends_before(t_us):
            self.forget(self._end - keep)
            if not self._read():
                break
        number = self.find(t_us)
        self.forget(number - keep)
        return number

    def find(self, t_us: int) -> int:
        """The number of the first event at or after a time."""
        while self._ends_before(t_us) and self._read():
            pass
        number = self._first
        for chunk in self._held:
            if chunk.t[-1] >= t_us:
                return number + int(chunk.t.searchsorted(t_us))
            number += len(chunk)
        return number

    def take(self, first: int, stop: int) -> Events:
        while self._end < stop and self._read():
            pass
        parts = []
        number = self._first
        for chunk in self._held:
            if max(first, number) < min(stop, number + len(chunk)):
                parts.append(chunk[max(first - number, 0) : stop - number])
            number += len(chunk)
        return Events.concatenate(parts) if parts else self._nothing

    def forget(self, before: int) -> None:
        while self._held and self._first + len(self._held[0]) <= before:
            self._first += len(self._held.popleft())

    def _ends_before(self, t_us: int) -> bool:
        return self.newest_us is None or self.newest_us < t_us

    def _read(self) -> bool:
        chunk = next(self._unread, None)
        if chunk is not None:
            self._held.append(chunk)
            self._end += len(chunk)
            self.newest_us = int(chunk.t[-1])
        return chunk is not None


def _by_duration(backlog: _Backlog, windows: Windows) -> Iterator[Window]:
    opening = backlog.take(0, 1)
    if not len(opening):
        return
    for start_us in count_from(int(opening.t[0]), windows.step_us):
        end_us = start_us + windows.length_us
        first, stop = backlog.seek(start_us), backlog.find(end_us)
        assert backlog.newest_us is not None
        if backlog.newest_us < (end_us - 1 if windows.drop_last else start_us):
            return
        yield Window(backlog.take(first, stop), start_us, end_us, first=first)


def _by_count(backlog: _Backlog, count: int, drop_last: bool) -> Iterator[Window]:
    for first in count_from(0, count):
        backlog.forget(first)
        events = backlog.take(first, first + count)
        if len(events) < (count if drop_last else 1):
            return
        yield Window(events, int(events.t[0]), int(events.t[-1]), first=first)


def _duration_at(backlog: _Backlog, windows: Windows, times: Iterable[int]) -> Iterator[Window]:
    for t_us in map(int, times):
        start_us = t_us - windows.share_before(windows.length_us)
        end_us = start_us + windows.length_us
        first = backlog.seek(start_us)
        events = backlog.take(first, backlog.find(end_us + 1))
        yield Window(events, start_us, end_us, t_us, first=first)


def _count_at(
    backlog: _Backlog, windows: Windows, count: int, times: Iterable[int]
) -> Iterator[Window]:
    before = windows.share_before(count)
    for t_us in map(int, times):
        # Events at the timestamp itself belong to a window that ends there.
        first = backlog.seek(t_us + (windows.anchor == "end"), keep=before) - before
        events = backlog.take(first, first + count)
        start_us, end_us = (int(events.t[0]), int(events.t[-1])) if len(events) else (t_us, t_us)
        yield Window(events, start_us, end_us, t_us, first=max(first, 0))
