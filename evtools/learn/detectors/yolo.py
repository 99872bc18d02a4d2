"""Any ultralytics checkpoint that gives upright boxes, with the results of its `predict`."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.core.errors import InputError
from evtools.core.labels import N_LANDMARKS
from evtools.learn.detectors.onednn import fuse_activations
from evtools.learn.detectors.pooled import Settings, Spares
from evtools.learn.detectors.sparse_head import SparseHead
from evtools.learn.detectors.torch_network import TensorNetwork
from evtools.learn.ultralytics import load_network, tamed, task_of
from evtools.ops.boxes.overlap import nms
from evtools.ops.opencv import cv2

with tamed():
    from ultralytics.data.augment import LetterBox
    from ultralytics.nn.modules import RTDETRDecoder
    from ultralytics.utils import checks, ops

# The defaults of `predict`.
IOU = 0.5
_MAX_BOXES = 1_000
MIN_STRIDE = 32
_MASKS_AT_ONCE = 16


def open_yolo(path: Path, settings: Settings) -> Yolo:
    return Yolo(load_yolo(path), settings)


def load_yolo(path: Path) -> Any:
    model = load_network(path)
    _check_usable(path, task_of(model.yaml), channels_of(model))
    return model


def channels_of(model: Any) -> int:
    return model.yaml.get("channels", 3)


def is_rtdetr(model: Any) -> bool:
    return isinstance(model.model[-1], RTDETRDecoder)


def letterbox_of(model: Any, image_size: int | None) -> Any:
    stride = max(int(model.stride.max()), MIN_STRIDE)
    with tamed():
        size = checks.check_imgsz(image_size or model.args["imgsz"], stride, min_dim=2)
    return LetterBox(size, auto=not is_rtdetr(model), scale_fill=is_rtdetr(model), stride=stride)


def fused(model: Any) -> Any:
    """Change the model as `predict` does: one with two heads uses the one that needs NMS."""
    with tamed():
        model.end2end = False
        return model.fuse(verbose=False).requires_grad_(False)


def needs_nms(model: Any) -> bool:
    return not (model.end2end or is_rtdetr(model))


def max_boxes(model: Any) -> int:
    return max(_MAX_BOXES, model.ckpt_max_det or 0)


def with_best_class(columns: torch.Tensor, n_classes: int) -> torch.Tensor:
    """From the output for one frame of a head that needs NMS: rows of box, score and class."""
    boxes, scores, rest = columns.T.tensor_split([4, 4 + n_classes], dim=1)
    best, classes = scores.max(dim=1, keepdim=True)
    return torch.cat([boxes, best, classes, rest], dim=1)


class Yolo(TensorNetwork):
    """It changes the model that it is given."""

    def __init__(self, model: Any, settings: Settings) -> None:
        super().__init__(settings)
        self._channels = channels_of(model)
        self._task = task_of(model.yaml)
        self.classes = [str(model.names[number]) for number in range(len(model.names))]
        self._is_rtdetr = is_rtdetr(model)
        self._letterbox = letterbox_of(model, settings.image_size)
        model = fused(model)
        self._needs_nms, self._max_boxes = needs_nms(model), max_boxes(model)
        model = model.to(self.device)
        if self.device.type != "mps":
            model = model.to(memory_format=torch.channels_last)
        self._keypoints = tuple(getattr(model.model[-1], "kpt_shape", ()))
        self._head = None
        if not self.on_gpu:
            fuse_activations(model)
            self._head = SparseHead.taken_from(model)
        # A head keeps the anchors of its last input, so threads share only the weights.
        self._models = Spares(lambda: deepcopy(model, {id(p): p for p in model.parameters()}))

    def input_pixels(self, height: int, width: int) -> int:
        rows, columns = self._letterbox.new_shape
        return rows * columns * min(height, width) // max(height, width) + 1

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        pictures = np.stack([self._letterbox(image=self._shown(frame)) for frame in frames])
        with self.device_turn:
            pixels = torch.from_numpy(pictures).to(self.device).permute(0, 3, 1, 2)
            return self.find(pixels.float().div_(255), frames[0].shape[:2], min_score)

    def find(
        self, pixels: torch.Tensor, shape: tuple[int, ...], min_score: float
    ) -> list[Detections]:
        seen = tuple(pixels.shape[2:])
        with self._models.borrow() as model:
            output = model(pixels)
            if self._head:
                tables = list(map(self._suppressed, self._head(output, min_score)))
            else:
                tables = self._tables(output[0], min_score, seen)
        return [self._in_frame(rows, seen, shape) for rows in tables]

    def _shown(self, frame: Array) -> Array:
        return frame if self._channels == 3 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None]

    def _tables(self, output: Any, min_score: float, shape: tuple[int, ...]) -> list[Array]:
        """For each frame, rows of x1, y1, x2, y2, score, class and what else the head gives."""
        predictions, prototypes = output if self._task == "segment" else (output, None)
        tables = []
        for number, rows in enumerate(predictions):
            if self._needs_nms:
                rows = with_best_class(rows, len(self.classes))
            rows = rows[rows[:, 4] >= min_score].cpu().numpy()
            if self._needs_nms or self._is_rtdetr:
                rows[:, :4] = ops.xywh2xyxy(rows[:, :4])
            rows = self._suppressed(rows) if self._needs_nms else rows[: self._max_boxes]
            if prototypes is not None and len(rows):
                rows = rows[_has_mask(rows, prototypes[number], shape)]
            tables.append(rows)
        return tables

    def _suppressed(self, rows: Array) -> Array:
        return rows[nms(rows[:, :4], rows[:, 4], IOU, rows[:, 5])[: self._max_boxes]]

    def _in_frame(self, rows: Array, seen: tuple[int, ...], shape: tuple[int, ...]) -> Detections:
        if self._is_rtdetr:
            corners = rows[:, :4] * np.array(shape[::-1] * 2, np.float32)
        else:
            corners = ops.scale_boxes(seen, rows[:, :4], shape)
        landmarks = None
        if self._keypoints[:1] == (N_LANDMARKS,):
            points = rows[:, 6:].reshape(len(rows), *self._keypoints)[..., :2]
            landmarks = ops.scale_coords(seen, points, shape)
        classes = [self.classes[int(number)] for number in rows[:, 5]]
        return Detections(corners, rows[:, 4], classes, landmarks)


def _check_usable(path: Path, task: str, channels: int) -> None:
    if task not in ("detect", "pose", "segment"):
        raise InputError(
            f"{path}: is a model for the task '{task}', which gives no upright boxes. Use a "
            "model for detect, pose or segment"
        )
    if channels not in (1, 3):
        raise InputError(
            f"{path}: takes {channels} channels, and a detector is shown colour or grey. Use a "
            "model of 3 channels or 1"
        )


def _has_mask(rows: Array, prototypes: torch.Tensor, shape: tuple[int, ...]) -> Array:
    """`predict` drops a box whose mask is empty."""
    prototypes = prototypes.contiguous()
    masks = (
        ops.process_mask(prototypes, some[:, 6:], some[:, :4], shape, upsample=True)
        for some in torch.from_numpy(rows).to(prototypes.device).split(_MASKS_AT_ONCE)
    )
    return torch.cat([some.amax((1, 2)) > 0 for some in masks]).cpu().numpy()
