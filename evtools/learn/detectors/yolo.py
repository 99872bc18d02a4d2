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
from evtools.learn.detectors.torch_network import TorchNetwork
from evtools.learn.ultralytics import load_network, tamed, task_of
from evtools.ops.boxes.overlap import nms
from evtools.ops.opencv import cv2

with tamed():
    from ultralytics.data.augment import LetterBox
    from ultralytics.nn.modules import RTDETRDecoder
    from ultralytics.utils import checks, ops

# The defaults of `predict`.
_IOU = 0.7
_MAX_BOXES = 300
_MIN_STRIDE = 32
_MASKS_AT_ONCE = 16


class Yolo(TorchNetwork):
    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(settings)
        model = load_network(path)
        self._channels = model.yaml.get("channels", 3)
        self._task = task_of(model.yaml)
        _check_usable(path, self._task, self._channels)
        self.classes = [str(model.names[number]) for number in range(len(model.names))]
        self._is_rtdetr = isinstance(model.model[-1], RTDETRDecoder)
        stride = max(int(model.stride.max()), _MIN_STRIDE)
        with tamed():
            size = checks.check_imgsz(settings.image_size or model.args["imgsz"], stride, min_dim=2)
            # As in `predict`, a model with two heads uses the one that needs NMS.
            model.end2end = False
            model = model.fuse(verbose=False).requires_grad_(False)
        self._needs_nms = not (model.end2end or self._is_rtdetr)
        self._letterbox = LetterBox(
            size, auto=not self._is_rtdetr, scale_fill=self._is_rtdetr, stride=stride
        )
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
        with self.device_turn, self._models.borrow() as model:
            pixels = torch.from_numpy(pictures).to(self.device).permute(0, 3, 1, 2)
            output = model(pixels.float().div_(255))
            if self._head:
                tables = [_suppressed(rows) for rows in self._head(output, min_score)]
            else:
                tables = self._tables(output[0], min_score, pictures.shape[1:3])
        return [self._in_frame(rows, pictures.shape[1:3], frames[0].shape[:2]) for rows in tables]

    def _shown(self, frame: Array) -> Array:
        return frame if self._channels == 3 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None]

    def _tables(self, output: Any, min_score: float, shape: tuple[int, ...]) -> list[Array]:
        """For each frame, rows of x1, y1, x2, y2, score, class and what else the head gives."""
        predictions, prototypes = output if self._task == "segment" else (output, None)
        tables = []
        for number, rows in enumerate(predictions):
            if self._needs_nms:
                boxes, scores, rest = rows.T.tensor_split([4, 4 + len(self.classes)], dim=1)
                best, classes = scores.max(dim=1, keepdim=True)
                rows = torch.cat([boxes, best, classes, rest], dim=1)
            rows = rows[rows[:, 4] >= min_score].cpu().numpy()
            if self._needs_nms or self._is_rtdetr:
                rows[:, :4] = ops.xywh2xyxy(rows[:, :4])
            rows = _suppressed(rows) if self._needs_nms else rows[:_MAX_BOXES]
            if prototypes is not None and len(rows):
                rows = rows[_has_mask(rows, prototypes[number], shape)]
            tables.append(rows)
        return tables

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


def _suppressed(rows: Array) -> Array:
    return rows[nms(rows[:, :4], rows[:, 4], _IOU, rows[:, 5])[:_MAX_BOXES]]


def _has_mask(rows: Array, prototypes: torch.Tensor, shape: tuple[int, ...]) -> Array:
    """`predict` drops a box whose mask is empty."""
    prototypes = prototypes.contiguous()
    masks = (
        ops.process_mask(prototypes, some[:, 6:], some[:, :4], shape, upsample=True)
        for some in torch.from_numpy(rows).to(prototypes.device).split(_MASKS_AT_ONCE)
    )
    return torch.cat([some.amax((1, 2)) > 0 for some in masks]).cpu().numpy()
