"""The steps around a network that evtools trains: from a sensor's input, and to boxes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn
from torchvision.ops import nms

from evtools.core.limits import Size
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.torch_network import TensorNetwork
from evtools.learn.pictures import padded, resized

TensorBoxes = tuple[Tensor, Tensor, Tensor]
"""Corners with any landmarks beside them, scores and class numbers."""


class Layout(NamedTuple):
    """How a picture goes into a network. `padding` is left, right, top and bottom."""

    size: Size
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)


class Harness(ABC):
    """`network` is in evaluation mode, and takes what `prepared` gives."""

    network: nn.Module
    classes: Sequence[str]

    @abstractmethod
    def layout(self, size: Size) -> Layout: ...

    @abstractmethod
    def normalised(self, pixels: Tensor) -> Tensor:
        """From (N, C, H, W) frames of 0 to 255."""

    @abstractmethod
    def adapter(self, network: nn.Module, settings: Settings) -> TensorNetwork:
        """For this network or a graft of it, which is changed."""

    @abstractmethod
    def exportable(self, network: nn.Module, size: Size, min_score: float) -> nn.Module:
        """From one input to its corners, scores and class numbers, in torch alone."""

    def prepared(self, inputs: Tensor) -> Tensor:
        """What a network takes, from (N, C, H, W) uint8 frames or float32 grids."""
        layout = self.layout((inputs.shape[3], inputs.shape[2]))
        is_frame = not inputs.is_floating_point()
        fitted = padded(resized(inputs, layout.size), layout.padding, is_frame)
        return self.normalised(fitted) if is_frame else fitted

    def fed(self, inputs: Tensor) -> Tensor:
        """As `prepared`, for crops, which have their size already."""
        return inputs if inputs.is_floating_point() else self.normalised(inputs.float())


def suppressed(boxes: TensorBoxes, iou: float, side: int) -> TensorBoxes:
    """NMS within each class, in a form that ONNX takes. `side` is the picture's longer one."""
    corners, scores, classes = boxes
    kept = nms(corners[:, :4] + classes[:, None] * (2 * side), scores, iou)
    return corners[kept], scores[kept], classes[kept]
