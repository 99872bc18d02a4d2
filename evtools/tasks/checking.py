"""`info --check`: what is wrong with a recording, and what is only worth knowing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import EvtoolsError
from evtools.core.events import Events
from evtools.core.passes import Faults, describe_end
from evtools.core.recording import Recording
from evtools.core.segments import describe_reset
from evtools.core.units import format_seconds
from evtools.ops.activity import GapFinder, RateHistogram
from evtools.ops.hot_pixels import PixelCounter, find_hot_pixels

Finding = dict[str, Any]
DAMAGE_KINDS = ("cut", "unreadable", "disorder", "reset", "outside")
_MAX_LISTED = 100


class Inspection:
    """Fed the events of one pass over `recording`, which goes on past whatever it can."""

    def __init__(self, recording: Recording, forgiving: bool) -> None:
        self._faults = Faults()
        if forgiving:
            segment = "join" if recording.segment is None else recording.segment
            recording = replace(recording, segment=segment, drop_outside=True, faults=self._faults)
        self.recording = recording
        self.rates = RateHistogram()
        self.gaps = GapFinder()
        self.pixels: PixelCounter | None = None
        self.failure: EvtoolsError | None = None

    def add(self, events: Events) -> None:
        for tally in self._counter_for(events), self.rates, self.gaps:
            tally.add(events)

    def _counter_for(self, events: Events) -> PixelCounter:
        """With no size stated the counts grow, since a scan for it would stop at any damage."""
        so_far = self.pixels.counts if self.pixels else np.zeros((0, 0), np.int64)
        rows, columns = so_far.shape
        width, height = self.recording.stated_size or events.extent()
        if self.pixels is None or width > columns or height > rows:
            self.pixels = PixelCounter((max(width, columns), max(height, rows)))
            self.pixels.counts[:rows, :columns] = so_far
        return self.pixels

    @cached_property
    def hot_pixels(self) -> Array:
        """Rows of x, y and the count, the busiest first."""
        counts = self.pixels.counts if self.pixels else np.zeros((1, 1), np.int64)
        y, x = np.nonzero(find_hot_pixels(counts))
        return np.stack([x, y, counts[y, x]], axis=1)[np.argsort(-counts[y, x], kind="stable")]

    def findings(self) -> list[Finding]:
        return [
            {"device": self.recording.device, "kind": kind, "damage": kind in DAMAGE_KINDS} | facts
            for kind, facts in (*self._damage(), *self._remarks())
        ]

    def _damage(self) -> Iterator[tuple[str, Finding]]:
        faults = self._faults
        last_us = self.rates.last_us if self.pixels else None
        for words in list(dict.fromkeys(faults.damage))[:_MAX_LISTED]:
            yield (
                "cut",
                {"message": f"the file {words}{describe_end(last_us)}", "t_last_us": last_us},
            )
        if self.failure:
            yield (
                "unreadable",
                {"message": str(self.failure).removeprefix(f"{self.recording.path}: ")},
            )
        if (late := faults.disorder).n_events:
            message = (
                f"{_some(late.n_events, 'event')} out of order, by up to "
                f"{format_seconds(late.longest_us)}, first at {format_seconds(late.first_us)}. "
                "Reading sorts them"
            )
            yield "disorder", {"message": message, **vars(late)}
        for number, reset in enumerate(faults.resets[:_MAX_LISTED], 1):
            message = f"{describe_reset(reset)}. Read on with --segment {number} or --segment join"
            yield "reset", {"message": message, **reset._asdict()}
        if faults.n_outside:
            message = (
                f"{_some(faults.n_outside, 'event')} outside the sensor. Give its true size with "
                "--size, or --drop-outside"
            )
            yield "outside", {"message": message, "n_events": faults.n_outside}

    def _remarks(self) -> Iterator[tuple[str, Finding]]:
        if not self.pixels:
            return
        reader, count = self.recording.reader, sum(self._faults.rollovers)
        if reader.clock_range_us and not self._faults.resets:
            first, last = (
                (t_us - reader.origin_us) // reader.clock_range_us
                for t_us in (self.rates.first_us, self.rates.last_us)
            )
            count = last - first
        if count:
            message = f"{_some(count, 'rollover')} of the stored clock, unwrapped"
            yield "rollover", {"message": message, "count": count}
        if gaps := self.gaps.gaps():
            length, start = format_seconds(gaps[0].length_us), format_seconds(gaps[0].start_us)
            message = (
                f"{_some(len(gaps), 'gap')} with no events; the longest is {length}, from {start}"
            )
            listed = [gap._asdict() for gap in gaps[:_MAX_LISTED]]
            yield "gap", {"message": message, "count": len(gaps), "gaps": listed}
        if len(hot := self.hot_pixels):
            share = hot[:, 2].sum() / self.pixels.counts.sum()
            message = (
                f"{_some(len(hot), 'hot pixel')} with {share:.1%} of the events, led by "
                f"x={hot[0, 0]}, y={hot[0, 1]}. Remove them with `evtools filter --hot-pixels`"
            )
            yield (
                "hot-pixels",
                {"message": message, "count": len(hot), "pixels": hot[:_MAX_LISTED].tolist()},
            )


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
