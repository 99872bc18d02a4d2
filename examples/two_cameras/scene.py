"""A generated scene that looks different in visible light and in infrared."""

import cv2
import numpy as np

SIZE = (346, 260)
_SPRITE = 96


class Scene:
    """Three things wander in front of a wall. The card's letters show only in infrared."""

    def __init__(self, seed=0):
        random = np.random.default_rng(seed)
        self._paces = random.uniform(0.5, 2.3, (3, 3, 2))
        self._phases = random.uniform(0, 2 * np.pi, (3, 3, 2))
        self._walls = _walls(random)
        self._sprites = [_ball(), _card(), _leaf()]

    def picture(self, seconds, band, view=None, size=SIZE):
        """Band 0 is visible and 1 infrared. `view` maps the scene's pixels to the camera's."""
        canvas = self._walls[band].copy()
        # Two sines whose paces are unrelated, so that the motion never repeats.
        courses = np.sin(self._paces * seconds + self._phases) @ (0.6, 0.4)
        for (shades, mask), (across, down, turn) in zip(self._sprites, courses, strict=True):
            placing = cv2.getRotationMatrix2D((_SPRITE / 2, _SPRITE / 2), 40 * turn, 1)
            placing[:, 2] += np.multiply(SIZE, (0.5 + 0.45 * across, 0.5 + 0.45 * down))
            placing[:, 2] -= _SPRITE / 2
            shade, cover = (cv2.warpAffine(each, placing, SIZE) for each in (shades[band], mask))
            canvas += (shade - canvas) * cover
        view = np.eye(3) if view is None else view
        seen = cv2.warpPerspective(canvas, view, size, borderMode=cv2.BORDER_REPLICATE)
        return seen.round().astype(np.uint8)


def beamsplitter(size, degrees=4.0, zoom=1.08, shift=(7.0, -5.0), keystone=8e-5):
    """The view of a camera of this size that looks through a mirror, and is a little askew."""
    centred = np.array([[1, 0, (1 - SIZE[0]) / 2], [0, 1, (1 - SIZE[1]) / 2], [0, 0, 1]])
    turn = cv2.getRotationMatrix2D((0, 0), degrees, zoom * size[0] / SIZE[0])
    askew = np.vstack([turn, [keystone, 0, 1]]) @ np.diag([-1, 1, 1])
    placed = np.array([[1, 0, size[0] / 2 + shift[0]], [0, 1, size[1] / 2 + shift[1]], [0, 0, 1]])
    return placed @ askew @ centred


def _walls(random):
    walls = np.full((2, *SIZE[::-1]), 110, np.float32)
    for _ in range(40):
        corner = random.integers(-20, SIZE)
        for wall in walls:
            cv2.rectangle(wall, corner, corner + 50, random.uniform(85, 135), -1)
    return [cv2.GaussianBlur(wall, (0, 0), 0.8) for wall in walls]


def _sprite(mask, visible, infrared):
    layers = [cv2.GaussianBlur(np.float32(each), (0, 0), 0.8) for each in (visible, infrared, mask)]
    return layers[:2], layers[2]


def _ball():
    y, x = np.mgrid[:_SPRITE, :_SPRITE] - _SPRITE / 2
    stripes = np.sin(x / 3) > 0
    return _sprite(np.hypot(x, y) < 30, 40 + 190 * stripes, 160 + 70 * stripes)


def _card():
    y, x = np.mgrid[:_SPRITE, :_SPRITE] - _SPRITE / 2
    letters = np.full((_SPRITE, _SPRITE), 220, np.uint8)
    cv2.putText(letters, "IR", (26, 62), cv2.FONT_HERSHEY_DUPLEX, 1.4, 30, 3)
    return _sprite((abs(x) < 36) & (abs(y) < 26), np.full(x.shape, 35), letters)


def _leaf():
    y, x = np.mgrid[:_SPRITE, :_SPRITE] - _SPRITE / 2
    veins = (abs(y) < 1.5) | ((x - abs(y)) % 14 < 2)
    return _sprite(abs(y) < 22 - x * x / 85, 45 + 60 * veins, 235 - 90 * veins)
