"""A convolution and its SiLU as one step of oneDNN, with weights that are laid out only once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn


def fuse_activations(model: Any) -> None:
    """Change a fused ultralytics model on an x86 CPU, if torch has its compiler's operators."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and hasattr(torch.ops.mkldnn, "_convolution_pointwise")):
        return
    for layer in model.modules():
        is_plain = type(layer).__name__ in ("Conv", "DWConv") and not hasattr(layer, "bn")
        if is_plain and isinstance(layer.act, nn.SiLU):
            layer.forward = _with_silu(layer.conv)


def _with_silu(conv: nn.Conv2d) -> Callable[[Tensor], Tensor]:
    operators = torch.ops.mkldnn
    geometry = conv.padding, conv.stride, conv.dilation, conv.groups

    # The best layout depends on the input: that of a full batch, or of the last.
    @lru_cache(maxsize=2)
    def weight_for(shape: tuple[int, ...]) -> Tensor:
        return operators._reorder_convolution_weight(conv.weight, *geometry, shape)

    return lambda x: operators._convolution_pointwise(
        x, weight_for(x.shape), conv.bias, *geometry, "swish", [], ""
    )
