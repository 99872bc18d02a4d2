import math
from types import SimpleNamespace

import numpy as np
import pytest

from evtools import Boxes, InputError
from evtools.ops.geometry import move_boxes
from evtools.ops.warp import Warp
from tests.builders.common import SIZE, random_events
from tests.builders.warps import MIRROR, OTHER_SIZE, lands, through, warped


@pytest.fixture(params=["numpy", "kernels"])
def either_way(request, monkeypatch):
    modules = {"numba": None} if request.param == "kernels" else {}
    monkeypatch.setattr("evtools.ops.pixel_table.sys", SimpleNamespace(modules=modules))


def random_homography(seed):
    random = np.random.default_rng(seed)
    spread = [[0.15, 0.15, 5], [0.15, 0.15, 5], [1e-3, 1e-3, 0]]
    # Any multiple is the same homography.
    return random.normal(MIRROR if seed % 2 else np.eye(3), spread) * random.choice([1, -3, 0.01])


@pytest.mark.parametrize("seed", range(6))
def test_events_go_to_the_nearest_pixel(either_way, seed, monkeypatch):
    monkeypatch.setattr("evtools.ops.warp._PIECE_PIXELS", 100 * seed + 1)
    homography = random_homography(seed)
    warp = Warp(homography, OTHER_SIZE, SIZE)
    other, ref = random_events(seed, 501, OTHER_SIZE), random_events(seed, 501)
    assert warp.events(other) == warped(other, homography, SIZE)
    n_seen = len(warped(ref, np.linalg.inv(homography), OTHER_SIZE))
    assert warp.back.count_lost(ref) == len(ref) - n_seen
    assert warp.mirrors == seed % 2


def test_all_none_and_stray_events(either_way, events):
    assert Warp(np.eye(3), SIZE, SIZE).events(events) == events
    assert not len(Warp([[1, 0, 1e5], [0, 1, 0], [0, 0, 1]], SIZE, SIZE).events(events))
    with pytest.raises(InputError, match="outside the 56x40 sensor"):
        Warp(MIRROR, OTHER_SIZE, SIZE).events(events)


def bilinear(pixels, homography, size):
    height, width, channels = pixels.shape
    inverse, result = np.linalg.inv(homography), np.zeros((size[1], size[0], channels))
    for y, x in np.ndindex(size[::-1]):
        if lands(inverse, x, y, (width, height)):
            u, v = np.clip(through(inverse, x, y), 0, (width - 1, height - 1))
            for row in math.floor(v), math.floor(v) + 1:
                for column in math.floor(u), math.floor(u) + 1:
                    if weight := (1 - abs(u - column)) * (1 - abs(v - row)):
                        result[y, x] += weight * pixels[row, column].astype(float)
    return result


@pytest.mark.parametrize(
    ("dtype", "channels", "peak"),
    [
        *[("uint8", 1, 255), ("uint8", 2, 255), ("uint8", 3, 255), ("uint16", 9, 65_535)],
        *[(">u2", 1, 65_535), ("int16", 5, -30_000), ("uint32", 1, 4e9), ("float32", 4, 1)],
        *[("float16", 1, 1), ("float64", 2, 1)],
    ],
)
def test_frames_are_bilinear_in_any_depth(dtype, channels, peak):
    pixels = (np.random.default_rng(0).random((40, 56, channels)) * peak).astype(dtype)
    found = Warp(MIRROR, OTHER_SIZE, SIZE).pixels(pixels)
    assert found.dtype == pixels.dtype
    rounding = 0.51 * (pixels.dtype.kind != "f")
    expected = bilinear(pixels, MIRROR, SIZE)
    # For some types, OpenCV places a sample to 1/32 of a pixel.
    np.testing.assert_allclose(found, expected, atol=rounding + abs(peak) / 32)
    assert not found[~expected.any(axis=2)].any()


def test_a_mirror_changes_no_value():
    pixels = np.random.default_rng(0).integers(2**16, size=(48, 64, 1), dtype=np.uint16)
    found = Warp([[-1, 0, 63], [0, 1, 0], [0, 0, 1]], SIZE, SIZE).pixels(pixels)
    assert np.array_equal(found, pixels[:, ::-1])


def test_frames_are_averaged_when_they_shrink():
    pixels = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    # A quarter turn, to a fifth of the width and half of the height.
    turn = [[0, 1 / 2, -1 / 4], [-1 / 5, 0, 11 + 2 / 5], [0, 0, 1]]
    means = pixels.reshape(20, 2, 12, 5, 3).mean(axis=(1, 3))
    found = Warp(turn, (60, 40), (20, 12)).pixels(pixels)
    np.testing.assert_allclose(found, np.rot90(means), atol=0.51)


def test_boxes_and_landmarks_follow_and_are_clipped():
    landmarks = [12, 12, 18, 12, 15, 15, 13, 18, np.nan, np.nan]
    corners = [[10, 10, 20, 20], [45, 30, 1e6, 50], [55, 0, 56, 1], [-9, -9, -1, -1]]
    boxes = Boxes(np.arange(4), np.float32([row + landmarks for row in corners]))
    moved = move_boxes(boxes, [Warp(MIRROR, OTHER_SIZE, SIZE)])
    assert moved.t.tolist() == [0, 1]
    for found, (x1, y1, x2, y2) in zip(
        moved.descriptor, [corners[0], [45, 30, 56, 40]], strict=True
    ):
        points = np.array([through(MIRROR, x - 0.5, y - 0.5) for x in (x1, x2) for y in (y1, y2)])
        bounds = np.clip([points.min(axis=0) + 0.5, points.max(axis=0) + 0.5], 0, SIZE)
        np.testing.assert_allclose(found[:4], bounds.ravel(), atol=1e-4)
        # In a mirror, the left eye is the right one.
        points = [through(MIRROR, *landmarks[2 * n : 2 * n + 2]) for n in (1, 0, 2, 4, 3)]
        np.testing.assert_allclose(found[4:], np.ravel(points), atol=1e-4)
