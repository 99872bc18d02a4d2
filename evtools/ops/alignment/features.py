"""Turning pictures into what two cameras of any band have in common."""

from collections.abc import Callable
from functools import partial

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.ops.alignment.pose import Grid, magnification, resizing
from evtools.ops.opencv import cv2


def blurred(pictures: Array, sigma: float) -> Array:
    """Float32 pictures, with zeros beyond their borders."""
    result = np.empty(pictures.shape, np.float32)
    side = 2 * int(np.ceil(2.5 * sigma)) + 1
    for index in np.ndindex(pictures.shape[:-2]):
        cv2.GaussianBlur(
            pictures[index], (side, side), sigma, result[index], borderType=cv2.BORDER_CONSTANT
        )
    return result


def inner(mask: Array) -> Array:
    """As float32, less a rim in which blurring shows the border and not the scene."""
    return cv2.erode(mask.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=0).astype("f4")


def detail(pictures: Array, mask: Array, radius: int) -> Array:
    """Each picture less its local mean, within a mask."""
    window = (2 * radius + 1,) * 2
    inside = mask.astype(np.float32)

    def local_sum(picture: Array) -> Array:
        return cv2.blur(picture, window, borderType=cv2.BORDER_CONSTANT)

    scale = inside / local_sum(inside).clip(1e-3)
    result = pictures * inside
    for picture in result.reshape(-1, *mask.shape):
        picture -= local_sum(picture) * scale
    return result


def evened(activity: Array) -> Array:
    """From 0 to 1, since bands agree on where things move and not on how much that shows."""
    return np.asarray(activity / (activity + np.float32(activity.mean() or 1)))


def edge_field(pictures: Array, mask: Array) -> Array:
    """(N, 2, height, width): each edge as a vector at twice its angle.

    Twice the angle is the same whichever side is brighter. All edges that stand out from their
    surroundings count alike.
    """
    result = np.empty((len(pictures), 2, *mask.shape), np.float32)
    inside = inner(mask)
    for picture, (cosine, sine) in zip(pictures, result, strict=True):
        smooth = cv2.GaussianBlur(picture, (0, 0), 0.5)
        across, down = (cv2.Scharr(smooth, -1, *order) * inside for order in ((1, 0), (0, 1)))
        energy = across * across + down * down
        usual = 0.5 * cv2.blur(energy, (7, 7)) + 0.05 * float(energy.mean()) + 1e-3
        np.divide(across * across - down * down, energy + usual, cosine)
        np.divide(2 * across * down, energy + usual, sine)
    return result


def halved(picture: Array, n_times: int) -> Array:
    for _ in range(n_times):
        picture = cv2.pyrDown(picture)
    return picture


def sampling(
    size: tuple[int, ...], sensor: Size, grid: Grid
) -> tuple[int, Callable[[Array], Array]]:
    """How often to halve a picture of a whole sensor, so that sampling skips no pixel, and what
    then puts it on a grid."""
    matrix = grid.matrix @ resizing((size[0], size[1]), sensor)
    shrinking = 1.2 / magnification(matrix, np.divide(size, 2))
    n_halvings = int(np.log2(np.clip(shrinking, 1, max(min(size) / 2, 1))))
    # Each pixel of a half lies on an even one of the whole.
    matrix = matrix @ np.diag([2.0**n_halvings, 2.0**n_halvings, 1])
    return n_halvings, partial(
        cv2.warpPerspective, M=matrix, dsize=grid.size, borderMode=cv2.BORDER_REPLICATE
    )


def warped(picture: Array, sensor: Size, grid: Grid) -> Array:
    n_halvings, warp = sampling(picture.shape[::-1], sensor, grid)
    return warp(halved(picture, n_halvings))
