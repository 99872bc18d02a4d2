"""A Python function as a detector."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.detector import Detections, Detector
from evtools.core.errors import InputError
from evtools.core.labels import DEFAULT_SCORE, N_LANDMARKS
from evtools.learn.detectors.pooled import at_least, checked_frame

DEFAULT_CLASS = "object"
# The names that torchvision, transformers, supervision and others give to each field.
_FIELDS = (
    ("corners", "boxes", "xyxy", "box"),
    ("scores", "confidence", "conf", "score"),
    ("classes", "labels", "class_id", "cls", "label", "class"),
    ("landmarks",),
)
_FORMS = (
    "Return rows of x1, y1, x2, y2, score, class, or a tuple of corners, scores and classes, or "
    "None for no box"
)


class FunctionDetector(Detector):
    """The function is called on the caller's thread, a frame at a time, so it may keep state."""

    def __init__(self, function: Callable[[Array], Any]) -> None:
        self._function = function
        named = getattr(function, "func", function)
        name = getattr(function, "name", None) or getattr(named, "__name__", type(named).__name__)
        self.name = str(name).strip("<>")

    def detect(self, frames: Iterable[Array], min_score: float) -> Iterator[Detections]:
        for number, frame in enumerate(frames):
            # Other detectors are shown the same frame, and this one may draw on it.
            result = self._function(checked_frame(frame).copy())
            try:
                found = _checked(*_columns(result))
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"the detector {self.name}, on frame {number}: {error}. {_FORMS}"
                ) from error
            yield at_least(found, min_score)


def _columns(result: Any) -> Sequence[Any]:
    """Corners, and as many of scores, classes and landmarks as there are."""
    if result is None:
        return [()]
    if isinstance(result, Detections):
        return result
    if isinstance(result, list) and len(result) == 1 and hasattr(result[0], "orig_img"):
        return _columns(result[0])
    # The results of ultralytics.
    if hasattr(result, "orig_img"):
        corners, scores, numbers, _ = _named(result.boxes)
        return corners, scores, [result.names[int(number)] for number in numbers]
    if isinstance(result, Mapping) or hasattr(result, "xyxy"):
        return _named(result)
    if isinstance(result, str | bytes) or not isinstance(result, Iterable):
        raise TypeError(f"it returned {type(result).__name__} in place of boxes")
    parts = list(_plain(result))
    if not parts:
        return [()]
    if isinstance(parts[0], Mapping):
        if len(parts) == 1 and _is_table(_named(parts[0])[0]):
            return _named(parts[0])
        columns = zip(*map(_named, parts), strict=True)
        return [None if all(value is None for value in values) else values for values in columns]
    if len(parts) <= len(_FIELDS) and _is_table(parts[0]):
        return parts
    rows = [list(_plain(row)) for row in (parts if np.iterable(parts[0]) else [parts])]
    if (widths := {len(row) for row in rows}) not in ({4}, {5}, {6}):
        raise ValueError(f"its rows have {' or '.join(map(str, sorted(widths)))} values")
    return [[row[:4] for row in rows], *zip(*(row[4:] for row in rows), strict=True)]


def _named(result: Any) -> list[Any]:
    def field(name: str) -> Any:
        return result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)

    found = [next((field(n) for n in names if field(n) is not None), None) for names in _FIELDS]
    if found[0] is None:
        raise ValueError(f"it returned none of {', '.join(_FIELDS[0])}")
    if isinstance(found[0], Mapping):
        found[0] = [found[0].get(side) for side in ("xmin", "ymin", "xmax", "ymax")]
    return found


def _is_table(values: Any) -> bool:
    values = _plain(values)
    return values is None or (isinstance(values, list) and all(map(np.iterable, values[:1])))


def _plain(values: Any) -> Any:
    """Arrays and tensors, wherever they lie, as lists."""
    if isinstance(values, list | tuple):
        return [_plain(value) for value in values]
    return values.tolist() if hasattr(values, "tolist") else values


def _checked(
    corners: Any, scores: Any = None, classes: Any = None, landmarks: Any = None
) -> Detections:
    if corners is None:
        return _checked(())
    count = len(corners := np.array(_plain(corners), np.float32))
    corners = _numbers("corners", corners, (count, 4))
    scores = _numbers("scores", [DEFAULT_SCORE] * count if scores is None else scores, (count,))
    if classes is None or isinstance(classes, str):
        classes = [classes or DEFAULT_CLASS] * count
    names = [f"{name:.0f}" if isinstance(name, float) else str(name) for name in _plain(classes)]
    if len(names) != count:
        raise ValueError(f"it gave {len(names)} classes for {count} boxes")
    if not (np.isfinite(corners).all() and (corners[:, :2] <= corners[:, 2:]).all()):
        raise ValueError("a box is not finite with x1 <= x2 and y1 <= y2: give corners, not sizes")
    if not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError("a score is not from 0 to 1")
    if landmarks is not None:
        landmarks = _numbers("landmarks", landmarks, (count, N_LANDMARKS, 2))
    return Detections(corners, scores, names, landmarks)


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    numbers = np.array(_plain(values), np.float32)
    if numbers.shape != shape and (numbers.size or shape[0]):
        raise ValueError(f"its {name} have shape {numbers.shape}, not {shape}")
    return numbers.reshape(shape)
