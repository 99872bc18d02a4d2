"""Cropping, scaling, turning and mirroring an input together with its boxes."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from evtools.core.columns import Array
from evtools.core.labels import N_LANDMARKS
from evtools.core.limits import Size
from evtools.learn.pictures import GREY, resized
from evtools.learn.supervised.augmentation import Augmentation
from evtools.ops.opencv import cv2
from evtools.ops.resampling import resampled

IGNORED = -1
"""In place of a class: neither an object nor background."""

# Of a box. With less of it in the crop, it is ignored.
_MIN_VISIBLE = 0.3
# A detector meets its input unblurred, so some crops must be too.
_UNZOOMED_SHARE = 0.2
# Of a crop's side: how far from its middle the box in focus may lie.
_FOCUS_REACH = 0.35
# In a mirror the left eye is the right one, and so are the corners of the mouth.
_MIRRORED_POINTS = [1, 0, 2, 4, 3]


def augmented(
    pictures: Sequence[Array], rows: Array, scale: float, crop: Size, how: Augmentation, seed: int
) -> tuple[list[Array], Array]:
    """(C, H, W) pictures of one size, and their rows of class, corners and landmarks.

    A picture is a uint8 frame, or else a grid, which comes back as float32.
    """
    *places, zoom, is_zoomed, turn, flip, focus, pick = (
        np.random.default_rng(seed).random(8).tolist()
    )
    scale *= math.exp(how.zoom * (1.5 * zoom - 0.5)) if is_zoomed > _UNZOOMED_SHARE else 1
    size, sides, place = np.array(pictures[0].shape[:0:-1]), np.array(crop), np.array(places)
    spare = size * scale - sides
    corner = place * spare
    if focus < how.focus and len(objects := rows[rows[:, 0] != IGNORED, 1:5]):
        middle = objects[int(pick * len(objects))].reshape(2, 2).sum(axis=0) * (scale / 2)
        wanted = middle - sides * (0.5 + _FOCUS_REACH * (2 * place - 1))
        corner = wanted.clip(np.minimum(spare, 0), np.maximum(spare, 0))
    angle = math.radians(how.degrees * (2 * turn - 1))
    cosine, sine = math.cos(angle), math.sin(angle)
    mirror = -1 if how.flip and flip < 0.5 else 1
    linear = np.array([[mirror * cosine, -mirror * sine], [sine, cosine]])

    # Only the part that the crop can reach is resized.
    centre, reach = corner + sides / 2, abs(linear.T) @ sides / 2
    first = np.floor((centre - reach) / scale).clip(0, size - 1).astype(int)
    stop = np.ceil((centre + reach) / scale).clip(first + 1, size).astype(int)
    parts = [each[:, first[1] : stop[1], first[0] : stop[0]] for each in pictures]
    new_size = np.rint((stop - first) * scale).clip(1).astype(int)
    factors = new_size / (stop - first)
    # By whole pixels, so that a crop that is not turned is not blurred.
    shift = np.rint(sides / 2 + linear @ (first * scale - centre))
    crops = [_placed(_resized(part, new_size), linear, shift, crop) for part in parts]
    return crops, _moved(rows, linear * factors, shift - linear @ (first * factors), sides)


def _resized(part: Array, size: Array) -> Array:
    if part.shape[:0:-1] == tuple(size):
        return part.astype(np.float32) if part.dtype == bool else part
    wanted = int(size[0]), int(size[1])
    if part.dtype != np.uint8:
        return resampled(part, wanted)
    return resized(torch.from_numpy(part)[None], wanted)[0].round_().byte().numpy()


def _placed(part: Array, linear: Array, shift: Array, crop: Size) -> Array:
    is_frame = part.dtype == np.uint8
    result = np.full((len(part), *crop[::-1]), GREY * is_frame, part.dtype)
    if linear[0, 1] == 0 and linear[1, 1] == 1:
        left, top = shift.astype(int)
        if linear[0, 0] < 0:
            part, left = part[..., ::-1], left - part.shape[2]
        part = part[:, max(-top, 0) : crop[1] - top, max(-left, 0) : crop[0] - left]
        result[:, max(top, 0) :, max(left, 0) :][:, : part.shape[1], : part.shape[2]] = part
        return result
    # OpenCV counts from the centres of pixels.
    matrix = np.column_stack([linear, shift + linear @ (0.5, 0.5) - 0.5])
    flags = cv2.INTER_LINEAR if is_frame else cv2.INTER_NEAREST
    for plane, out in zip(part, result, strict=True):
        cv2.warpAffine(plane, matrix, crop, out, flags, cv2.BORDER_CONSTANT, [GREY * is_frame])
    return result


def _moved(rows: Array, linear: Array, shift: Array, sides: Array) -> Array:
    """A box is taken to hold an ellipse, as its own corners would overstate a turned object."""
    if not len(rows):
        return rows
    corners = rows[:, 1:5].reshape(-1, 2, 2)
    middles = (corners[:, 0] + corners[:, 1]) / 2 @ linear.T + shift
    halves = np.sqrt(np.square(corners[:, 1] - corners[:, 0]) @ np.square(linear.T)) / 2
    low, high = (middles - halves).clip(0, sides), (middles + halves).clip(0, sides)
    areas = (high - low).prod(axis=1)
    classes = np.where(areas < _MIN_VISIBLE * 4 * halves.prod(axis=1), IGNORED, rows[:, 0])
    points = (rows[:, 5:].reshape(-1, N_LANDMARKS, 2) + 0.5) @ linear.T + shift
    points[((points < 0) | (points > sides)).any(axis=2)] = np.nan
    points = points[:, _MIRRORED_POINTS] if np.linalg.det(linear) < 0 else points
    moved = np.column_stack([classes, low, high, points.reshape(-1, 2 * N_LANDMARKS) - 0.5])
    return moved[areas > 0].astype(np.float32)
