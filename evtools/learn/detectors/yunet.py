"""The YuNet face detector, through OpenCV alone, on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.core.errors import InputError, reading
from evtools.learn.detectors.faces import FACE, find_faces
from evtools.learn.detectors.pooled import Network, Settings, Spares
from evtools.ops.opencv import cv2

_TRIAL_SIDE = 64


class YuNet(Network):
    classes = (FACE,)

    def __init__(self, path: Path, settings: Settings) -> None:
        self._image_size = settings.image_size
        with reading(path):
            self._models = Spares(partial(_create, np.frombuffer(path.read_bytes(), np.uint8)))

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        before = cv2.getNumThreads()
        cv2.setNumThreads(threads)
        try:
            yield
        finally:
            cv2.setNumThreads(before)

    def __call__(self, frames: list[Array], min_score: float) -> list[Detections]:
        with self._models.borrow() as model:
            # Its NMS leaves out a box that scores just the threshold.
            model.setScoreThreshold(min_score * 0.999)
            return [find_faces(partial(_find, model), frame, self._image_size) for frame in frames]


def _create(weights: Array) -> Any:
    log = cv2.utils.logging
    # Version 5 warns of a setting that it makes itself.
    level = log.getLogLevel()
    log.setLogLevel(log.LOG_LEVEL_SILENT)
    try:
        model = cv2.FaceDetectorYN.create("onnx", weights, weights[:0], (_TRIAL_SIDE, _TRIAL_SIDE))
        _find(model, np.zeros((_TRIAL_SIDE, _TRIAL_SIDE, 3), np.uint8))
    except cv2.error as error:
        raise InputError(
            f"is not a YuNet model that OpenCV {cv2.__version__} can run. Download the .onnx file "
            "itself, not its web page or Git LFS pointer, in a version for frames of any size"
        ) from error
    finally:
        log.setLogLevel(level)
    return model


def _find(model: Any, frame: Array) -> Array | None:
    model.setInputSize(frame.shape[1::-1])
    _, rows = model.detect(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    if rows is not None:
        # From a width and a height.
        rows[:, 2:4] += rows[:, :2]
    return rows
