"""How a stream's events spread over time, gathered in bounded memory."""

from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events

_MAX_BINS = 1_500
MIN_GAP_US = 10_000
# At a steady rate, a pause this many times the mean has a chance of e^-100.
_GAP_RATIO = 100
_MAX_PAUSES = 10_000


class RateHistogram:
    """ON and OFF counts in bins from the first event. The bins widen as the stream goes on."""

    def __init__(self) -> None:
        self.first_us = self.last_us = 0
        self.bin_us = 1
        self._counts = np.zeros((2, _MAX_BINS), np.int64)

    def add(self, events: Events) -> None:
        if not self._counts.any():
            self.first_us = int(events.t[0])
        self.last_us = int(events.t[-1])
        while self.last_us - self.first_us >= _MAX_BINS * self.bin_us:
            # 1, 2, 10, 20 and so on: other widths would beat against a simulator's round steps.
            factor = 2 if str(self.bin_us).startswith("1") else 5
            merged = self._counts.reshape(2, -1, factor).sum(axis=2)
            self._counts = np.pad(merged, ((0, 0), (0, _MAX_BINS - merged.shape[1])))
            self.bin_us *= factor
        rows = events.t.searchsorted(self.first_us + self.bin_us * np.arange(_MAX_BINS + 1))
        filled = np.flatnonzero(totals := np.diff(rows))
        n_on = np.add.reduceat(events.p > 0, rows[filled], dtype=np.int64)
        self._counts[:, filled] += n_on, totals[filled] - n_on

    def rates(self) -> tuple[Array, Array]:
        """The bins' edges in seconds from the first event, and (ON, OFF) events a second."""
        span_us = self.last_us - self.first_us + 1
        # A last bin that is mostly past the end would show a rate that is mostly chance.
        n_bins = max(round(span_us / self.bin_us), 1)
        counts = np.add.reduceat(self._counts, np.arange(n_bins), axis=1)
        edges = np.append(np.arange(n_bins) * self.bin_us, span_us) / 1e6
        return edges, counts / np.diff(edges)


class Gap(NamedTuple):
    start_us: int
    length_us: int


class GapFinder:
    """Pauses of at least 10 ms that are also 100 times the usual step between timestamps."""

    def __init__(self) -> None:
        self._last_us: int | None = None
        self._n_steps = self._span_us = 0
        self._pauses = np.empty((0, 2), np.int64)

    def add(self, events: Events) -> None:
        t = events.t
        steps = np.diff(t, prepend=t[0] if self._last_us is None else self._last_us)
        self._last_us = int(t[-1])
        self._n_steps += int(np.count_nonzero(steps))
        self._span_us += int(steps.sum())
        if len(long := np.flatnonzero(steps >= MIN_GAP_US)):
            pauses = np.concatenate(
                [self._pauses, np.stack([t[long] - steps[long], steps[long]], 1)]
            )
            self._pauses = pauses[np.argsort(-pauses[:, 1], kind="stable")[:_MAX_PAUSES]]

    def gaps(self) -> list[Gap]:
        """The longest first. The usual step is the mean of those that are shorter."""
        lengths = self._pauses[:, 1]
        n_shorter = self._n_steps - np.arange(1, len(lengths) + 1)
        mean_us = (self._span_us - lengths.cumsum()) / np.maximum(n_shorter, 1)
        # Where most steps are long, as between a simulator's frames, they are the usual ones.
        stands_out = (lengths >= _GAP_RATIO * mean_us) & (2 * n_shorter > self._n_steps)
        n_gaps = np.flatnonzero(stands_out).max(initial=-1) + 1
        return [Gap(*pause) for pause in self._pauses[:n_gaps].tolist()]
