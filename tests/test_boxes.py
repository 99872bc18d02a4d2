"""Suppression, fusion, tracks and counts of events, against plain transcriptions."""

import numpy as np
import pytest

import evtools
from evtools import Boxes, Ensemble, SettingsError
from evtools.core.columns import rebatch
from evtools.ops.boxes.counting import events_in_boxes
from evtools.ops.boxes.ensemble import Clusters
from evtools.ops.boxes.tracks import steadied
from evtools.ops.colour import to_rgb
from tests.builders.common import random_events

SEEDS = range(8)


def table(rows, source="a", **columns):
    """From rows of t, x1, y1, x2, y2, score and class."""
    rows = np.array(rows, float).reshape(-1, 7)
    descriptor = np.full((len(rows), 14), np.nan, np.float32)
    descriptor[:, :4] = rows[:, 1:5]
    t, score, class_id = rows[:, 0].astype(int), np.float32(rows[:, 5]), np.int32(rows[:, 6])
    columns = {name: np.full(len(rows), value, np.uint8) for name, value in columns.items()}
    return Boxes(t, descriptor, score, class_id, np.full(len(rows), source, object), **columns)


def random_rows(random, n, n_frames=3):
    corner, size = random.uniform(0, 40, (n, 2)), random.uniform(10, 30, (n, 2))
    t, classes = np.sort(random.integers(n_frames, size=n)), random.integers(2, size=n)
    return np.c_[t, corner, corner + size, random.uniform(0.1, 1, n), classes]


def iou(a, b):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def rows_of(boxes):
    rows = np.c_[boxes.t, boxes.descriptor[:, :4], boxes.score, boxes.class_id]
    return np.array(sorted(rows.tolist()))


@pytest.mark.parametrize("threshold", [0, 0.3, 0.5, 0.9, 1])
def test_nms_equals_torchvisions(threshold):
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    for seed in range(30):
        rows = random_rows(np.random.default_rng(seed), seed * 10)
        # Whole numbers put some overlaps exactly on the threshold.
        corners, scores, classes = rows[:, 1:5].round(seed % 2 * 9), rows[:, 5], rows[:, 6]
        tensors = [torch.tensor(each) for each in (corners, scores, classes)]
        theirs = torchvision.ops.nms(*tensors[:2], threshold)
        assert evtools.nms(corners, scores, threshold).tolist() == theirs.tolist()
        theirs = torchvision.ops.batched_nms(*tensors, threshold)
        assert evtools.nms(corners, scores, threshold, classes).tolist() == theirs.tolist()


