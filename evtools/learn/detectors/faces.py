"""What the face detectors share. They take a picture of any size, so frames go in as they are."""

from collections.abc import Callable

import numpy as np

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.core.labels import DESCRIPTOR_WIDTH, N_LANDMARKS
from evtools.ops.opencv import cv2

FACE = "face"


def find_faces(
    find: Callable[[Array], Array | None], frame: Array, image_size: int | None
) -> Detections:
    """`find` gives rows of x1, y1, x2, y2, five landmarks and the score, or None."""
    size = np.array(frame.shape[1::-1])
    seen = np.rint(size * (image_size or size.max()) / size.max()).clip(1).astype(int)
    if is_resized := bool((seen != size).any()):
        smoothing = cv2.INTER_AREA if seen.max() < size.max() else cv2.INTER_LINEAR
        frame = cv2.resize(frame, seen.tolist(), interpolation=smoothing)
    found = find(frame)
    rows = np.array(() if found is None else found, np.float32).reshape(-1, DESCRIPTOR_WIDTH + 1)
    corners, landmarks = rows[:, :4], rows[:, 4:-1].reshape(-1, N_LANDMARKS, 2)
    if is_resized:
        scale = (size / seen).astype(np.float32)
        corners, landmarks = corners * np.tile(scale, 2), (landmarks + 0.5) * scale - 0.5
    return Detections(corners, rows[:, -1], [FACE] * len(rows), landmarks)
