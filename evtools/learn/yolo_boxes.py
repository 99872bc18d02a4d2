"""From a YOLO's input to its boxes in torch alone, so that ONNX can take it."""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from evtools.core.limits import Size
from evtools.learn.detectors import yolo
from evtools.learn.harness import Layout, TensorBoxes, suppressed


class YoloBoxes(nn.Module):
    """It changes the model. `n_points` of a pose head's go beside the corners."""

    def __init__(
        self, model: Any, size: Size, layout: Layout, min_score: float, n_points: int = 0
    ) -> None:
        super().__init__()
        self.model, self._min_score = yolo.fused(model), min_score
        self._width = 2 * n_points
        self._sides = torch.tensor(size * (2 + n_points), dtype=torch.float32)
        self._corner = torch.tensor(layout.padding[::2] * (2 + n_points))
        seen = (1, 1) if yolo.is_rtdetr(model) else layout.size
        self._seen = torch.tensor(seen * (2 + n_points))

    def forward(self, pixels: Tensor) -> TensorBoxes:
        output = self.model(pixels)[0]
        # A model that also segments gives its masks second.
        rows = (output if isinstance(output, Tensor) else output[0])[0]
        if needs_nms := yolo.needs_nms(self.model):
            rows = yolo.with_best_class(rows, len(self.model.names))
        rows = rows[rows[:, 4] >= self._min_score]
        corners, scores, classes = rows[:, :4], rows[:, 4], rows[:, 5]
        if needs_nms or yolo.is_rtdetr(self.model):
            corners = box_convert(corners, "cxcywh", "xyxy")
        corners = torch.cat([corners, rows[:, 6 : 6 + self._width]], 1) if self._width else corners
        if needs_nms:
            every = suppressed((corners, scores, classes), yolo.IOU, max(pixels.shape[2:]))
            corners, scores, classes = (each[: yolo.max_boxes(self.model)] for each in every)
        corners = (corners - self._corner) * self._sides / self._seen
        if not yolo.is_rtdetr(self.model):
            corners = corners.clamp(min=0).minimum(self._sides)
        return corners, scores, classes.long()
