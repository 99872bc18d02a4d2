"""Any object detector of transformers, with its own image processor."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from huggingface_hub import constants
from transformers import AutoImageProcessor, AutoModelForObjectDetection
from transformers.utils import logging

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.core.errors import InputError
from evtools.learn.detectors.pooled import Settings
from evtools.learn.detectors.torch_network import TensorNetwork

_SAFELY = {"local_files_only": True, "trust_remote_code": False}


def open_hugging_face(name: str, folder: Path, settings: Settings) -> HuggingFace:
    return HuggingFace(*load_model(name, folder), settings)


def sides_of(processor: Any, image_size: int | None) -> dict[str, int]:
    sides = {key: value for key, value in dict(processor.size).items() if value}
    if not image_size:
        return sides
    keys = ["shortest_edge", "longest_edge"] if "shortest_edge" in sides else list(sides)
    return dict.fromkeys(keys, image_size)


def processed(processor: Any, frames: list[Array], sides: dict[str, int]) -> Any:
    return processor(
        images=[frame.copy() for frame in frames],
        size=sides,
        input_data_format="channels_last",
        return_tensors="pt",
    )


class HuggingFace(TensorNetwork):
    """It changes the model that it is given."""

    def __init__(self, processor: Any, model: Any, settings: Settings) -> None:
        super().__init__(settings)
        self._processor, self._sides = processor, sides_of(processor, settings.image_size)
        self._names = {int(key): str(value) for key, value in model.config.id2label.items()}
        self.classes = [self._names[number] for number in sorted(self._names)]
        self._model = model.eval().to(self.device)
        if not self.on_gpu:
            _tune_for_cpu(self._model)

    def input_pixels(self, height: int, width: int) -> int:
        return min(self._sides.values()) * max(self._sides.values())

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        inputs = processed(self._processor, frames, self._sides)
        with self.device_turn:
            return self._detections(self._model(**inputs.to(self.device)), frames[0].shape[:2])

    def find(
        self, pixels: torch.Tensor, shape: tuple[int, ...], min_score: float
    ) -> list[Detections]:
        return self._detections(self._model(pixels), shape)

    def _detections(self, outputs: Any, shape: tuple[int, ...]) -> list[Detections]:
        # Its own threshold leaves out a box that scores just that much.
        found = self._processor.post_process_object_detection(
            outputs, threshold=-1, target_sizes=[shape] * len(outputs.logits)
        )
        return [
            Detections(
                one["boxes"].cpu().numpy(),
                one["scores"].cpu().numpy(),
                [self._names.get(number, str(number)) for number in one["labels"].tolist()],
            )
            for one in found
        ]


def load_model(name: str, folder: Path) -> tuple[Any, Any]:
    """The image processor and the model."""
    try:
        with _quiet_and_offline():
            model, report = AutoModelForObjectDetection.from_pretrained(
                folder, dtype=torch.float32, weights_only=True, output_loading_info=True, **_SAFELY
            )
            processor = AutoImageProcessor.from_pretrained(folder, **_SAFELY)
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        raise InputError(
            f"hf:{name}: cannot be loaded as an object detector, with no code of its own: "
            f"{cause}. Name one such as hf:facebook/detr-resnet-50, or load it yourself and give "
            "evtools.pseudolabel a function that calls it"
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"hf:{name}: has no weights for {missing[0]}, so its boxes would be random. Name a "
            "model that was trained for object detection"
        )
    return processor, model


@contextmanager
def _quiet_and_offline() -> Iterator[None]:
    """Even a model in a folder may ask the hub about its backbone."""
    with patch.object(constants, "HF_HUB_OFFLINE", True), ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity(logging.CRITICAL)
        undo.enter_context(patch.object(logging, "_tqdm_active", False))
        yield


def _tune_for_cpu(model: Any) -> None:
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
        # As written, these take two passes over the features.
        elif type(layer).__name__.endswith("FrozenBatchNorm2d"):
            names = "running_mean", "running_var", "weight", "bias"
            values = {name: getattr(layer, name) for name in names}
            layer.forward = partial(torch.nn.functional.batch_norm, **values)
