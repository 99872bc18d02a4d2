"""Windows at regular times from a pipe, as its events come."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from evtools.core.errors import LimitError
from evtools.core.events import Events
from evtools.core.limits import MAX_WINDOWS
from evtools.core.samples import Boxes, Frame, Labelled
from evtools.core.units import format_seconds
from evtools.core.window import Window
from evtools.ops.windows import DEFAULT_DURATION_US, cut
from evtools.tasks.pairing.moments import Moments
from evtools.tasks.pairing.views import InputView


def is_live(view: InputView, moments: Moments) -> bool:
    """Whether this is a pipe whose times are known without reading it to its end."""
    recording = view.recording
    if not recording.is_stream or view.frames or moments.at is not None:
        return False
    may_have_times = any(map(recording.reader.may_hold, (Frame, Boxes, Labelled)))
    return bool(recording.stated_size and (moments.stride_us or not may_have_times))


class LiveWindows:
    """At the times that `Moments` gives a file. The pipe is read once, and not copied."""

    def __init__(self, view: InputView, moments: Moments) -> None:
        self._view, self._stride_us = view, moments.stride_us or DEFAULT_DURATION_US
        self._chunks = replace(view.recording, keeps_stream=False).events()
        self._uncut = deque[Events]()
        self._first_us = view.recording.first_time()
        self._newest_us = self._first_us - 1

    def bursts(self) -> Iterator[Iterator[Window]]:
        """Each ends where the next window would have to wait for the pipe."""
        settings = self._view.input.windows(np.empty(0, np.int64))
        windows = cut(self._events(), settings, self._times())

        def burst(first: Window) -> Iterator[Window]:
            for window in chain([first], windows):
                yield window
                if max(window.t_end, window.t_anchor or 0) + self._stride_us >= self._newest_us:
                    return

        return map(burst, windows)

    def _times(self) -> Iterator[int]:
        t_us = self._first_us + self._stride_us // 2
        while True:
            while t_us > self._newest_us:
                if not self._read():
                    if t_us - self._stride_us // 2 <= self._newest_us:
                        yield self._newest_us
                    return
            yield t_us
            t_us += self._stride_us

    def _events(self) -> Iterator[Events]:
        while self._uncut or self._read():
            yield self._uncut.popleft()

    def _read(self) -> bool:
        if (events := next(self._chunks, None)) is None:
            return False
        before_us, self._newest_us = self._newest_us, int(events.t[-1])
        if self._newest_us - before_us > MAX_WINDOWS * self._stride_us:
            raise LimitError(
                f"{self._view.recording.path}: its clock leaps after {format_seconds(before_us)}, "
                f"by more than {MAX_WINDOWS:,} windows. Give a longer --stride, or an --end"
            )
        self._uncut.append(events)
        return True
