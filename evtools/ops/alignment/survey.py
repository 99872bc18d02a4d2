"""One pass over a camera's events or frames, and excerpts of them in bounded memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.core.recording import Recording
from evtools.ops.alignment.footage import Footage
from evtools.ops.alignment.overview import Overview
from evtools.ops.alignment.pose import Region
from evtools.ops.opencv import cv2

_LEAST_SEEK_US = 50_000


class Survey(ABC):
    """Times count from `start_us`. `totals` is a picture of all the change that there was."""

    kind: str
    size: Size
    start_us: int
    overview: Overview
    totals: Array
    period: float = 0.0
    """From one frame to the next."""
    least_bin: float = 0.0
    """Shorter bins of time would hold mostly noise."""
    capacity: float
    """The length of footage that can be held whole, at the mean rate."""
    _whole: Footage | None = None

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    @property
    def duration(self) -> float:
        return self.overview.duration

    @property
    def is_held(self) -> bool:
        return self._whole is not None

    def excerpt(self, spans: Array) -> Footage:
        """Footage that covers (N, 2) ascending spans of time, thinned if they hold too much."""
        return self._whole or self._read(spans)

    @abstractmethod
    def _read(self, spans: Array) -> Footage: ...

    def _views(self, edges: Array) -> Iterator[Recording]:
        """Parts of the recording that cover (N, 2) spans of its own clock, each once."""
        gaps = edges[1:, 0] - edges[:-1, 1] > _LEAST_SEEK_US
        for run in np.split(edges, np.flatnonzero(gaps & self.recording.reader.seeks) + 1):
            yield self.recording.between(run[0, 0], run[-1, 1])

    @cached_property
    def busy_region(self) -> Region:
        """Where nearly all of the change is, above the noise that is everywhere."""
        shrunk = np.ceil(np.multiply(self.size, min(96 / max(self.size), 1))).astype(int)
        totals = cv2.resize(self.totals, shrunk.tolist(), interpolation=cv2.INTER_AREA)
        smooth = cv2.GaussianBlur(totals, (0, 0), 1)
        noise = min(3 * np.quantile(smooth, 0.25), 0.1 * smooth.max())
        excess = np.sqrt((smooth - noise - 0.01 * smooth.max()).clip(0))
        if not excess.any():
            return Region.of_sensor(self.size)
        bounds = []
        for axis, side in enumerate(self.size):
            shares = np.cumsum(excess.sum(axis=axis)) / excess.sum()
            low, high = shares.searchsorted([0.002, 0.998])
            bounds.append(np.clip([low - 4, high + 5], 0, len(shares)) * side / len(shares) - 0.5)
        return Region.around(np.transpose(bounds))
