"""An ultralytics checkpoint as a teacher."""

import shutil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from evtools.core.errors import SettingsError
from evtools.core.limits import Size
from evtools.learn.detectors import yolo
from evtools.learn.detectors.pooled import Settings
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.grafting.tracing import calls
from evtools.learn.harness import Layout
from evtools.learn.yolo_boxes import YoloBoxes

# As OpenCV weighs red, green and blue.
_LUMA = 0.299, 0.587, 0.114
_PROBE_SIDE = 256


class YoloTeacher(Teacher):
    copy_name = "teacher.pt"

    def __init__(self, path: Path, image_size: int | None) -> None:
        self.files = [path]
        self.network = self._model = yolo.load_yolo(path).eval().requires_grad_(False)
        self._letterbox = yolo.letterbox_of(self._model, image_size)
        self.classes = [str(name) for _, name in sorted(self._model.names.items())]

    def ends(self, front: str | None, middle: str | None) -> tuple[str, str]:
        """By default, at the first layer that the neck reads, and at the next."""
        last = len(self._model.yaml["backbone"]) - 1
        read = sorted({*self._model.save, last})
        first = read[0] if front is None else self._layer("--front", front, last)
        if middle is None:
            second = next((layer for layer in read if layer > first), first + 1)
        else:
            second = self._layer("--middle", middle, last)
        return f"model.{first}", f"model.{second}"

    def _layer(self, option: str, given: str, last: int) -> int:
        """The paper's stage Sk is the backbone's last layer with a stride of 2^k."""
        probe = torch.zeros(1, yolo.channels_of(self._model), _PROBE_SIDE, _PROBE_SIDE)
        shapes = dict(calls(self._model, probe))
        known = {str(layer): layer for layer in range(len(self._model.model) - 1)}
        for layer in range(last + 1):
            if shape := shapes.get(f"model.{layer}"):
                known[f"S{(_PROBE_SIDE // shape[-1]).bit_length() - 1}"] = layer
        if (key := given.upper().removeprefix("MODEL.")) not in known:
            stages = ", ".join(f"{name} ({known[name]})" for name in known if name[0] == "S")
            raise SettingsError(
                f"{option} takes a layer's number, or one of {stages}; not {given!r}"
            )
        return known[key]

    def layout(self, size: Size) -> Layout:
        found = self._letterbox.get_params({"img": np.empty((*size[::-1], 0))})
        padding = (found[side] for side in ("left", "right", "top", "bottom"))
        return Layout(found["new_unpad"], tuple(map(int, padding)))  # type: ignore[arg-type]

    def normalised(self, pixels: Tensor) -> Tensor:
        if yolo.channels_of(self._model) == 1:
            pixels = (pixels * pixels.new_tensor(_LUMA)[:, None, None]).sum(dim=1, keepdim=True)
        return pixels / 255

    def adapter(self, network: nn.Module, settings: Settings) -> yolo.Yolo:
        return yolo.Yolo(network, settings)

    def exportable(self, network: nn.Module, size: Size, min_score: float) -> nn.Module:
        return YoloBoxes(network, size, self.layout(size), min_score)

    def copy_to(self, folder: Path) -> None:
        shutil.copyfile(self.files[0], folder / self.copy_name)
