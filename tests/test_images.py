import math

import numpy as np
import pytest

import evtools
from evtools import InputError
from tests.builders.common import SIZE, random_events
from tests.reference import marked, rows


def test_binary_frame(events):
    frame = evtools.binary_frame(events, size=SIZE)
    assert frame.dtype == np.uint8
    assert np.array_equal(frame, marked(events, SIZE))
    assert not evtools.binary_frame(events[:0], SIZE, out=frame).any()


def test_polarity_frame(events):
    red, green = (marked(events[events.p == p], SIZE) for p in (-1, 1))
    assert np.array_equal(evtools.polarity_frame(events, SIZE), [red, green, 0 * red])


def test_count_frame_stops_at_255():
    events = random_events(n=1_530, size=(3, 2))
    counts = np.bincount(events.y * 3 + events.x).reshape(2, 3)
    assert counts.min() < 255 < counts.max()
    assert np.array_equal(evtools.count_frame(events, (3, 2)), counts.clip(0, 255))


@pytest.mark.parametrize(("decay_us", "tau"), [(None, 200_000), (70_000, 70_000)])
def test_time_surface(events, decay_us, tau):
    expected = np.zeros(SIZE[::-1])
    for t, x, y, _ in rows(events):
        expected[y, x] = round(255 * math.exp((t - 600_000) / tau))
    surface = evtools.time_surface(events, SIZE, decay_us=decay_us, bounds_us=(0, 600_000))
    assert np.array_equal(surface, expected)


@pytest.mark.parametrize(
    ("pixel", "dtype", "shown"),
    [
        ([90], np.uint8, [90, 90, 90]),
        ([10, 20, 30], np.uint8, [10, 20, 30]),
        ([10, 20, 30, 255], np.uint8, [10, 20, 30]),
        ([10, 30], np.uint8, [20, 20, 20]),
        ([0, 200, 1000], np.uint16, [0, 51, 255]),
    ],
)
def test_overlay(pixel, dtype, shown):
    events = evtools.Events(t=[0, 1], x=[0, 1], y=[0, 0], p=[1, -1])
    image = evtools.overlay_frame(events, (3, 1), np.array([[pixel] * 3], dtype))
    assert image[:, 0].T.tolist() == [[0, 255, 0], [255, 0, 0], shown]


@pytest.mark.parametrize("name", ["binary_frame", "count_frame", "polarity_frame", "time_surface"])
def test_events_outside_the_size(events, name):
    with pytest.raises(InputError, match="outside the 63x48"):
        getattr(evtools, name)(events, (63, 48))
