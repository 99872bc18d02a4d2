"""Unwrapping a 32-bit clock."""

from collections.abc import Iterable, Iterator

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.reader import Request, Surveyed

CLOCK_RANGE_US = 2**32
# Where times may or may not be of such a clock, only a fall by nearly all of it is a rollover.
_SURE_LEAP_US = CLOCK_RANGE_US - 10_000_000


class Unwrapper:
    """Turns successive blocks of stored times into int64 times. A fall by half the range wraps.

    `stored_us` is the last stored time, and `wrapped_us` what the wraps so far add to it.
    """

    def __init__(self, max_disorder_us: int) -> None:
        self._max_disorder_us = max_disorder_us
        # The stored times before and after the last leap, and what it added.
        self._leap = -1, -1, 0
        self.stored_us = 0
        self.wrapped_us = 0

    def __call__(self, stored: Array, least_leap_us: int = CLOCK_RANGE_US // 2) -> Array:
        t = stored.astype(np.int64)
        if not len(t):
            return t
        previous_us, self.stored_us = self.stored_us, int(t[-1])
        if max(int(t.max()), previous_us) - min(int(t.min()), previous_us) < least_leap_us:
            return np.add(t, self.wrapped_us, out=t) if self.wrapped_us else t
        steps = np.diff(t, prepend=previous_us)
        changes = np.zeros_like(t)
        changes[0] = self.wrapped_us
        is_leap = (np.abs(steps) >= least_leap_us) & (np.abs(steps) < CLOCK_RANGE_US)
        for index in np.flatnonzero(is_leap).tolist():
            change = self._change(int(t[index] - steps[index]), int(t[index]))
            changes[index] += change
            self.wrapped_us += change
        return t + changes.cumsum()

    def _change(self, before_us: int, after_us: int) -> int:
        origin_us, landing_us, added_us = self._leap
        # A rise by the whole range is a late event from before the wrap, not a long pause.
        is_late = self.wrapped_us and after_us - before_us >= CLOCK_RANGE_US - self._max_disorder_us
        change = CLOCK_RANGE_US if after_us < before_us else -CLOCK_RANGE_US if is_late else 0
        if before_us == landing_us and 0 <= after_us - origin_us <= self._max_disorder_us:
            # A leap there and straight back is one wrong time.
            change = -added_us
        self._leap = before_us or -CLOCK_RANGE_US, after_us, change
        return change


def unwrapped(
    chunks: Iterable[tuple[Surveyed, bool]], request: Request, max_disorder_us: int
) -> Iterator[Surveyed]:
    """A table's chunks, each with whether its times are known to be 32-bit microseconds."""
    unwrap = Unwrapper(max_disorder_us)
    is_first = True
    for chunk, is_narrow in chunks:
        t = chunk.events.t
        if not len(t):
            continue
        unwrap.stored_us, is_first = int(t[0]) if is_first else unwrap.stored_us, False
        rises = chunk.in_order and unwrap.stored_us <= t[0]
        if rises and not unwrap.wrapped_us and int(t[-1]) - unwrap.stored_us < CLOCK_RANGE_US // 2:
            unwrap.stored_us = int(t[-1])
            yield chunk
            continue
        wrapped_us = unwrap.wrapped_us
        t = unwrap(t) if is_narrow else unwrap(t, _SURE_LEAP_US)
        request.rolled_over((unwrap.wrapped_us - wrapped_us) // CLOCK_RANGE_US)
        yield Surveyed.of(Events.unchecked(**chunk.events.columns() | {"t": t}))
