"""A Hugging Face detector with a convolutional backbone, such as DETR, as a teacher."""

import re
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evtools.core.errors import SettingsError
from evtools.core.limits import Size
from evtools.learn.detectors import hugging_face
from evtools.learn.detectors.pooled import Settings
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.harness import Layout, TensorBoxes
from evtools.learn.hub import model_files

# A ResNet's stages, as timm and as transformers name them.
_STAGE = re.compile(r".*backbone.*\.(layer\d|stages\.\d)")


class HubTeacher(Teacher):
    copy_name = "teacher"

    def __init__(self, name: str, folder: Path, image_size: int | None) -> None:
        self._name, self.files = name, model_files(folder)
        self._processor, model = hugging_face.load_model(name, folder)
        self.network = model.eval().requires_grad_(False)
        self.classes = [str(name) for _, name in sorted(model.config.id2label.items())]
        self._sides = hugging_face.sides_of(self._processor, image_size)
        self._size_for = cache(self._processed_size)

    def ends(self, front: str | None, middle: str | None) -> tuple[str, str]:
        """By default, at the backbone's first stage and at the next. `layer2` is short for one."""
        stages = [name for name, _ in self.network.named_modules() if _STAGE.fullmatch(name)]

        def whole(given: str) -> str:
            return next((name for name in stages if name.endswith(f".{given}")), given)

        first = whole(front) if front else next(iter(stages), "")
        later = stages[stages.index(first) + 1 :] if first in stages else []
        if not first or not (middle or later):
            raise SettingsError(
                f"hf:{self._name}: has no stages of a ResNet to split at. Name the modules at "
                "which the front and the middle end, with --front and --middle"
            )
        return first, whole(middle) if middle else later[0]

    def layout(self, size: Size) -> Layout:
        return Layout(self._size_for(*size))

    def _processed_size(self, width: int, height: int) -> Size:
        blank = np.zeros((height, width, 3), np.uint8)
        shape = hugging_face.processed(self._processor, [blank], self._sides).pixel_values.shape
        return shape[3], shape[2]

    def normalised(self, pixels: Tensor) -> Tensor:
        processor = self._processor
        pixels = pixels * processor.rescale_factor if processor.do_rescale else pixels
        if not processor.do_normalize:
            return pixels
        mean, deviation = map(pixels.new_tensor, (processor.image_mean, processor.image_std))
        return (pixels - mean.view(-1, 1, 1)) / deviation.view(-1, 1, 1)

    def adapter(self, network: nn.Module, settings: Settings) -> hugging_face.HuggingFace:
        return hugging_face.HuggingFace(self._processor, network, settings)

    def exportable(self, network: nn.Module, size: Size, min_score: float) -> nn.Module:
        return _Boxes(self._processor, network, size, min_score)

    def copy_to(self, folder: Path) -> None:
        (copy := folder / self.copy_name).mkdir()
        for file in self.files:
            shutil.copyfile(file, copy / file.name)


class _Boxes(nn.Module):
    def __init__(self, processor: Any, model: nn.Module, size: Size, min_score: float) -> None:
        super().__init__()
        self.model, self._processor, self._min_score = model, processor, min_score
        self._shapes = torch.tensor([size[::-1]])

    def forward(self, pixels: Tensor) -> TensorBoxes:
        [found] = self._processor.post_process_object_detection(
            self.model(pixels), threshold=self._min_score, target_sizes=self._shapes
        )
        return found["boxes"], found["scores"], found["labels"]