@pytest.mark.parametrize("min_votes", [1, 2, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_ensemble_is_the_papers(seed, min_votes):
    random = np.random.default_rng(seed)
    truth, *found = (random_rows(random, n) for n in (12, 30, 30, 30))
    truth[:, 5] = 1
    kept = [(row, None) for row in truth]
    candidates = [(row, number) for number, rows in enumerate(found) for row in rows]
    for row, number in sorted(candidates, key=lambda pair: -pair[0][5]):
        for other, voters in kept:
            if (row[0], row[6]) == (other[0], other[6]) and iou(row[1:5], other[1:5]) > 0.3:
                (voters or set()).add(number)
                break
        else:
            kept.append((row, {number}))
    expected = [row for row, voters in kept if voters is None or len(voters) >= min_votes]

    merged = Clusters(table(truth), list(map(table, found)), Ensemble(min_votes=min_votes)).merged()
    np.testing.assert_allclose(rows_of(merged), rows_of(table(expected)))
    assert (merged.is_pseudo == 0).sum() == len(truth)
    assert (np.diff(merged.t) >= 0).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_fusion_is_that_of_solovyev(seed):
    random = np.random.default_rng(seed)
    found = [random_rows(random, 30) for _ in range(3)]

    def fused(members):
        rows = np.array([row for row, _ in members])
        corners = np.average(rows[:, 1:5], axis=0, weights=rows[:, 5])
        score = rows[:, 5].mean() * len({number for _, number in members}) / 3
        return [rows[0, 0], *corners, score, rows[0, 6]]

    def fit(row, members):
        other = fused(members)
        return iou(row[1:5], other[1:5]) * ((row[0], row[6]) == (other[0], other[6]))

    clusters = []
    candidates = [(row, number) for number, rows in enumerate(found) for row in rows]
    for row, number in sorted(candidates, key=lambda pair: -pair[0][5]):
        fits = [fit(row, members) for members in clusters]
        if max(fits, default=0) > 0.3:
            clusters[np.argmax(fits)].append((row, number))
        else:
            clusters.append([(row, number)])
    merged = Clusters(table([]), list(map(table, found)), Ensemble(merge="wbf")).merged()
    np.testing.assert_allclose(rows_of(merged), sorted(map(fused, clusters)), rtol=1e-5)


def test_fusion_leaves_existing_labels_alone_and_takes_the_landmarks_that_there_are():
    truth = table([[0, 0, 0, 10, 10, 1, 0]], "labels")
    plain = table([[0, 1, 1, 11, 11, 1, 0], [0, 50, 50, 60, 60, 0.9, 0]], "plain")
    marked = table([[0, 52, 50, 62, 60, 0.3, 0]], "marked")
    marked.descriptor[:, 4:] = np.arange(10)
    merged = Clusters(truth, [plain, marked], Ensemble(merge="wbf")).merged()
    assert merged.source.tolist() == ["labels", "plain"] and merged.votes.tolist() == [1, 2]
    np.testing.assert_array_equal(merged.descriptor[0], truth.descriptor[0])
    np.testing.assert_allclose(merged.descriptor[1], [50.5, 50, 60.5, 60, *range(10)], atol=1e-5)
    np.testing.assert_allclose(merged.score, [1, 0.6])


def walker(times, y=0, speed=3, kind=0):
    return [[t, speed * t, y, speed * t + 10, y + 20, 0.9, kind] for t in times]


def steady(rows, times=range(20), max_gap=3, min_length=2, is_pseudo=1):
    boxes = table(sorted(rows), is_pseudo=is_pseudo)
    return steadied(boxes, np.array(times), max_gap, min_length, 0.3)


def test_short_gaps_are_filled_and_long_ones_are_not():
    boxes = steady(walker([0, 1, 2, 4, 5, 9, 10, 15, 16]))
    np.testing.assert_allclose(rows_of(boxes), walker([*range(11), 15, 16]), atol=1e-5)
    assert boxes.t[boxes.source == "interpolated"].tolist() == [3, 6, 7, 8]


def test_a_gap_is_filled_evenly_in_time():
    times = [0, 1, 4, 5]
    boxes = steady(walker([0, 5], speed=1), times)
    np.testing.assert_allclose(rows_of(boxes), walker(times, speed=1), atol=1e-5)


def test_flickers_go_but_an_existing_label_stays():
    rows = walker([3, 4]) + walker([7], y=100) + walker([5], kind=1)
    np.testing.assert_allclose(rows_of(steady(rows)), walker([3, 4]), atol=1e-5)
    assert len(steady(rows, is_pseudo=0)) == 4
    assert len(steady(rows, min_length=3)) == 0
    assert len(steady(walker([0]), times=[0])) == 1
    assert len(steady([])) == 0


def test_objects_that_cross_keep_their_own_ways():
    def going(times):
        return walker(times) + [[t, 60 - 3 * t, 15, 70 - 3 * t, 35, 0.9, 0] for t in times]

    boxes = steady(going([t for t in range(20) if t not in (9, 10, 11)]))
    np.testing.assert_allclose(rows_of(boxes), sorted(going(range(20))), atol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_pass_over_time_adds_no_duplicate_and_moves_nothing(seed):
    rows = random_rows(np.random.default_rng(seed), 60, n_frames=20)
    before = Clusters(table([]), [table(rows)], Ensemble()).merged()
    after = steadied(before, np.arange(20), 3, 1, 0.3)
    assert after[after.source != "interpolated"] == before and len(after) > len(before)
    assert len(Clusters(table([]), [after], Ensemble()).merged()) == len(after)


@pytest.mark.parametrize("seed", SEEDS)
def test_events_are_counted_by_pixel_centre_over_a_closed_window(seed):
    random, events = np.random.default_rng(seed), random_events(seed)
    rows = random_rows(random, 40)
    rows[:, 1:5] = (rows[:, 1:5] * 2).round() / 2 - 8
    rows[:, 0] = np.sort(random.choice(events.t, 40))
    duration_us = int(rows[20, 0] - events.t[events.t.searchsorted(rows[20, 0]) // 2])
    x, y = events.x + 0.5, events.y + 0.5
    expected = [
        ((t - duration_us <= events.t) & (events.t <= t))[
            (x1 <= x) & (x < x2) & (y1 <= y) & (y < y2)
        ].sum()
        for t, x1, y1, x2, y2 in rows[:, :5]
    ]
    counts = events_in_boxes(rebatch([events], 1 + seed * 97), table(rows), duration_us)
    assert counts.tolist() == expected and max(expected) > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"iou": 2},
        {"merge": "x"},
        {"min_votes": 0},
        {"max_gap": -1},
        {"merge": "none", "max_gap": 1},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SettingsError):
        Ensemble(**settings)


def test_deep_frames_become_eight_bits():
    ramp = np.arange(256, dtype=np.uint8).repeat(40).reshape(64, 160, 1)
    wide = ramp.astype(np.uint16)
    for deep in ramp, wide * 257, wide * 16, wide * 2 + 7000, ramp / 255, ramp / 10 - 5:
        np.testing.assert_array_equal(to_rgb(deep, [0]), ramp.repeat(3, axis=2))
    hot = wide + 7000
    hot[0, 0] = 65535
    assert np.abs(to_rgb(hot, [0]).astype(int) - ramp)[1:].max() <= 1
    np.testing.assert_array_equal(to_rgb(wide + 7000, [0], (7255, 7000))[..., :1], 255 - ramp)
