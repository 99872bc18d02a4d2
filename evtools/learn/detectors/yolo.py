"""Any ultralytics checkpoint that gives upright boxes, with the results of its `predict`."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.learn.detectors.pooled import Settings, Spares
from evtools.learn.detectors.torch_network import TorchNetwork
from evtools.learn.ultralytics import load_network, tamed

with tamed():
    from ultralytics.data.augment import LetterBox
    from ultralytics.utils import nms, ops


class Yolo(TorchNetwork):
    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(settings)
        model = load_network(path)
        self.classes = list(model.names.values())
        self._box = LetterBox(settings.image_size or model.args["imgsz"], auto=True)
        with tamed():
            model = model.fuse(verbose=False).to(self.device, memory_format=torch.channels_last)
        self._models = Spares(lambda: deepcopy(model))

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        pixels = torch.from_numpy(np.stack([self._box(image=frame) for frame in frames]))
        with self._models.borrow() as model:
            raw = model(pixels.to(self.device).permute(0, 3, 1, 2).float() / 255)
        found = []
        for rows in nms.non_max_suppression(raw, min_score, 0.7):
            rows = rows.cpu().numpy()
            corners = ops.scale_boxes(pixels.shape[1:3], rows[:, :4], frames[0].shape)
            found.append(
                Detections(corners, rows[:, 4], [self.classes[int(k)] for k in rows[:, 5]])
            )
        return found
