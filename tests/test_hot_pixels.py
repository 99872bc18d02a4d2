import numpy as np
import pytest

import evtools
from evtools import Filters, PixelCounter, find_hot_pixels
from tests.builders.common import SIZE, random_events


def hot_in(counts, **options):
    return {(x, y) for y, x in np.argwhere(find_hot_pixels(counts, **options)).tolist()}


def plain_rule(counts, ratio):
    height, width = counts.shape
    padded = np.pad(counts, 2)
    second = np.zeros(counts.shape)
    for y, x in np.ndindex(height, width):
        second[y, x] = np.sort(np.delete(padded[y : y + 5, x : x + 5], 12))[-2]
    stands_out = counts > ratio * (second + 3)
    return stands_out & (counts > ratio * (counts[~stands_out].mean() + 3))


@pytest.mark.parametrize("seed", range(6))
def test_the_rule_is_the_documented_one(seed):
    counts = (np.random.default_rng(seed).pareto(0.8, (20, 30)) * seed).astype(int)
    ratio = [5, 2, 3.5][seed % 3]
    assert np.array_equal(find_hot_pixels(counts, ratio), plain_rule(counts, ratio))


@pytest.mark.parametrize("noise", [0, 0.01, 1, 300])
def test_lone_pixels_and_pairs_are_found_anywhere(noise):
    counts = np.random.default_rng(0).poisson(noise, (48, 64))
    hot = {(0, 0), (63, 47), (30, 0), (0, 20), (1, 20), (10, 10), (11, 11), (40, 30), (40, 31)}
    for number, (x, y) in enumerate(sorted(hot)):
        counts[y, x] = (40 + 10 * noise) * 4**number
    assert hot_in(counts) == hot


@pytest.mark.parametrize("mean", [0, 0.001, 0.3, 3, 10, 10_000])
def test_uniform_noise_has_none(mean):
    assert not hot_in(np.random.default_rng(1).poisson(mean, (720, 1280)))


@pytest.mark.parametrize(
    "place",
    [
        np.s_[20, 5:50],
        np.s_[:, 63],
        np.s_[10:12, 10:12],
        np.s_[0:2, 0:2],
        np.s_[5, 5:8],
        np.s_[::2, ::2],
        (np.arange(30), np.arange(30)),
    ],
    ids=["edge", "border", "LED", "LED in a corner", "dash", "mosaic", "diagonal"],
)
def test_the_scene_is_left_alone(place):
    counts = np.zeros((48, 64), int)
    counts[place] = 5_000
    assert not hot_in(counts)


def test_a_hot_pixel_is_found_on_a_busy_ring():
    y, x = np.mgrid[:48, :64]
    counts = np.random.default_rng(2).poisson(30 * (abs(np.hypot(x - 32, y - 24) - 15) < 3))
    assert not hot_in(counts)
    counts[24, 47] = 170
    assert (hot_in(counts), hot_in(counts, ratio=3)) == (set(), {(47, 24)})


def test_a_quiet_pixel_is_not_hot_for_being_alone():
    counts = np.zeros((48, 64), int)
    counts[:24], counts[40, 10], counts[40, 50] = 1_000, 100, 100_000
    assert hot_in(counts) == {(50, 40)}


def test_tiny_recordings_and_sensors_have_none():
    assert not hot_in(np.pad([[15]], 10))
    assert not hot_in(np.array([[1_000]]))
    assert not hot_in(np.array([[1_000, 900]]))


def test_the_counter_adds_chunks_and_refuses_strays(events):
    counter = PixelCounter(SIZE)
    for part in events[:700], events[:0], events[700:]:
        counter.add(part)
    expected = np.zeros(SIZE[::-1], int)
    np.add.at(expected, (events.y, events.x), 1)
    assert np.array_equal(counter.counts, expected)
    for size in (63, 48), (64, 47):
        with pytest.raises(evtools.InputError, match="outside"):
            PixelCounter(size).add(events)


def test_a_known_mask_needs_no_learning():
    events = random_events()
    mask = np.random.default_rng(0).random(SIZE).T < 0.1
    kept = evtools.filter_events(events, SIZE, Filters(hot_pixels=mask))
    assert kept == events[~mask[events.y, events.x]]
    with pytest.raises(evtools.InputError, match="shape"):
        evtools.filter_events(events, SIZE, Filters(hot_pixels=mask.T))
    with pytest.raises(evtools.SettingsError, match="learn"):
        evtools.FilterChain(Filters(hot_pixels=True), SIZE)(events)
