"""A graft as a detector, with its teacher's own steps from features to boxes."""

from copy import deepcopy

import numpy as np
import torch

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.core.errors import InputError
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.torch_network import TorchNetwork
from evtools.learn.grafting.graft import Graft
from evtools.learn.grafting.teachers import Teacher
from evtools.tasks.pairing.inputs import NetworkInput


class Grafted(TorchNetwork):
    def __init__(
        self,
        teacher: Teacher,
        graft: Graft,
        network_input: NetworkInput,
        channels: int,
        settings: Settings,
    ) -> None:
        super().__init__(settings)
        self._teacher, self._input, self._channels = teacher, network_input, channels
        self._adapter = teacher.adapter(deepcopy(graft.network), settings)
        self.classes = self._adapter.classes

    def checked(self, frame: Array) -> Array:
        if self._input.kind == "frames":
            return super().checked(frame)
        grid = np.asarray(frame)
        if grid.dtype != np.float32 or grid.ndim != 3 or len(grid) != self._channels:
            raise InputError(
                f"a grid must be ({self._channels}, H, W) float32, not {grid.shape} {grid.dtype}"
            )
        return grid.transpose(1, 2, 0)

    def input_pixels(self, height: int, width: int) -> int:
        return self._adapter.input_pixels(height, width)

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        inputs = torch.from_numpy(np.stack([frame.transpose(2, 0, 1) for frame in frames]))
        with self.device_turn:
            pixels = self._teacher.prepared(inputs.to(self.device))
            return self._adapter.find(pixels, frames[0].shape[:2], min_score)
