"""Muon (Jordan and others, 2024): momentum, with each layer's update made nearly orthogonal.

torch's own takes no convolutions, and computes in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.95
# Of the polynomial that takes every singular value near to 1 in few rounds.
_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_ROUNDS = 5
# The usual size of Adam's updates, so that one rate serves both.
_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Sequence[Tensor], lr: float = 1e-3) -> None:
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:
        [group] = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state["momentum"] = torch.zeros_like(weight)
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            update = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            scale = group["lr"] * _UPDATE_RMS * max(update.shape) ** 0.5
            weight.sub_(update.reshape(weight.shape), alpha=scale)


def orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    for _ in range(_ROUNDS):
        square = matrix @ matrix.T
        factor = torch.addmm(square, square, square, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, factor, matrix, beta=linear)
    return matrix
