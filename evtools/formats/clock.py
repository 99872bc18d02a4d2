"""Unwrapping a 32-bit clock."""

import numpy as np

from evtools.core.columns import Array

CLOCK_RANGE_US = 2**32


class Unwrapper:
    """Turns successive blocks of stored times into int64 times. A fall by half the range wraps.

    `stored_us` is the last stored time, and `wrapped_us` what the wraps so far add to it.
    """

    def __init__(self, max_disorder_us: int) -> None:
        self._max_disorder_us = max_disorder_us
        self.stored_us = 0
        self.wrapped_us = 0

    def __call__(self, stored: Array) -> Array:
        t = stored.astype(np.int64)
        if not len(t):
            return t
        previous_us, self.stored_us = self.stored_us, int(t[-1])
        if max(int(t.max()), previous_us) - min(int(t.min()), previous_us) < CLOCK_RANGE_US // 2:
            return np.add(t, self.wrapped_us, out=t) if self.wrapped_us else t
        steps = np.diff(t, prepend=previous_us)
        changes = np.zeros_like(t)
        changes[0] = self.wrapped_us
        for index in np.flatnonzero(np.abs(steps) >= CLOCK_RANGE_US // 2).tolist():
            # A rise by the whole range is a late event from before the wrap, not a long pause.
            is_late = self.wrapped_us and steps[index] >= CLOCK_RANGE_US - self._max_disorder_us
            change = CLOCK_RANGE_US if steps[index] < 0 else -CLOCK_RANGE_US if is_late else 0
            changes[index] += change
            self.wrapped_us += change
        return t + changes.cumsum()
