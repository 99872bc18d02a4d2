"""ultralytics' loss, on the rows of `BoxDataset`."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert

from evtools.core.labels import N_LANDMARKS
from evtools.learn.supervised.augmenting import IGNORED
from evtools.learn.training import Terms

# The weights that ultralytics gives the terms.
_GAINS = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5, pose=12.0, kobj=1.0)
_NAMES = {"box": "box", "cls": "class", "dfl": "edges", "l1": "edges", "pose": "landmarks"}


class BoxLoss:
    """The network must be on its device already."""

    def __init__(self, network: Any) -> None:
        network.args = _GAINS
        self._network, self._criterion = network, network.init_criterion()
        self._criterion.bce = self._class_loss

    def __call__(self, inputs: Tensor, boxes: Tensor) -> Terms:
        outputs = self._network(inputs)
        outputs = {key: each if key == "feats" else each.float() for key, each in outputs.items()}
        owners, places = (boxes[..., 0] > IGNORED).nonzero(as_tuple=True)
        rows, size = boxes[owners, places], boxes.new_tensor(inputs.shape[:1:-1])
        points = rows[:, 5:].reshape(-1, N_LANDMARKS, 2) / size
        is_known = points.isfinite().all(dim=2, keepdim=True)
        targets = {
            "batch_idx": owners.float(),
            "cls": rows[:, 0],
            "bboxes": box_convert(rows[:, 1:5] / size.repeat(2), "xyxy", "cxcywh"),
            "keypoints": torch.cat([points.nan_to_num(), is_known], dim=2),
        }
        self._is_counted = ~self._is_ignored(outputs["feats"], boxes)
        with torch.autocast("cuda", enabled=False):
            values, names = self._criterion(outputs, targets)
        terms = zip((name.removesuffix("_loss") for name in names), values, strict=True)
        return {_NAMES[name]: value / len(inputs) for name, value in terms if name in _NAMES}

    def _is_ignored(self, levels: list[Tensor], boxes: Tensor) -> Tensor:
        """For each example and cell, whether the cell's centre lies in a box to ignore."""
        rows, masks = boxes[..., :5, None], []
        for level, stride in zip(levels, self._network.stride.tolist(), strict=True):
            y, x = ((torch.arange(n, device=boxes.device) + 0.5) * stride for n in level.shape[2:])
            across = (rows[:, :, 0] == IGNORED) & (rows[:, :, 1] <= x) & (x <= rows[:, :, 3])
            down = (rows[:, :, 2] <= y) & (y <= rows[:, :, 4])
            masks.append((down.mT.float() @ across.float()).flatten(1) > 0)
        return torch.cat(masks, dim=1)

    def _class_loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        """A cell that stands for an object counts, even under an ignored box."""
        is_counted = self._is_counted | (wanted > 0).any(dim=2)
        errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return errors * is_counted[..., None]
