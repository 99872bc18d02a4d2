"""Making a network's first convolution take other channels."""

from typing import Any

import torch
from torch import Tensor, nn


def stretched(old_channels: int, channels: int) -> Tensor:
    """(new, old): each old channel is split among all the new ones, in their order."""
    parts = torch.eye(old_channels).repeat_interleave(channels, dim=0) / channels
    return parts.unflatten(0, (channels, old_channels)).sum(dim=1)


def mixed(weight: Tensor, shares: Tensor) -> Tensor:
    """A convolution's weights for new channels, which each take their `shares` of the old."""
    return (weight.detach().movedim(1, -1) @ shares.to(weight).T).movedim(-1, 1).contiguous()


def widen(convolution: Any, channels: int) -> None:
    """Stretch the weights over the new channels, so that an input of equal ones acts as grey."""
    shares = stretched(convolution.in_channels, channels)
    convolution.weight = nn.Parameter(mixed(convolution.weight, shares))
    convolution.in_channels = channels


def trim_rim(convolution: Any) -> None:
    """With as much less padding, the output keeps its size and its place."""
    kernel, padding = convolution.kernel_size, convolution.padding
    is_plain = convolution.padding_mode == "zeros" and max(convolution.dilation) == 1
    if not is_plain or isinstance(padding, str) or 0 in padding or min(kernel) < 5:
        return
    inner = convolution.weight.detach()[:, :, *[slice(1, -1)] * len(kernel)]
    convolution.weight = nn.Parameter(inner.contiguous())
    convolution.kernel_size = tuple(side - 2 for side in kernel)
    convolution.padding = tuple(side - 1 for side in padding)
