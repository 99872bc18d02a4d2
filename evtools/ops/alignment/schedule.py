"""When to compare two cameras, given roughly how their clocks relate."""

from copy import copy
from typing import Self

import numpy as np

from evtools.core.columns import Array
from evtools.ops.alignment.clock_search import ClockSearch
from evtools.ops.alignment.footage import PAIR_SPAN
from evtools.ops.alignment.pose import Clock
from evtools.ops.alignment.survey import Survey

_EPISODES = 16
_MOST_CANDIDATES = 2**16
# In frame periods. A window must take in a change between frames, but many take much memory.
_FRAME_REACHES = 1.25, 3


class Schedule:
    """`episodes` are (N, 2) spans of A's time, whose footage fits in memory.

    Windows start with `reach`, and may range from `least_reach` to `longest_reach`. The clock may
    stray by `slack` before B's footage is missing.
    """

    def __init__(self, a: Survey, b: Survey, search: ClockSearch | None, clock: Clock) -> None:
        self._durations = a.duration, b.duration
        self.search = search
        self.clock = clock
        start, end = self._span = self.overlap(clock)
        period = max(a.period, b.period)
        self.reach = self.least_reach = max(_FRAME_REACHES[0] * period, 1)
        self.episodes = np.array([[0, a.duration] if a.is_held else [start, end]])
        if search:
            longest = min(_FRAME_REACHES[1] * period or np.inf, (end - start) / 8)
            self.reach = max(min(max(search.time_scale, 2 * search.bin_us), longest), self.reach)
            # Much shorter windows would match the bursts of a DAVIS's own frame readout.
            self.least_reach = max(self.least_reach, self.reach / 32)
            if end - start > (capacity := min(a.capacity, b.capacity)):
                self.episodes = self._episodes(capacity)
        is_held = a.is_held and b.is_held
        self.longest_reach = (end - start) / 4 if is_held and not period else self.reach
        self.slack = (end - start) / 3 if is_held else self.reach

    def narrowed(self, clock: Clock, reach: float, n_windows: int) -> Self:
        """Single windows all over the overlap, for a clock that is nearly right."""
        schedule = copy(self)
        schedule.clock, schedule.reach, schedule.slack = clock, reach, reach / 4
        schedule.episodes = self.overlap(clock)[None]
        schedule.episodes = schedule.times(clock, reach, n_windows)[:, None].repeat(2, axis=1)
        return schedule

    def suits(self, clock: Clock) -> bool:
        return bool(abs(clock.of(self._span) - self.clock.of(self._span)).max() <= self.reach / 2)

    def overlap(self, clock: Clock) -> Array:
        """The start and end in A's time."""
        return clock.inverse().of(np.array([0, self._durations[1]])).clip(0, self._durations[0])

    def times(self, clock: Clock, reach: float, n_times: int) -> Array:
        """Centres of windows that both cameras cover, drawn to where much happens."""
        step = max(0.75 * reach, np.diff(self.episodes).sum() / _MOST_CANDIDATES)
        times = np.concatenate([np.arange(first, last + 1, step) for first, last in self.episodes])
        start, end = self.overlap(clock)
        margin = reach * (1 + PAIR_SPAN / 2)
        times = times[(start + margin <= times) & (times <= end - margin)]
        return self._busiest(times, n_times) if len(times) else np.array([(start + end) / 2])

    def _busiest(self, times: Array, n_times: int) -> Array:
        """The busiest of each of n runs of these times, the runs being shorter where it is busy."""
        if len(times) <= n_times or not self.search:
            return times
        activity = np.sqrt(self.search.activity(times)) + 1e-9
        runs = (np.cumsum(activity) - activity / 2) * n_times // activity.sum()
        order = np.lexsort((activity, runs))
        return times[order[np.append(np.diff(runs[order]) > 0, True)]]

    def _episodes(self, capacity: float) -> Array:
        start, end = self._span
        length = max(0.8 * capacity / _EPISODES - 4.5 * self.reach, 0)
        spacing = length + 4.5 * self.reach
        centres = np.arange(start + min(spacing, end - start) / 2, end, spacing)
        return self._busiest(centres, _EPISODES)[:, None] + np.array([-0.5, 0.5]) * length
