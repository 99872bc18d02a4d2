"""From a MODEL to its detector. Libraries and weights load when the detector first needs them."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from evtools.core.choices import Accelerator
from evtools.core.columns import Array
from evtools.core.detector import Detector
from evtools.core.errors import InputError
from evtools.learn.detectors.function import FunctionDetector
from evtools.learn.detectors.pooled import PooledDetector, Settings

Model = str | os.PathLike[str] | Callable[[Array], Any] | Detector


def as_detector(
    model: Model,
    *,
    accelerator: Accelerator = "auto",
    threads: int | None = None,
    image_size: int | None = None,
    batch_size: int | None = None,
) -> Detector:
    """`model` is an ultralytics checkpoint, `hf:NAME`, `mtcnn`, `yunet:PATH` or a function."""
    settings = Settings(accelerator, threads, image_size, batch_size)
    if isinstance(model, Detector):
        return model
    if callable(model):
        return FunctionDetector(model)
    text = os.fspath(model)

    def made(name: str, network: str, path: Path | None, *arguments: object) -> Detector:
        if path and not path.is_file():
            raise InputError(f"{path}: no such model")
        return PooledDetector(
            name,
            lambda: hashlib.sha256(path.read_bytes()).hexdigest() if path else name,
            lambda: resolve_name(f"evtools.learn.detectors.{network}")(*arguments),
            settings,
        )

    if text == "mtcnn":
        return made("mtcnn", "mtcnn:Mtcnn", None, settings)
    if text.startswith("yunet:"):
        return made("yunet", "yunet:YuNet", Path(text[6:]), Path(text[6:]))
    return made(Path(text).stem, "yolo:Yolo", Path(text), Path(text), settings)
