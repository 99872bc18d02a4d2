"""What a format of labels gives, and what such formats share."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.errors import InputError, LimitError
from evtools.core.limits import Size
from evtools.core.samples import Boxes

MAX_FILE_BYTES = 2**31
N_LANDMARKS = 5
NO_LANDMARKS = (np.nan,) * 2 * N_LANDMARKS
# Labels that name no source and no score are taken as the truth.
DEFAULT_SOURCE = "labels"
DEFAULT_SCORE = 1.0
_MAX_CLASS_ID = 2**31 - 1
_MAX_NUMBER = 1e9


class Box(NamedTuple):
    """`landmarks` is x and y of each of five points."""

    corners: tuple[float, float, float, float]
    landmarks: tuple[float, ...]
    score: float
    class_id: int
    class_name: str | None
    source: str = DEFAULT_SOURCE
    is_crowd: bool = False

    def checked(self) -> "Box":
        x1, y1, x2, y2 = self.corners
        if not all(abs(value) < _MAX_NUMBER for value in (*self.corners, self.score)):
            raise ValueError("a number is not finite, or is far too large")
        if any(abs(value) >= _MAX_NUMBER for value in self.landmarks):
            raise ValueError("a keypoint is not finite, or is far too large")
        if x2 < x1 or y2 < y1:
            raise ValueError("the width or the height is negative")
        if abs(self.class_id) > _MAX_CLASS_ID:
            raise ValueError(f"class {self.class_id} is past the limit of {_MAX_CLASS_ID:,}")
        return self


class LabelledImage(NamedTuple):
    """One frame that labels mention, by its file's name or by its recording and time."""

    boxes: Callable[[Size], list[Box]]
    """In pixels of a frame of this size. It is called only for the frames that are asked for."""
    file_name: str | None
    recording: str | None = None
    t_us: int | None = None
    size: Size | None = None


def table_of(times: list[int], boxes: list[Box]) -> Boxes:
    names = [box.class_name for box in boxes]
    crowds = [box.is_crowd for box in boxes]
    return Boxes(
        np.array(times, np.int64),
        np.array([box.corners + box.landmarks for box in boxes], np.float32).reshape(-1, 14),
        score=np.array([box.score for box in boxes], np.float32),
        class_id=np.array([box.class_id for box in boxes], np.int32),
        source=np.array([box.source for box in boxes], object),
        class_name=None if None in names else np.array(names, object),
        is_crowd=np.array(crowds, np.uint8) if any(crowds) else None,
    )


def whole_number(value: object) -> int:
    """Also from `3.0` and `"3"`, as scripts write it."""
    number = value if isinstance(value, int) else float(value)  # type: ignore[arg-type]
    if number % 1 != 0:
        raise ValueError(f"{value} is not a whole number")
    return int(number)


def as_name(value: object) -> str:
    """With plain spaces, and fit to be stored as UTF-8."""
    if value is None or "\0" in (text := str(value).encode().decode()):
        raise ValueError(f"{value!r} cannot be a name")
    return " ".join(text.split())


def text_of(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LimitError(f"is larger than the limit of {MAX_FILE_BYTES:,} bytes for labels")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text. Save it as UTF-8") from error
