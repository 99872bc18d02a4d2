"""Resizing and padding (N, C, H, W) tensors: uint8 frames, and float32 grids."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from evtools.core.limits import Size

# What YOLO pads frames with.
GREY = 114


def resized(inputs: Tensor, size: Size) -> Tensor:
    """As float32. Frames are sampled, as YOLO does. Grids are sparse, and so are averaged."""
    if inputs.shape[2:] == size[::-1]:
        return inputs.float()
    is_grid = inputs.is_floating_point()
    return functional.interpolate(inputs.float(), size[::-1], mode="bilinear", antialias=is_grid)


def padded(inputs: Tensor, padding: Sequence[int], is_frame: bool) -> Tensor:
    return functional.pad(inputs, padding, value=GREY * is_frame) if any(padding) else inputs
