from fractions import Fraction
from itertools import product

import h5py
import hdf5plugin
import numpy as np
import pytest

import evtools
from evtools import Boxes, Events, FilterChain, Filters, Frame
from tests.builders.common import SIZE, random_events
from tests.builders.packed import write_ms_evs, write_multispectral

WIDTH, HEIGHT = SIZE
Y, X = np.mgrid[:HEIGHT, :WIDTH]
IDENTITY = np.stack([X, Y], axis=2).astype(np.float32)
EVERY_PIXEL = Events(np.arange(X.size), X.ravel(), Y.ravel(), np.ones(X.size))
NUMBERED = np.arange(X.size, dtype=np.uint16).reshape(HEIGHT, WIDTH, 1)
FACE = [10, 8, 30, 20, 14, 11, 25, 11, 20, 14, 16, 17, 24, 17]


def chain(size=SIZE, **settings):
    return FilterChain(Filters(**settings), size)


def moved_frame(pixels, **settings):
    return chain(pixels.shape[1::-1], **settings).frame(Frame(0, pixels)).pixels


def moved_boxes(rows, **settings):
    return chain(**settings).boxes(Boxes(np.arange(len(rows)), np.array(rows))).descriptor


def lens(x, y):
    gain = 1 + 1e-4 * ((x - 30) ** 2 + (y - 25) ** 2)
    return np.stack([30 + (x - 30) * gain + 0.05 * y, 25 + (y - 25) * gain], axis=-1)


