import numpy as np
import pytest

from evtools import Events, InputError, LimitError, SettingsError, stacked_histogram, voxel_grid
from tests.builders.common import SIZE, random_events
from tests.reference import equation_8, rows


def assert_close(grid, expected):
    np.testing.assert_allclose(grid, expected, atol=2e-5, rtol=1e-5)


def test_a_grid_worked_by_hand():
    events = Events(t=[100, 125, 200], x=[0, 1, 1], y=[0, 0, 0], p=[1, -1, 1])
    grid = voxel_grid(events, size=(2, 1), bins=3)
    assert grid.dtype == np.float32
    assert grid.tolist() == [[[1, -0.5]], [[0, -0.5]], [[0, 1]]]


@pytest.mark.parametrize("seed", range(40))
def test_equation_8_and_its_variants(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(3, 40, 2))
    bins, n, start, span = (
        int(random.choice(values))
        for values in ([1, 2, 3, 10, 33], [0, 1, 2, 1024, 3000], [-50, 17 * 10**14], [1, 9, 10**10])
    )
    events = random_events(seed, n, size, start, span)
    if seed % 3 == 0:
        events = events[random.permutation(n)]

    def grid(channels=bins, **options):
        dirty = np.full((channels, *size[::-1]), np.nan, np.float32)
        return voxel_grid(events, size, bins, out=dirty, **options)

    assert_close(grid(), equation_8(events, size, bins))
    assert_close(grid(scaling="tonic"), equation_8(events, size, bins, reach=bins))
    bounds = start - 3, start + 2 * span
    assert_close(grid(scaling="window", bounds_us=bounds), equation_8(events, size, bins, bounds))
    own = (int(events.t.min()), int(events.t.max())) if n else None
    off, on = (equation_8(events[events.p == p], size, bins, own) for p in (-1, 1))
    assert_close(grid(2 * bins, split_polarity=True), np.concatenate([-off, on]))


def test_an_event_on_a_slice_leaves_every_other_cell_exactly_zero():
    for span in range(1, 200):
        events = Events(t=np.arange(10) * span, x=range(10), y=[0] * 10, p=[1] * 10)
        assert np.array_equal(voxel_grid(events, (10, 1))[:, 0], np.eye(10))


def test_standardizing(events):
    expected = voxel_grid(events, SIZE).astype(float)
    cells = expected != 0
    expected[cells] = (expected[cells] - expected[cells].mean()) / expected[cells].std()
    assert_close(voxel_grid(events, SIZE, standardize=True), expected)


@pytest.mark.parametrize("n", [0, 1])
def test_standardizing_leaves_a_grid_with_no_spread(events, n):
    assert_close(voxel_grid(events[:n], SIZE, standardize=True), equation_8(events[:n], SIZE, 10))


def test_float16_is_the_rounded_grid_or_an_error(events):
    half = voxel_grid(events, SIZE, dtype=np.float16, standardize=True)
    assert half.dtype == np.float16
    assert np.array_equal(half, voxel_grid(events, SIZE, standardize=True).astype(np.float16))
    with pytest.raises(LimitError, match="float16"):
        voxel_grid(Events(*np.ones((4, 70_000))), SIZE, dtype="float16")


@pytest.mark.parametrize(("cutoff", "span"), [(255, 10**5), (10, 11), (255, 1)])
def test_stacked_histogram(cutoff, span):
    events = random_events(n=9_000, size=(3, 2), span=span)
    expected = np.zeros((2, 10, 2, 3), int)
    first, last = int(events.t[0]), int(events.t[-1])
    for t, x, y, p in rows(events):
        expected[int(p > 0), min((t - first) * 10 // max(last - first, 1), 9), y, x] += 1
    counts = stacked_histogram(events, (3, 2), cutoff=cutoff)
    assert counts.dtype == np.uint8
    assert np.array_equal(counts, expected.clip(0, cutoff).reshape(20, 2, 3))


def test_strided_and_read_only_columns(events):
    for column in events.columns().values():
        column.flags.writeable = False
    for picked in events, events[::2]:
        assert_close(voxel_grid(picked, SIZE), equation_8(picked, SIZE, 10))


@pytest.mark.parametrize("function", [voxel_grid, stacked_histogram])
@pytest.mark.parametrize("row", [0, 1500, -1])
def test_columns_changed_after_the_fact_cannot_reach_a_kernel(function, row):
    for name, value, error in [
        ("x", 64, InputError),
        ("y", 65_535, InputError),
        ("t", 2**63 - 1, LimitError),
        ("t", -(2**63), LimitError),
    ]:
        events = random_events()
        getattr(events, name)[row] = value
        with pytest.raises(error):
            function(events, SIZE)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"bins": 0}, SettingsError),
        ({"bins": 2.5}, SettingsError),
        ({"bins": 10**9}, LimitError),
        ({"size": (0, 5)}, SettingsError),
        ({"size": (10**6, 10**6)}, LimitError),
        ({"size": (16_384, 16_384)}, LimitError),
        ({"size": SIZE[::-1]}, InputError),
        ({"scaling": "window"}, SettingsError),
        ({"scaling": "window", "bounds_us": (5_000, 6_000)}, InputError),
        ({"dtype": "int8"}, SettingsError),
        ({"out": np.zeros((9, 48, 64), np.float32)}, SettingsError),
    ],
)
def test_bad_settings(events, options, error):
    with pytest.raises(error):
        voxel_grid(events, **{"size": SIZE} | options)


@pytest.mark.parametrize("n_events", [0, 1, 40, 150, 3_000])
@pytest.mark.parametrize(("bins", "split"), [(1, False), (2, True), (10, False), (10, True)])
def test_standardising_does_not_depend_on_how_full_the_grid_is(n_events, bins, split):
    random = np.random.default_rng(n_events)
    # On few pixels and in no order, so that cells are shared and some cancel.
    t, x, y, p = (random.integers(0, stop, n_events) for stop in (10, 9, 7, 2))
    events, options = Events(t, x, y, p), {"bins": bins, "split_polarity": split}
    wanted = voxel_grid(events, (64, 48), **options).astype(float)
    if len(set(filled := wanted[wanted != 0])) > 1:
        wanted[wanted != 0] = (filled - filled.mean()) / filled.std()
    found = voxel_grid(events, (64, 48), standardize=True, **options)
    np.testing.assert_allclose(found, wanted, atol=1e-5)
