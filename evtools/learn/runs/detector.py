"""A trained network as a detector."""

from copy import deepcopy

import numpy as np
import torch

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.core.errors import InputError
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.torch_network import TorchNetwork
from evtools.learn.harness import Harness
from evtools.tasks.pairing.inputs import NetworkInput


class Harnessed(TorchNetwork):
    """It works on a copy of `network`."""

    def __init__(
        self,
        harness: Harness,
        network: torch.nn.Module,
        network_input: NetworkInput,
        channels: int,
        settings: Settings,
    ) -> None:
        super().__init__(settings)
        self._harness, self._input, self._channels = harness, network_input, channels
        self._adapter = harness.adapter(deepcopy(network), settings)
        self.classes = self._adapter.classes

    def checked(self, frame: Array) -> Array:
        array, channels = np.asarray(frame), self._channels
        if self._input.kind == "frames":
            if array.dtype != np.uint8 or array.shape[2:] != (channels,) or not array.size:
                raise InputError(
                    f"a frame must be (H, W, {channels}) uint8, not {array.shape} {array.dtype}"
                )
            return array
        if array.dtype != np.float32 or array.ndim != 3 or len(array) != channels:
            raise InputError(
                f"a grid must be ({channels}, H, W) float32, not {array.shape} {array.dtype}"
            )
        return array.transpose(1, 2, 0)

    def input_pixels(self, height: int, width: int) -> int:
        return self._adapter.input_pixels(height, width)

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        inputs = torch.from_numpy(np.stack([frame.transpose(2, 0, 1) for frame in frames]))
        with self.device_turn:
            pixels = self._harness.prepared(inputs.to(self.device))
            return self._adapter.find(pixels, frames[0].shape[:2], min_score)