@pytest.mark.parametrize(
    ("crop", "flip", "rotate"),
    list(product([None, (5, 3, 41, 30)], [None, "x", "y", "xy"], [0, 90, 180, 270])),
)
def test_events_frames_and_boxes_move_as_an_array_does(crop, flip, rotate):
    settings = {"crop": crop, "flip": flip, "rotate": rotate}
    expected = NUMBERED[3:33, 5:46] if crop else NUMBERED
    expected = np.flip(expected, [{"x": 1, "y": 0}[axis] for axis in flip or ""])
    expected = np.rot90(expected, -rotate // 90)
    assert chain(**settings).size == expected.shape[1::-1]
    assert np.array_equal(moved_frame(NUMBERED, **settings), expected)
    events = chain(**settings)(EVERY_PIXEL)
    assert len(events) == expected.size
    assert np.array_equal(expected[events.y, events.x, 0], events.t)

    (row,) = moved_boxes([FACE], **settings)
    y, x = np.nonzero(np.isin(expected[..., 0], NUMBERED[8:20, 10:30]))
    assert row[:4].tolist() == [x.min(), y.min(), x.max() + 1, y.max() + 1]
    order = [1, 0, 2, 4, 3] if flip in ("x", "y") else range(5)
    for (x, y), number in zip(row[4:].reshape(5, 2), order, strict=True):
        assert expected[int(y), int(x)] == NUMBERED[FACE[5 + 2 * number], FACE[4 + 2 * number]]
        assert x % 1 == y % 1 == 0


@pytest.mark.parametrize(
    ("scale", "size"),
    [
        ("1", SIZE),
        ("1/2", (32, 24)),
        ("1/5", (13, 10)),
        ("0.75", (48, 36)),
        ("0.3", (20, 15)),
        ("0.35", (23, 17)),
        ("0.4", (26, 20)),
        ("0.44", (28, 21)),
        ("50x7", (50, 7)),
        ("1/100000", (1, 1)),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_scale(scale, size, dtype):
    factors = [Fraction(50, 64), Fraction(7, 48)] if "x" in scale else [Fraction(scale)] * 2
    assert chain(scale=scale).size == size
    events = chain(scale=scale)(EVERY_PIXEL)
    for new, old, factor in zip((events.x, events.y), (X, Y), factors, strict=True):
        assert new.tolist() == [int((i + Fraction(1, 2)) * factor) for i in old.ravel().tolist()]

    # Cut into parts so fine that each lies in one old pixel and one new one.
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(HEIGHT, WIDTH, 2))
    means = pixels.astype(float)
    for axis, factor, side in zip((1, 0), factors, size, strict=True):
        step = factor.denominator
        fine = np.repeat(means, factor.numerator, axis).swapaxes(0, axis)
        means = np.stack([fine[i * step : (i + 1) * step].mean(0) for i in range(side)], axis)
    result = moved_frame(pixels.astype(dtype), scale=scale)
    assert result.dtype == dtype
    assert np.abs(result - means).max() <= 0.5 + 1e-6


def test_scale_keeps_edges_and_centres_apart():
    (row,) = moved_boxes([FACE], scale=0.5)
    assert row[:6].tolist() == [5, 4, 15, 10, 6.75, 5.25]


def test_boxes_are_clipped_or_dropped_with_their_columns():
    nan = [np.nan] * 10
    rows = [[0, 0, 10, 10, *nan], [40, 30, 5, 12, *nan], [30, 0, 60, 40, *nan], [np.nan] * 14]
    cropping = chain(crop=(10, 10, 20, 30), flip="x")
    boxes = cropping.boxes(Boxes(np.arange(4), np.array(rows), score=np.arange(4) / 4))
    np.testing.assert_array_equal(boxes.descriptor, [[0, 2, 20, 20, *nan], rows[3]])
    assert (boxes.t.tolist(), boxes.score.tolist()) == ([1, 3], [0.25, 0.75])
    assert cropping.report.n_boxes_removed == 2


def test_a_rounded_up_scale_does_not_bring_back_what_a_crop_cut():
    boxes = [[10, 8, 30, 20], [1, 4, 30, 20]]
    assert moved_boxes(boxes, crop=(0, 0, 9, 20), scale="1/4").tolist() == [[0.25, 1, 2.25, 5]]


def test_columns_of_unknown_meaning_are_left_and_noted():
    assert moved_boxes([[1, 2, 3, 4]], flip="x").tolist() == [[61, 2, 63, 4]]
    with pytest.warns(evtools.Note, match="first four"):
        assert moved_boxes([[1, 2, 3, 4, 9]], flip="x").tolist() == [[61, 2, 63, 4, 9]]


def test_rectified_events_go_to_the_nearest_pixel():
    targets = lens(X, Y)
    targets[20, 20], targets[21, 21, 0], targets[22, 22, 1] = np.nan, np.inf, 65_536 + 3
    x, y = np.rint(targets + 1e-9).reshape(-1, 2).T
    inside = (x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT)
    rectifying = chain(rectify=targets + 1e-9)
    expected = Events(EVERY_PIXEL.t[inside], x[inside], y[inside], EVERY_PIXEL.p[inside])
    assert rectifying(EVERY_PIXEL) == expected
    assert rectifying.report.removed == {"rectify": (~inside).sum()}


def test_a_map_that_turns_or_shifts_does_what_those_steps_do():
    for targets, settings in [(IDENTITY, {"scale": 1}), (IDENTITY[:, ::-1], {"flip": "x"})]:
        assert chain(rectify=targets)(EVERY_PIXEL) == chain(**settings)(EVERY_PIXEL)
        assert np.array_equal(
            moved_frame(NUMBERED, rectify=targets), moved_frame(NUMBERED, **settings)
        )
        rows = [FACE, [0, 0, 64, 48, *[np.nan] * 10]]
        np.testing.assert_allclose(
            moved_boxes(rows, rectify=targets), moved_boxes(rows, **settings)
        )
    shifted = moved_frame(NUMBERED, rectify=IDENTITY + np.array([3, -2]))
    assert np.array_equal(shifted, np.pad(NUMBERED[2:, :-3], [(0, 2), (3, 0), (0, 0)]))


def test_rectified_frames_invert_the_map():
    # Each pixel holds its own place, so the result tells where it was sampled.
    sampled = moved_frame(IDENTITY, rectify=lens(X, Y))
    np.testing.assert_allclose(lens(sampled[..., 0], sampled[..., 1]), IDENTITY, atol=0.02)


def test_a_hole_in_the_map_is_black_and_no_wider():
    targets, expected = IDENTITY.copy(), NUMBERED.copy()
    targets[10:20, 10:20], expected[10:20, 10:20] = np.nan, 0
    assert np.array_equal(moved_frame(NUMBERED, rectify=targets), expected)
    assert not len(moved_boxes([[12, 12, 18, 18]], rectify=targets))
    assert moved_boxes([[5, 5, 25, 25]], rectify=targets).tolist() == [[5, 5, 25, 25]]


def test_rectified_boxes_hold_their_bent_sides():
    (row,) = moved_boxes([FACE], rectify=lens(X, Y))
    points = lens(*np.meshgrid(np.linspace(9.5, 29.5, 99), np.linspace(7.5, 19.5, 99))) + 0.5
    np.testing.assert_allclose(row[:4], [*points.min((0, 1)), *points.max((0, 1))], atol=0.02)
    np.testing.assert_allclose(row[4:], lens(*np.reshape(FACE[4:], (5, 2)).T).ravel())


@pytest.mark.parametrize("seed", range(12))
def test_any_map_gives_a_result(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(1, 7, 2).tolist())
    values = [np.nan, np.inf, -1e300, 1e8, -0.5, *random.uniform(-3, 9, 30)]
    rectifying = chain(size, rectify=random.choice(values, (*size[::-1], 2)))
    assert rectifying(random_events(seed, 50, size)).inside(size).all()
    assert rectifying.frame(Frame(0, np.full((*size[::-1], 3), 9, np.uint8))).pixels.max() in (0, 9)
    boxes = rectifying.boxes(Boxes(np.arange(9), random.choice(values, (9, 14))))
    assert not (boxes.descriptor[:, :4] > max(size)).any()


def test_a_packed_file_follows_the_geometry(run, tmp_path):
    bands = write_multispectral(source := tmp_path / "in.h5")
    said = run("filter", source, "-o", "out.h5", "--crop", "4,2,20,22", "--rotate", "90").stderr
    with h5py.File(source) as given, h5py.File("out.h5") as file:
        frames = given["device0/images/frames"][:, 2:24, 4:24]
        assert np.array_equal(file["device0/images/frames"], np.rot90(frames, -1, (1, 2)))
        kept = bands[2][(bands[2].x - 4 < 20) & (bands[2].y - 2 < 22)]
        assert np.array_equal(file["device0/events_ch2/xs"], 23 - kept.y)
        assert np.array_equal(file["device0/events_ch2/ys"], kept.x - 4)
        assert file["device1/events"].attrs["resolution"].tolist() == [20, 22]
        assert file["device0/gt/bbox_landmarks/descriptor"][:, :4].tolist() == [[7, 10, 9, 12]]
    assert "Device 1" in said
    assert "outside the output: 2" in said


def test_other_samples_are_left_alone(run, davis):
    run("filter", davis, "-o", "out.h5", "--flip", "x")
    with evtools.open(davis) as given, evtools.open("out.h5") as result:
        assert (result.imu(), result.triggers()) == (given.imu(), given.triggers())
        for before, after in zip(given.frames(), result.frames(), strict=True):
            assert (after.t, after.exposure_us) == (before.t, before.exposure_us)
            assert np.array_equal(after.pixels, before.pixels[:, ::-1])


def test_what_does_not_fit_is_refused(run, tmp_path, raw):
    write_multispectral(tmp_path / "two.h5")
    np.save("map.npy", IDENTITY)
    np.save("turned.npy", IDENTITY.swapaxes(0, 1))
    for arguments, words in [
        ("in.raw --crop 10,0,55,48", "64x48 sensor"),
        ("in.raw --scale 65x48", "only shrinks"),
        ("in.raw --rectify turned.npy", "(48, 64, 2)"),
        ("in.raw --rectify absent.npy", "absent.npy"),
        ("in.raw --rectify in.raw", "no rectification map"),
        ("in.raw --rectify two.h5", "no dataset `rectify_map`"),
        ("two.h5 --rectify map.npy", "--device"),
        ("two.h5 --flip x --size 70x50", "frames are 64x48"),
    ]:
        assert words in run("filter", *arguments.split(), "-o", "out.h5", status=1).stderr
    assert not (tmp_path / "out.h5").exists()
    run("filter", "two.h5", "--flip", "x", "--size", "70x50", "-o", "without_frames.raw")


def test_a_dsec_map_also_gives_the_size(run, tmp_path):
    events = random_events(size=(40, 30))
    write_ms_evs(tmp_path / "in.h5", events, size=None)
    with h5py.File("map.h5", "w") as file:
        file.create_dataset("rectify_map", data=IDENTITY + 9.7, **hdf5plugin.Blosc("zstd"))
    run("filter", "in.h5", "-o", "out.h5", "--rectify", "map.h5")
    with evtools.open("out.h5") as result:
        assert result.size == SIZE
        assert result.read() == Events(events.t, events.x + 10, events.y + 10, events.p)
    failed = run("filter", "in.h5", "-o", "map.h5", "--rectify", "map.h5", "-f", status=1)
    assert "also an input" in failed.stderr


@pytest.mark.parametrize("name", ["map.npy", "map.h5"])
def test_a_damaged_map_gives_a_result_or_a_clear_error(tmp_path, name):
    np.save(tmp_path / "map.npy", IDENTITY[:6, :8])
    with h5py.File(tmp_path / "map.h5", "w") as file:
        file["rectify_map"] = IDENTITY[:6, :8]
    whole = np.fromfile(tmp_path / name, np.uint8)
    random = np.random.default_rng(0)
    n_refused = 0
    for trial in range(60):
        data = whole[: random.integers(len(whole))].copy() if trial % 3 == 0 else whole.copy()
        places = random.integers(len(whole), size=4)
        data[places[places < len(data)]] = random.integers(256)
        data.tofile(tmp_path / "damaged")
        try:
            chain((8, 6), rectify=tmp_path / "damaged")(random_events(size=(8, 6)))
        except evtools.EvtoolsError:
            n_refused += 1
    assert n_refused >= 20
