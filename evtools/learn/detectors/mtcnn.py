"""The MTCNN face detector of facenet-pytorch."""

import numpy as np
from facenet_pytorch import MTCNN

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.torch_network import TorchNetwork


class Mtcnn(TorchNetwork):
    classes = ("face",)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._model = MTCNN(select_largest=False, device=self.device)

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        with self.device_turn:
            found = self._model.detect(np.stack(frames), landmarks=True)
        return [_faces(*face) for face in zip(*found, strict=True)]


def _faces(corners: Array | None, scores: Array, landmarks: Array) -> Detections:
    rows = [(), (), ()] if corners is None else [corners, scores, landmarks]
    corners, scores, landmarks = (np.array(values, np.float32) for values in rows)
    return Detections(
        corners.reshape(-1, 4), scores, ["face"] * len(scores), landmarks.reshape(-1, 5, 2)
    )
