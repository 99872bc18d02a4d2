"""From a MODEL to its detector. Libraries and weights load when the detector first needs them."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from evtools.core.choices import Accelerator
from evtools.core.columns import Array
from evtools.core.detector import Detector
from evtools.core.errors import InputError, SettingsError
from evtools.learn.detectors.function import FunctionDetector
from evtools.learn.detectors.pooled import Network, PooledDetector, Settings
from evtools.learn.extras import require
from evtools.learn.hub import model_folder, model_revision
from evtools.learn.runs.description import is_run
from evtools.learn.runs.run import Run
from evtools.learn.weights import checkpoint_file, content_hash, is_official

Model = str | os.PathLike[str] | Callable[[Array], Any] | Detector

_FORMS = "A model is an ultralytics checkpoint (.pt), hf:NAME, mtcnn, yunet:PATH or a run's folder"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def as_detector(
    model: Model,
    *,
    accelerator: Accelerator = "auto",
    threads: int | None = None,
    image_size: int | None = None,
    batch_size: int | None = None,
) -> Detector:
    """`model` is an ultralytics checkpoint, `hf:NAME`, `mtcnn`, `yunet:PATH` or a function.

    `image_size` is the longer side of the picture that the network sees. A function and a
    `Detector` take no settings.
    """
    settings = Settings(accelerator, threads, image_size, batch_size)
    if isinstance(model, Detector):
        return model
    if callable(model):
        if type(model).__module__.startswith("ultralytics."):
            raise SettingsError("a loaded ultralytics model takes BGR. Give its checkpoint's path")
        return FunctionDetector(model)
    if not isinstance(model, str | os.PathLike):
        raise SettingsError(f"{type(model).__name__} is no model. {_FORMS}, or a function")
    kind, _, rest = os.fspath(model).partition(":")
    # Only a text has a prefix: a path is always a checkpoint's.
    if isinstance(model, str) and kind.lower() in _PREFIXED:
        return _PREFIXED[kind.lower()](rest, settings)
    path = Path(model).expanduser()
    return _run(path, settings) if is_run(path) else _checkpoint(path, settings)


def _run(path: Path, settings: Settings) -> Detector:
    run = Run(path, settings.image_size)
    if run.input.kind != "frames":
        raise InputError(
            f"{path}: was trained on events, and takes no frames. Use `evtools detect run`"
        )
    if run.description.band_names:
        raise InputError(f"{path}: takes bands of its own, and not RGB. Use `evtools detect run`")
    return run.detector(
        accelerator=settings.accelerator, threads=settings.threads, batch_size=settings.batch_size
    )


def _checkpoint(path: Path, settings: Settings) -> Detector:
    if path.suffix.lower() != ".pt":
        hint = _FORMS
        if (path / "config.json").exists() or re.fullmatch(r"[\w-]+/[\w-]+", str(path)):
            hint = f"For a Hugging Face model, write hf:{path}"
        elif "yunet" in path.name.lower():
            hint = f"For YuNet, write yunet:{path}"
        elif path.suffix.lower() in (".yaml", ".yml"):
            hint = "An architecture has no trained weights: give a checkpoint (.pt)"
        raise InputError(f"{path}: is not a checkpoint. {hint}")
    if not path.is_file() and not is_official(str(path)):
        raise InputError(f"{path}: no such file. {_FORMS}")
    library = require(path.name, "torch", "torchvision", "ultralytics")
    return PooledDetector(
        path.stem,
        lambda: f"{library}, {content_hash(checkpoint_file(path))}",
        lambda: _load("yolo:open_yolo", checkpoint_file(path), settings),
        settings,
    )


def _hugging_face(name: str, settings: Settings) -> Detector:
    folder = Path(name).expanduser()
    if not name or not (folder.is_dir() or _HUB_NAME.fullmatch(name)):
        raise InputError(
            f"hf:{name}: is no folder, nor a name on the hub such as hf:facebook/detr-resnet-50"
        )
    library = require(f"hf:{name}", "torch", "torchvision", "timm", "transformers")
    return PooledDetector(
        folder.resolve().name,
        lambda: f"{library}, {model_revision(name)}",
        lambda: _load("hugging_face:open_hugging_face", name, model_folder(name), settings),
        settings,
    )


def _mtcnn(rest: str, settings: Settings) -> Detector:
    if rest:
        raise InputError(f"mtcnn:{rest}: MTCNN comes with its weights. Write mtcnn alone")
    library = require("mtcnn", "torch", "torchvision", "requests", "tqdm", "facenet-pytorch")
    return PooledDetector(
        "mtcnn", lambda: library, lambda: _load("mtcnn:Mtcnn", settings), settings
    )


def _yunet(file: str, settings: Settings) -> Detector:
    if not (path := Path(file).expanduser()).is_file():
        raise InputError(
            f"yunet:{file}: no such file. Download YuNet's .onnx file from "
            "https://github.com/opencv/opencv_zoo/tree/main/models/face_detection_yunet, and "
            "write yunet:PATH"
        )
    from evtools.ops.opencv import cv2

    return PooledDetector(
        "yunet",
        lambda: f"OpenCV {cv2.__version__}, {content_hash(path)}",
        lambda: _load("yunet:YuNet", path, settings),
        settings,
    )


def _load(network: str, *arguments: object) -> Network:
    return resolve_name(f"{__package__}.{network}")(*arguments)


_PREFIXED = {"hf": _hugging_face, "mtcnn": _mtcnn, "yunet": _yunet}
