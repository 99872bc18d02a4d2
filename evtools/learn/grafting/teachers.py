"""The detectors that can be grafted, whichever library they come from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn
from torchvision.ops import nms

from evtools.core.limits import Size
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.torch_network import TensorNetwork
from evtools.learn.pictures import padded, resized
from evtools.learn.weights import content_hash

TensorBoxes = tuple[Tensor, Tensor, Tensor]
"""Corners, scores and class numbers."""


class Layout(NamedTuple):
    """How a picture goes into a network. `padding` is left, right, top and bottom."""

    size: Size
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)


class Teacher(ABC):
    """`network` is in evaluation mode, and takes what `normalised` gives."""

    network: nn.Module
    classes: Sequence[str]
    files: Sequence[Path]

    @abstractmethod
    def ends(self, front: str | None, middle: str | None) -> tuple[str, str]:
        """The modules at which the front and the middle end, from what the user called them."""

    @abstractmethod
    def layout(self, size: Size) -> Layout: ...

    @abstractmethod
    def normalised(self, pixels: Tensor) -> Tensor:
        """From (N, 3, H, W) RGB of 0 to 255."""

    @abstractmethod
    def adapter(self, network: nn.Module, settings: Settings) -> TensorNetwork:
        """For this network or a graft of it, which is changed."""

    @abstractmethod
    def exportable(self, network: nn.Module, size: Size, min_score: float) -> nn.Module:
        """From one input to its corners, scores and class numbers, in torch alone."""

    @abstractmethod
    def copy_to(self, folder: Path) -> str:
        """Returns the name of the copy."""

    @property
    def hash(self) -> str:
        return content_hash(*self.files)[:16]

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
    kept = nms(corners + classes[:, None] * (2 * side), scores, iou)
    return corners[kept], scores[kept], classes[kept]
