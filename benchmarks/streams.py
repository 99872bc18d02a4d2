"""Real events repeated to length. Peers read and write them, so that they can check evtools."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import eventcv
import numpy as np
from evutils.io import EventWriter
from evutils.types import Event_dtype

import evtools

_TIME_HIGH = 0x8
_TIME_HIGH_US = 4096


@dataclass
class Stream:
    name: str
    source: Path
    size: tuple[int, int]
    work: Path

    @cached_property
    def period(self):
        """The source's events, as a structured array that starts at time 0."""
        x, y, t, p = eventcv.load(str(self.source)).numpy().astype(np.int64).T
        events = np.zeros(len(t), Event_dtype)
        events["t"], events["x"], events["y"], events["p"] = t - t[0], x, y, p > 0
        return events

    @property
    def period_us(self):
        return int(self.period["t"][-1]) + 1

    def events(self, first, stop):
        """Some events of the endless repetition."""
        repeats, rows = np.divmod(np.arange(first, stop), len(self.period))
        events = self.period[rows]
        events["t"] += repeats * self.period_us
        return events

    def file(self, encoding, at_least):
        """A RAW file of whole repeats, and its number of events."""
        repeats = -(-at_least // len(self.period))
        path = self.work / f"{self.source.stem}-{repeats}-{encoding}.raw"
        if not path.exists():
            self._write(path.with_name("unfinished.raw"), encoding, repeats).rename(path)
        return path, repeats * len(self.period)

    def _write(self, path, encoding, repeats):
        width, height = self.size
        with EventWriter(path, width=width, height=height, format=encoding) as writer:
            for first in range(0, repeats * len(self.period), len(self.period)):
                writer.write(self.events(first, first + len(self.period)))
        return path


class CameraEvt3(Stream):
    """An EVT3 file's own words repeated, with the vectors and padding that its camera wrote."""

    @cached_property
    def _parts(self):
        data = self.source.read_bytes()
        start = 0
        while data.startswith(b"% ", start):
            start = data.index(b"\n", start) + 1
        words = np.frombuffer(data, "<u2", offset=start)
        words = words[np.argmax(words >> 12 == _TIME_HIGH) :]
        highs = np.flatnonzero(words >> 12 == _TIME_HIGH)
        return data[:start], words, highs

    @property
    def period_us(self):
        _, words, highs = self._parts
        return ((int(words[highs[-1]]) - int(words[0])) % 4096 + 1) * _TIME_HIGH_US

    def _write(self, path, encoding, repeats):
        if encoding != "evt3":
            return super()._write(path, encoding, repeats)
        header, words, highs = self._parts
        words = words.copy()
        with path.open("wb") as file:
            file.write(header)
            for _ in range(repeats):
                file.write(words.data)
                later = words[highs] + self.period_us // _TIME_HIGH_US
                words[highs] = _TIME_HIGH << 12 | later & 0xFFF
        return path


def check_events(stream, chunks, n_events):
    """Every event must equal the repetition, counting time from the first."""
    seen = origin = 0
    for t, x, y, p in chunks:
        expected = stream.events(seen, seen + len(t))
        origin = origin if seen else t[0]
        for name, column in zip("txyp", (t - origin, x, y, p > 0), strict=True):
            assert np.array_equal(column, expected[name]), f"{stream.name}: {name} is wrong"
        seen += len(t)
    assert seen == n_events, f"{stream.name}: {seen} events of {n_events}"


def check_grid(grid, events):
    """The grid must equal equation 8, written plainly."""
    bins = len(grid)
    t = (bins - 1) * (events["t"] - events["t"][0]) / (events["t"][-1] - events["t"][0])
    expected = np.zeros(grid.shape)
    for d in range(bins):
        weights = np.where(events["p"], 1, -1) * np.maximum(0, 1 - np.abs(d - t))
        np.add.at(expected[d], (events["y"], events["x"]), weights)
    np.testing.assert_allclose(grid, expected, rtol=1e-4, atol=1e-4)


def chunks(path):
    with evtools.open(path) as recording:
        yield from recording.events()


def drain(make_chunks, *arguments, **options):
    return sum(map(len, make_chunks(*arguments, **options)))


def check_file(stream, path, n_events):
    check_events(stream, ((e.t, e.x, e.y, e.p) for e in chunks(path)), n_events)
