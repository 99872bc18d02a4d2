"""What a format of labels gives, and what such formats share."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError
from evtools.core.labels import (
    DEFAULT_SOURCE,
    DESCRIPTOR_WIDTH,
    N_LANDMARKS,
    NOT_COUNTED,
    Labels,
)
from evtools.core.limits import Size
from evtools.core.samples import Boxes

MAX_FILE_BYTES = 2**31
MAX_FRAMES = 2**25
NO_LANDMARKS = (np.nan,) * 2 * N_LANDMARKS
# Of a pseudo-label whose format does not say which model made it.
MODEL_SOURCE = "model"
_MAX_CLASS_ID = 2**31 - 1
_MAX_NUMBER = 1e9
_HEAD_CHARACTERS = 1024


class Box(NamedTuple):
    """`landmarks` is x and y of each of five points."""

    corners: tuple[float, float, float, float]
    landmarks: tuple[float, ...]
    score: float
    class_id: int
    class_name: str | None
    source: str = DEFAULT_SOURCE
    is_crowd: bool = False
    is_pseudo: bool = False
    votes: int = 0
    n_events: int = NOT_COUNTED

    def checked(self) -> Box:
        x1, y1, x2, y2 = self.corners
        if not abs(x1) + abs(y1) + abs(x2) + abs(y2) + abs(self.score) < _MAX_NUMBER:
            raise ValueError("a number is not finite, or is far too large")
        if self.landmarks is not NO_LANDMARKS and any(
            abs(v) >= _MAX_NUMBER for v in self.landmarks
        ):
            raise ValueError("a keypoint is not finite, or is far too large")
        if x2 < x1 or y2 < y1:
            raise ValueError("the width or the height is negative")
        if abs(self.class_id) > _MAX_CLASS_ID:
            raise ValueError(f"class {self.class_id} is past the limit of {_MAX_CLASS_ID:,}")
        if not (0 <= self.votes < 2**8 and NOT_COUNTED <= self.n_events < 2**63):
            raise ValueError("its count of votes or of events is out of range")
        return self


class LabelledImage(NamedTuple):
    """One picture that labels mention."""

    boxes: Callable[[Size | None], list[Box]]
    """In pixels of a picture of this size. It is called only for those that are asked for."""
    file_name: str
    size: Size | None = None
    t_us: int | None = None
    """Given if it also has a recording, which then counts for more than its name."""
    picture: Callable[[], Path | None] = lambda: None
    """Looks for the picture itself, where the labels need its size."""


class LabelledRecording(NamedTuple):
    """One recording that labels mention, by times or by frame numbers."""

    file: Path
    names: tuple[str, ...]
    """What it may be called, the likeliest first."""
    load: Callable[[Size | None], Labels]
    is_named: bool = True
    """If not, the names are guesses, and the labels fit any recording that they are given with."""
    images: Sequence[LabelledImage] = ()
    """Its frames, if they are listed as pictures too."""
    numbering: Numbering | None = None
    """Given where the labels have frame numbers in place of times."""


class Numbering(NamedTuple):
    first: int | None
    """The first frame's number, unless that is in doubt."""
    fps: float | None = None
    n_frames: int | None = None


class Found(NamedTuple):
    """What a file or a folder of one format holds."""

    images: Sequence[LabelledImage] = ()
    recordings: Sequence[LabelledRecording] = ()
    classes: Sequence[str] = ()
    """In the file's order, with or without boxes."""


def labels_of(
    name: str, frames: Sequence[tuple[int, LabelledImage]], size: Size | None = None
) -> Labels:
    """From pictures with their times. `size` serves where they state none."""
    sizes = {image.size for _, image in frames} - {None}
    if len(sizes) > 1:
        raise InputError(f"the images of {name} differ in size. Give each size a recording")
    size = next(iter(sizes), size)
    times: list[int] = []
    boxes: list[Box] = []
    for t, image in sorted(frames, key=itemgetter(0)):
        boxes += image.boxes(size)
        times += [t] * (len(boxes) - len(times))
    labelled = np.array(sorted({t for t, _ in frames}), np.int64)
    return Labels(name, size, labelled, table_of(times, boxes))


def table_of(times: Sequence[int], boxes: Sequence[Box]) -> Boxes:
    values = dict(zip(Box._fields, zip(*boxes, strict=True), strict=False))

    def column(name: str, dtype: type) -> Array:
        return np.array(values.get(name, ()), dtype)

    def optional(name: str, dtype: type) -> Array | None:
        is_usual = set(values.get(name, ())) <= {Box._field_defaults[name]}
        return None if is_usual else column(name, dtype)

    rows = np.array([box.corners + box.landmarks for box in boxes], np.float32)
    return Boxes.unchecked(
        t=np.array(times, np.int64),
        descriptor=rows.reshape(-1, DESCRIPTOR_WIDTH),
        score=column("score", np.float32),
        class_id=column("class_id", np.int32),
        source=column("source", object),
        class_name=None if None in values.get("class_name", ()) else column("class_name", object),
        is_crowd=optional("is_crowd", np.uint8),
        is_pseudo=optional("is_pseudo", np.uint8),
        votes=optional("votes", np.uint8),
        n_events=optional("n_events", np.int64),
    )


def check_pixels(corners: Array) -> None:
    """Refuse a file whose boxes are all fractions of the picture."""
    if (corners % 1 != 0).any() and (abs(corners) < 2).all():
        raise InputError(
            "has no box beyond the first two pixels, so its numbers must be fractions of the "
            "picture. Give them in pixels, or as YOLO text"
        )


def check_rows(corners: Array, scores: Array, where: Callable[[int], str]) -> None:
    """`Box.checked`, for a whole table."""
    is_sound = (abs(corners[:, :4]) < _MAX_NUMBER).all(axis=1) & (abs(scores) < _MAX_NUMBER)
    for row in np.flatnonzero(~is_sound | (corners[:, 2:4] < corners[:, :2]).any(axis=1))[:1]:
        try:
            Box(tuple(corners[row, :4]), (), scores[row], 0, None).checked()
        except ValueError as error:
            raise InputError(f"{where(row)} is not a box: {error}. Correct or remove it") from error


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


def first_lines(path: Path) -> list[str]:
    """Enough to tell a format by, without blank lines and comments."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = map(str.strip, file.read(_HEAD_CHARACTERS).splitlines())
    return [line for line in lines if line and not line.startswith("#")]
