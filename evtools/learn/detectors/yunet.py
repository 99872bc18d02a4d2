"""The YuNet face detector, through OpenCV alone."""

from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.learn.detectors.pooled import Network, Spares
from evtools.ops.opencv import cv2


class YuNet(Network):
    classes = ("face",)

    def __init__(self, path: Path) -> None:
        self._models = Spares(lambda: cv2.FaceDetectorYN.create(str(path), "", (320, 320)))

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        with self._models.borrow() as model:
            model.setInputSize(frames[0].shape[1::-1])
            model.setScoreThreshold(min_score)
            found = [model.detect(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))[1] for frame in frames]
        return [_faces(np.empty((0, 15), np.float32) if rows is None else rows) for rows in found]


def _faces(rows: Array) -> Detections:
    """A row is x, y, width, height, five landmarks and the score."""
    corners = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
    return Detections(corners, rows[:, 14], ["face"] * len(rows), rows[:, 4:14].reshape(-1, 5, 2))
