"""Building a detector's network, and the steps around it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from evtools.core.detector import Detections
from evtools.core.errors import InputError
from evtools.core.labels import N_LANDMARKS
from evtools.core.limits import Size
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.yolo import MIN_STRIDE, Yolo, channels_of
from evtools.learn.harness import Harness, Layout
from evtools.learn.stems import trim_rim, widen
from evtools.learn.supervised.architectures import Architecture, has_landmarks, offline
from evtools.learn.ultralytics import build_network
from evtools.learn.yolo_boxes import YoloBoxes

# The statistics are of about the last tenth of the steps, down to the momentum of ultralytics.
_RECENT_SHARES, _LEAST_MOMENTUM = 10, 0.03


def blank_network(
    architecture: Architecture, channels: int, classes: Sequence[str], trim: bool
) -> Any:
    """With random weights. Its hidden layers are as wide as for the architecture's own classes."""
    try:
        network = build_network(offline(architecture), ch=architecture.get("channels", 3))
    except MemoryError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"[:200]
        raise InputError(f"has layers that ultralytics cannot build ({cause})") from error
    stem, head = stem_of(network), network.model[-1]
    if stem.in_channels != channels_of(network) or stem.groups != 1:
        raise InputError("does not open with a plain convolution, so its channels cannot change")
    widen(stem, channels)
    if trim:
        trim_rim(stem)
    stem.reset_parameters()
    for branch in head.cv3:
        branch[-1] = nn.Conv2d(branch[-1].in_channels, len(classes), 1)
    head.no, head.nc = head.no - head.nc + len(classes), len(classes)
    head.bias_init()
    network.names, network.ckpt_max_det = dict(enumerate(classes)), None
    network.yaml = network.yaml | {"channels": channels}
    return network.eval()


def set_momentum(network: nn.Module, step: int) -> None:
    """BatchNorm forgets quickly at first, or a short run would end with stale statistics."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = max(_RECENT_SHARES / (step + _RECENT_SHARES), _LEAST_MOMENTUM)


def stem_of(network: nn.Module) -> Any:
    return next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d))


class Trained(Harness):
    """A picture's longer side becomes `image_size`, and it is padded on the right and below."""

    def __init__(self, network: Any, image_size: int) -> None:
        self.network, self.classes = network, list(network.names.values())
        self._image_size, self._stride = image_size, max(int(network.stride.max()), MIN_STRIDE)

    def layout(self, size: Size) -> Layout:
        width, height = (max(round(side * self._image_size / max(size)), 1) for side in size)
        return Layout((width, height), self.padding((width, height)))

    def padding(self, size: Size) -> tuple[int, int, int, int]:
        return 0, -size[0] % self._stride, 0, -size[1] % self._stride

    def normalised(self, pixels: Tensor) -> Tensor:
        return pixels / 255

    def adapter(self, network: nn.Module, settings: Settings) -> Yolo:
        return _Adapter(network, replace(settings, image_size=self._image_size), self)

    def exportable(self, network: nn.Module, size: Size, min_score: float) -> nn.Module:
        n_points = N_LANDMARKS * has_landmarks(network.yaml)
        return YoloBoxes(network, size, self.layout(size), min_score, n_points)


class _Adapter(Yolo):
    def __init__(self, model: Any, settings: Settings, harness: Trained) -> None:
        super().__init__(model, settings)
        self._layout = harness.layout

    def find(self, pixels: Tensor, shape: tuple[int, ...], min_score: float) -> list[Detections]:
        size = shape[1], shape[0]
        factors = np.divide(size, self._layout(size).size, dtype=np.float32)

        def on_sensor(points: Any) -> Any:
            moved = (points.reshape(-1, 2) * factors).clip(0, np.array(size, np.float32))
            return moved.reshape(points.shape)

        return [
            found._replace(
                corners=on_sensor(found.corners),
                landmarks=None if found.landmarks is None else on_sensor(found.landmarks),
            )
            for found in super().find(pixels, tuple(pixels.shape[2:]), min_score)
        ]
