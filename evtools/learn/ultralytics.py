"""ultralytics, tamed. Other modules import this one before any part of it, and use `tamed`.

Left alone, it looks up hosts, sends analytics, runs pip, fetches fonts and look-alike weights,
unpickles anything, writes its settings, logs to stdout, and changes other libraries' settings.
"""

import logging
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from evtools.core.errors import reading
from evtools.learn.accelerator import torch_threads
from evtools.ops.opencv import cv2

_ENVIRONMENT = {"YOLO_OFFLINE": "true"}
# What `tamed` replaces within ultralytics.
_SWITCHES = {
    "utils.checks.AUTOINSTALL": False,
    "utils.checks.ONLINE": False,
    "utils.checks.check_font": lambda font="": None,
    "utils.downloads.is_online": lambda: True,
    "nn.tasks.SAFE_LOAD": True,
}
_LOCK = threading.RLock()


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Silence its log, and undo what it does to the process."""
    environment, opencv_threads = dict(os.environ), cv2.getNumThreads()
    printing = vars(torch._tensor_str.PRINT_OPTS).copy()
    replaced = [
        (torch, "save"),
        (Image, "open"),
        (cv2, "imread"),
        (cv2, "imwrite"),
        (cv2, "imshow"),
    ]
    with _LOCK, ExitStack() as undo, np.printoptions(), torch_threads(torch.get_num_threads()):
        undo.enter_context(patch.object(logging.getLogger("ultralytics"), "disabled", True))
        for owner, name in replaced:
            undo.callback(setattr, owner, name, getattr(owner, name))
        os.environ.update(_ENVIRONMENT)
        try:
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            vars(torch._tensor_str.PRINT_OPTS).update(printing)
            if cv2.getNumThreads() != opencv_threads:
                cv2.setNumThreads(opencv_threads)


with _leaving_no_trace(), tempfile.TemporaryDirectory() as _folder:
    os.environ["YOLO_CONFIG_DIR"] = _folder
    from ultralytics.nn import tasks
    from ultralytics.utils import downloads


@contextmanager
def tamed() -> Iterator[None]:
    """Within this, ultralytics keeps to the job in hand. A program's own use of it is unchanged."""
    with _leaving_no_trace(), ExitStack() as undo:
        for name, value in _SWITCHES.items():
            undo.enter_context(patch(f"ultralytics.{name}", value))
        yield


def load_network(path: Path) -> Any:
    """A checkpoint's model in float32, with its training settings as `args`."""
    with reading(path), tamed(), patch.object(downloads, "attempt_download_asset", str):
        return tasks.load_checkpoint(str(path.absolute()))[0]
