"""YOLO's plain detection head, with boxes computed only for the cells that score.

The branch that regresses boxes is a fifth of a small network's work, and few cells hold an object.
"""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from evtools.core.columns import Array

# Rounding depends on how many cells are computed, so all scores from here up share one set.
_COMMON_SCORE = 0.05
# Of the cells. For more, a convolution over all of them is quicker.
_MAX_SHARE = 0.5


class SparseHead:
    def __init__(self, head: Any) -> None:
        self._head = head

    @classmethod
    def taken_from(cls, model: Any) -> Self | None:
        """If a fused model ends in such a head, it is changed to give the head's inputs."""
        head = model.model[-1]
        if type(head).__name__ not in ("Detect", "v10Detect") or head.end2end:
            return None
        if not all(map(_is_usual, head.cv2)):
            return None
        model.model[-1] = stub = nn.Identity()
        stub.f, stub.i = head.f, head.i
        return cls(head)

    def __call__(self, features: list[Tensor], min_score: float) -> list[Array]:
        """For each frame, rows of x1, y1, x2, y2, score and class."""
        head, frames, tables = self._head, [], []
        levels = zip(features, head.cv2, head.cv3, head.stride, strict=True)
        for level, regress, classify, stride in levels:
            logits = classify(level).permute(0, 2, 3, 1)
            scores = logits.amax(dim=3).sigmoid()
            wanted = scores >= min(min_score, _COMMON_SCORE)
            frame, y, x = cells = wanted.nonzero(as_tuple=True)
            reach = _regressed(regress, level, wanted)
            if len(reach):
                reach = head.dfl(reach.T[None])[0].T
            centres = torch.stack([x, y], dim=1) + 0.5
            corners = torch.cat([centres - reach[:, :2], centres + reach[:, 2:4]], dim=1) * stride
            classes = logits[cells].sigmoid().argmax(dim=1)
            tables.append(torch.column_stack([corners, scores[cells], classes]))
            frames.append(frame)
        rows, owners = torch.cat(tables).numpy(), torch.cat(frames).numpy()
        return [rows[owners == frame] for frame in range(len(features[0]))]


def _is_usual(branch: nn.Sequential) -> bool:
    layers = [getattr(layer, "conv", layer) for layer in branch]
    shapes = [(getattr(one, "kernel_size", None), getattr(one, "groups", None)) for one in layers]
    return shapes == [((3, 3), 1), ((3, 3), 1), ((1, 1), 1)]


def _regressed(branch: nn.Sequential, level: Tensor, wanted: Tensor) -> Tensor:
    """The branch's output at the wanted cells, a row each."""
    near = functional.max_pool2d(wanted.float(), 3, stride=1, padding=1) > 0
    if near.sum() > _MAX_SHARE * near.numel():
        return branch(level).permute(0, 2, 3, 1)[wanted]
    first, second, last = branch
    hidden = level.new_zeros(*near.shape, first.conv.out_channels)
    hidden[near] = _convolved(first, level.permute(0, 2, 3, 1), near)
    return functional.linear(_convolved(second, hidden, wanted), last.weight.flatten(1), last.bias)


def _convolved(layer: Any, grid: Tensor, wanted: Tensor) -> Tensor:
    """A 3x3 layer at the wanted cells of a (batch, height, width, channels) grid."""
    padded = functional.pad(grid, (0, 0, 1, 1, 1, 1))
    frame, y, x = wanted.nonzero(as_tuple=True)
    height, width = padded.shape[1:3]
    around = (torch.arange(3)[:, None] * width + torch.arange(3)).flatten()
    cells = ((frame * height + y) * width + x)[:, None] + around
    weight = layer.conv.weight.permute(0, 2, 3, 1).flatten(1)
    patches = padded.flatten(0, 2).index_select(0, cells.flatten()).view(-1, weight.shape[1])
    return layer.act(functional.linear(patches, weight, layer.conv.bias))
