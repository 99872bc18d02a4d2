"""One band's pixels, advanced from frame to frame."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import LimitError
from evtools.core.events import Events
from evtools.core.parallel import Crew
from evtools.core.units import format_seconds
from evtools.ops.noise import REFRACTORY_FROM_KEPT, NoiseFilter
from evtools.ops.selecting import taken
from evtools.ops.simulation.crossings import NO_MOTION, Paths, Pixels, Span, cross
from evtools.ops.simulation.readout import (
    MAX_SPAN_US,
    leak_keys,
    read_out,
    repeats_a_pixel,
    shot_keys,
    shuffled_places,
)
from evtools.ops.simulation.sensor import Sensor

MAX_EVENTS_BETWEEN_FRAMES = 2**32
# The time between two frames is cut into spans of about this many events at most.
_SPAN_EVENTS = 2**22
# Mismatch leaves a threshold between this share of its value and the inverse.
_LEAST_SHARE = 0.25
_PIXELS_PER_THREAD = 2**16
_SAMPLED_PIXELS = 2**10
# A codec's flicker on a frozen picture stays below this many crossings a pixel and frame.
_FLICKER_RATE = 3e-5


class PixelArray:
    def __init__(
        self, sensor: Sensor, levels: Array, t_us: int, random: np.random.Generator, crew: Crew
    ) -> None:
        self._crew = crew
        self._sensor = sensor
        self._random = random
        self._levels = levels
        self._t_us = self._first_us = t_us
        height, width = levels.shape
        lag = np.zeros(levels.shape, np.float32)
        self._pixels = Pixels(levels.copy(), lag, self._mismatch(), self._mismatch())
        self._leaks = shuffled_places((height if sensor.leak_hz else 0, width), random)
        n_parts = min(crew.threads, max(levels.size // _PIXELS_PER_THREAD, 1))
        self._row_parts = np.array_split(np.arange(height), n_parts)
        self._refractory = NoiseFilter(REFRACTORY_FROM_KEPT, (width, height), sensor.refractory_us)
        self._n_steps = 0
        self._has_strong_change = False
        self.n_crossings = 0

    @property
    def is_still(self) -> bool:
        """Whether the scene has made no events, or only a few lone ones."""
        is_rare = self.n_crossings <= _FLICKER_RATE * self._levels.size * self._n_steps
        return is_rare and not self._has_strong_change

    def advance(self, levels: Array, t_us: int, paths: Paths | None) -> Iterator[Events]:
        """The events up to the next frame. With no `paths`, pixels take it as their new start."""
        if paths is None:
            self._levels = levels
            self._pixels.reference[:], self._pixels.lag[:] = levels, 0
        on, off = (each / self._sensor.gamma for each in self._sensor.thresholds)
        whole_us = t_us - self._t_us
        n_spans = min(self._count_spans(levels, whole_us), whole_us)
        ends_us = (whole_us * number // n_spans for number in range(n_spans + 1))
        for start_us, end_us in pairwise(ends_us):
            duration_us = end_us - start_us
            shares = start_us / whole_us, end_us / whole_us
            span = Span(*shares, duration_us, self._sensor.time_constant_us, on, off)
            keys = self._crossings(levels, paths or NO_MOTION, span)
            self.n_crossings += sum(map(len, keys))
            self._has_strong_change = self._has_strong_change or any(map(repeats_a_pixel, keys))
            keys += self._noise(self._t_us + start_us, duration_us)
            events = read_out(np.concatenate(keys), self._t_us + start_us, duration_us)
            if self._sensor.refractory_us:
                events = taken(events, self._refractory(events))
            if len(events):
                yield events
        self._levels, self._t_us = levels, t_us
        self._n_steps += 1

    def _mismatch(self) -> Array:
        if not self._sensor.mismatch:
            return np.ones(self._levels.shape, np.float32)
        spread = self._random.standard_normal(self._levels.shape, np.float32)
        return (1 + self._sensor.mismatch * spread).clip(_LEAST_SHARE, 1 / _LEAST_SHARE)

    def _count_spans(self, levels: Array, whole_us: int) -> int:
        sensor = self._sensor
        # An odd stride does not keep to a few columns.
        sample = slice(None, None, levels.size // _SAMPLED_PIXELS | 1)
        changes = np.abs(levels.ravel()[sample] - self._levels.ravel()[sample])
        change = float(changes.sum()) / len(changes)
        noise = (sensor.leak_hz + sensor.shot_noise_hz) * whole_us / 1e6
        n_events = levels.size * (change * sensor.gamma / min(sensor.thresholds) + noise)
        if n_events > MAX_EVENTS_BETWEEN_FRAMES:
            raise LimitError(
                f"the {format_seconds(whole_us)} after the frame at {format_seconds(self._t_us)} "
                f"would hold {n_events:.2g} events, and the limit is "
                f"{MAX_EVENTS_BETWEEN_FRAMES:,}. Check the frames' times, the threshold and the "
                "rates of noise"
            )
        return math.floor(max(n_events / _SPAN_EVENTS, whole_us / MAX_SPAN_US)) + 1

    def _crossings(self, levels: Array, paths: Paths, span: Span) -> list[Array]:
        """Keys in the order of their pixels, however those are shared out."""
        work = partial(cross, self._levels, levels, paths, self._pixels, span)
        return self._crew.map(work, self._row_parts)

    def _noise(self, start_us: int, duration_us: int) -> list[Array]:
        sensor, random, n_pixels = self._sensor, self._random, self._levels.size
        keys = []
        if sensor.leak_hz:
            per_us = sensor.leak_hz * n_pixels / 1e6
            keys.append(leak_keys(self._leaks, per_us, start_us - self._first_us, duration_us))
        if sensor.shot_noise_hz:
            count = random.poisson(sensor.shot_noise_hz * n_pixels * duration_us / 1e6)
            keys.append(shot_keys(random.random((count, 3)), *self._levels.shape, duration_us))
        return keys
