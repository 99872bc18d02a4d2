"""The MTCNN face detector of facenet-pytorch, with the thresholds of its three stages."""

from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from facenet_pytorch.models import mtcnn

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.learn.detectors.faces import FACE, find_faces
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.torch_network import TorchNetwork


def built(**options: Any) -> Any:
    """Its weights are part of the installed package, in a format too old for `weights_only`."""
    with patch.object(mtcnn, "torch", _Trusting()):
        return mtcnn.MTCNN(**options)


class _Trusting:
    """torch as that one module sees it, so that no other load is affected."""

    load = staticmethod(partial(torch.load, weights_only=False))

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


class Mtcnn(TorchNetwork):
    classes = (FACE,)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._image_size = settings.image_size
        if self.device.type == "mps":
            # Metal cannot shrink a picture by area to just any size.
            self.device, self.on_gpu = torch.device("cpu"), False
        self._model = built(select_largest=False, device=self.device)
        for layer in self._model.modules():
            if isinstance(layer, torch.nn.MaxPool2d) and not self.on_gpu:
                layer.forward = partial(_max_pool, side=layer.kernel_size)

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        # Given several frames, its last NMS breaks ties by what the other frames hold.
        return [find_faces(self._find, frame, self._image_size) for frame in frames]

    def _find(self, frame: Array) -> Array | None:
        # It fails on a picture that is too small for any face.
        if min(frame.shape[:2]) < self._model.min_face_size:
            return None
        corners, scores, landmarks = self._model.detect(frame, landmarks=True)
        if corners is None:
            return None
        return np.column_stack([corners, landmarks.reshape(len(corners), -1), scores])


def _max_pool(features: torch.Tensor, side: int) -> torch.Tensor:
    """With stride 2, rounding the size up. torch's own also finds indices, at thrice the cost."""
    for axis in 2, 3:
        length = (features.shape[axis] - side + 1) // 2 + 1
        lines = features.movedim(axis, 0)
        pooled = lines[: 2 * length : 2].clone()
        for start in range(1, side):
            others = lines[start::2][:length]
            pooled[: len(others)].clamp_min_(others)
        features = pooled.movedim(0, axis)
    return features
