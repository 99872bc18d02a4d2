"""Parts of `align` against plain transcriptions and known answers."""

import numpy as np
import pytest

import evtools
from evtools.ops.alignment import pulses
from evtools.ops.alignment.blocks import block_sums
from evtools.ops.alignment.event_footage import EventFootage
from evtools.ops.alignment.footage import PAIR_SPAN
from evtools.ops.alignment.overview import Overview
from evtools.ops.alignment.pose import Clock, Grid, Reading
from evtools.ops.alignment.signals import cross_correlation

CLOCK = Clock(-2_345_678.0, 80e-6)


def heard(times, random=None, lost=0.0):
    """By two cameras of 60 s each, the second of which starts late."""
    trains = []
    for own in times, np.rint(CLOCK.of(times)):
        kept = (own > 0) & (own < 60e6)
        if lost:
            kept &= random.random(len(own)) > lost
        trains.append(pulses.Train(own[kept], 60e6))
    return trains


def assert_is_the_clock(reading):
    ends = np.array([3e6, 60e6])
    assert abs(reading.clock.of(ends) - CLOCK.of(ends)).max() < 10


@pytest.mark.parametrize("seed", range(20))
def test_uneven_pulses_pair_up_though_some_are_lost(seed):
    random = np.random.default_rng(seed)
    times = np.unique(random.integers(0, 63_000, random.choice([30, 300, 3_000]))) * 1e3
    assert_is_the_clock(pulses.by_pattern(*heard(times, random, lost=0.03 * (seed % 2))))


def test_a_burst_of_steady_pulses_pairs_up_by_its_ends():
    assert_is_the_clock(pulses.by_pattern(*heard(np.arange(10e6, 50e6, 1e5))))


def test_one_pulse_each_gives_an_offset_and_no_drift():
    reading = pulses.by_pattern(*heard(np.array([20e6])))
    assert reading.clock == (round(CLOCK.of(20e6)) - 20e6, 0) and not reading.whole


@pytest.mark.parametrize("lost", [0, 0.02])
def test_steady_pulses_need_the_scene(lost):
    trains = heard(np.arange(17, 70e6, 33_333), np.random.default_rng(0), lost)
    assert pulses.by_pattern(*trains) is None
    near = Clock(CLOCK.offset + 1_500, 60e-6)
    assert_is_the_clock(pulses.nearest_to(*trains, Reading(near, 500, "", bias=2_000)))
    assert pulses.nearest_to(*trains, Reading(near, 8_000, "", bias=2_000)) is None


@pytest.mark.parametrize("seed", range(10))
def test_unrelated_pulses_give_no_clock(seed):
    random = np.random.default_rng(seed)
    a, b = (pulses.Train(np.sort(random.uniform(0, 60e6, 20)), 60e6) for _ in range(2))
    assert pulses.by_pattern(a, b) is None
    assert pulses.nearest_to(a, b, Reading(CLOCK, 500, "", bias=2_000)) is None


def test_cross_correlation_is_numpys():
    a, b = (np.random.default_rng(n).normal(size=(n, 3)) for n in (17, 40))
    expected = sum(np.correlate(b[:, n], a[:, n], "full") for n in range(3))
    assert cross_correlation(a, b) == pytest.approx(expected)


def test_the_overview_counts_every_event_however_often_it_merges_bins(events):
    events = events.shifted(-int(events.t[0]))
    overview = Overview((64, 48), shift=5)
    stretched = evtools.Events(events.t * 50, events.x, events.y, events.p)
    for start in range(0, len(events), 100):
        overview.add_events(stretched[start : start + 100])
    bin_us = 64 * overview.bin_us
    activity = overview.activity(bin_us)
    assert overview.bin_us > 32 and overview.rate()[0].sum() == len(events)
    across, down = overview.grid.size
    edges = np.arange(len(activity) + 1) * bin_us - 0.5, down, across
    columns = stretched.t, events.y, events.x
    expected = np.histogramdd(columns, edges, [None, (0, 48), (0, 64)])[0]
    assert (activity.reshape(expected.shape) == expected).all()


def test_events_are_drawn_with_the_stated_window_and_bilinear_weights(events):
    matrix = np.array([[-0.5, 0.1, 25], [0.05, 0.6, -3], [1e-3, 0, 1]])
    t, reach = float(events.t[len(events) // 2]), np.ptp(events.t) / 5
    footage = EventFootage(events[np.arange(len(events))], np.ones((48, 64), bool), 1)
    drawn = footage.changes(np.array([t]), reach, Grid(matrix, (20, 16)), signed=True)[0]
    x, y, depth = matrix @ [events.x, events.y, np.ones(len(events))]
    across = (1 - abs(x / depth - np.arange(20)[:, None])).clip(0)
    down = (1 - abs(y / depth - np.arange(16)[:, None])).clip(0)
    for picture, side in zip(drawn, (-0.5, 0.5), strict=True):
        u = (events.t - t) / reach - side * PAIR_SPAN
        expected = down * events.p * (1 - u * u).clip(0) ** 2 @ across.T
        assert picture == pytest.approx(expected, abs=1e-4) and abs(expected).max() > 1


def test_the_blocks_sums_are_the_plain_products_of_slopes():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 1, 2, 2, 16, 24)).astype(np.float32)
    mask = np.pad(random.random((14, 22)) < 0.8, 1)

    def terms(pairs):
        mean = pairs[0].mean(axis=1)
        slopes = (
            np.gradient(mean, axis=2),
            np.gradient(mean, axis=1),
            np.diff(pairs[0], axis=1)[:, 0],
        )
        return mean * mask, np.array(slopes) * mask

    (a_mean, da), (b_mean, db) = terms(a), terms(b)
    products = [*(b_mean * da - a_mean * db) / 2]
    products += [(da[i] * db[j] + da[j] * db[i]) / 2 for i in range(3) for j in range(i, 3)]
    products += [da[0] ** 2 + da[1] ** 2, db[0] ** 2 + db[1] ** 2, da[2] ** 2, db[2] ** 2]
    expected = np.reshape(products, (13, 2, 2, 8, 3, 8)).sum(axis=(1, 3, 5)).transpose(1, 2, 0)
    assert block_sums(a, b, mask)[0] == pytest.approx(expected, abs=1e-3)
