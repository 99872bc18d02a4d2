"""ultralytics, tamed. Import this before any part of it, and call that within `tamed`.

Left alone, it looks up hosts, sends analytics, runs pip, fetches fonts and look-alike weights,
unpickles anything, writes its settings, logs to stdout, and changes other libraries' settings.
"""

import logging
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from evtools.core.errors import InputError, reading
from evtools.learn.accelerator import torch_threads
from evtools.ops.opencv import cv2

_LOCK = threading.RLock()
_NO_ARCHITECTURE = "is no architecture, which lists the layers of a `backbone` and a `head`"


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Keep it offline and silent, and undo what it does to the process."""
    with _LOCK, ExitStack() as undo, np.printoptions(), torch_threads(torch.get_num_threads()):
        undo.enter_context(patch.object(logging.getLogger("ultralytics"), "disabled", True))
        for owner, names in (torch, "save"), (Image, "open"), (cv2, "imread imwrite imshow"):
            for name in names.split():
                undo.callback(setattr, owner, name, getattr(owner, name))
        printing = vars(torch._tensor_str.PRINT_OPTS)
        undo.callback(printing.update, printing.copy())
        environment, opencv_threads = dict(os.environ), cv2.getNumThreads()
        os.environ["YOLO_OFFLINE"] = "true"
        try:
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            if cv2.getNumThreads() != opencv_threads:
                cv2.setNumThreads(opencv_threads)


# Its first import reads, repairs or creates a file of settings.
with _leaving_no_trace(), tempfile.TemporaryDirectory() as _settings_folder:
    os.environ["YOLO_CONFIG_DIR"] = _settings_folder
    # Imported within `tamed`, this would keep the stand-in for downloads for good.
    import ultralytics.data  # noqa: F401
    from ultralytics.nn import tasks
    from ultralytics.utils import downloads


def _refuse_download(*arguments: object, **named: object) -> NoReturn:
    raise InputError("ultralytics would have to download a file for it, which evtools never allows")


_STAND_INS = {
    "nn.tasks.SAFE_LOAD": True,
    # Analytics, and every experiment tracker that happens to be installed.
    "utils.callbacks.add_integration_callbacks": lambda instance: None,
    "utils.checks.AUTOINSTALL": False,
    # A font whose address seems dead is done without.
    "utils.checks.downloads": SimpleNamespace(
        is_url=lambda *arguments, **named: False, safe_download=_refuse_download
    ),
    "utils.downloads.get_github_assets": _refuse_download,
    "utils.downloads.safe_download": _refuse_download,
}


@contextmanager
def tamed() -> Iterator[None]:
    """Within this, ultralytics keeps to the job in hand, whoever imported it first."""
    with _leaving_no_trace(), ExitStack() as undo:
        for name, stand_in in _STAND_INS.items():
            undo.enter_context(patch(f"ultralytics.{name}", stand_in))
        yield


def load_network(path: Path) -> Any:
    """A checkpoint's model, in float32 on the CPU, with its training settings as `args`."""
    # Its search for a file drops apostrophes, and swaps yolov5s.pt for another model.
    with reading(path), tamed(), patch.object(downloads, "attempt_download_asset", str):
        try:
            # Given a bare official name, it deletes a file that it cannot read.
            model = tasks.load_checkpoint(str(path.absolute()))[0]
        except MemoryError, PermissionError:
            raise
        except Exception as error:
            raise InputError(_why_unloadable(path)) from error
        if not isinstance(model, tasks.BaseModel):
            raise InputError(_why_unloadable(path))
    return model


def read_architecture(path: Path) -> dict[str, Any]:
    """A YAML file, or one of ultralytics' own by its name."""
    with reading(path), tamed():
        try:
            layout = tasks.yaml_model_load(path)
            if all(len(layer) == 4 for layer in [*layout["backbone"], *layout["head"]]):
                return layout
        except FileNotFoundError as error:
            raise InputError("is no file, nor one of ultralytics' such as yolo11n.yaml") from error
        except Exception as error:
            raise InputError(_NO_ARCHITECTURE) from error
        raise InputError(_NO_ARCHITECTURE)


def build_network(architecture: str | dict[str, Any], **options: Any) -> Any:
    """A model with random weights, from a YAML file or its content. `options` set `ch` or `nc`."""
    is_read = isinstance(architecture, dict)
    layout: Any = deepcopy(architecture) if is_read else read_architecture(Path(str(architecture)))
    with tamed():
        task = task_of(layout)
        is_rtdetr = layout["head"][-1][2] == "RTDETRDecoder"
        kinds = {
            "classify": tasks.ClassificationModel,
            "obb": tasks.OBBModel,
            "pose": tasks.PoseModel,
            "segment": tasks.SegmentationModel,
        }
        kind = tasks.RTDETRDetectionModel if is_rtdetr else kinds.get(task, tasks.DetectionModel)
        model = kind(layout, verbose=False, **options)
    model.task = task
    return model


def task_of(layout: dict[str, Any]) -> str:
    """From a model's `yaml`, whose head tells more surely than its settings do."""
    with tamed():
        return tasks.guess_model_task(layout) or "detect"


def _why_unloadable(path: Path) -> str:
    try:
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except Exception:
        return "is not a checkpoint, or is cut short. Copy or download it again"
    if any(name.startswith("models.") for name in named):
        return (
            "was saved by the old yolov5 repository or a fork of it, and needs that code to run. "
            "Load it with that repository, and give evtools.pseudolabel a function that calls "
            "it, as docs/detectors.md shows. Or use a model trained with the ultralytics package"
        )
    if named:
        return (
            f"holds {', '.join(sorted(named)[:3])}, and loading that could run code. Use the "
            "best.pt or last.pt of a finished run of plain ultralytics, or load the model "
            "yourself and give evtools.pseudolabel a function that calls it"
        )
    return "holds no ultralytics model. Use a file that ultralytics saved, such as a run's best.pt"
