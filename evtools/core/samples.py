"""What a recording holds beside its events."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evtools.core.columns import Array, Columns

# A kind's position is its code, in AEDAT 4 and in packed files alike.
TRIGGER_KINDS = (
    "reset",
    "rising",
    "falling",
    "pulse",
    "generator-rising",
    "generator-falling",
    "frame-start",
    "frame-end",
    "exposure-start",
    "exposure-end",
)


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture: `pixels` is (height, width, channels), RGB where it has colour."""

    t: int
    pixels: Array
    exposure_us: int = 0

    def shifted(self, by_us: int) -> Self:
        return replace(self, t=self.t + by_us)


@dataclass(frozen=True, eq=False)
class Triggers(Columns):
    """Signal edges and frame markers. `kind` indexes `TRIGGER_KINDS`."""

    kind: Array
    channel: Array

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0, np.uint8), np.empty(0, np.uint8))

    @classmethod
    def from_edges(cls, t: Array, level: Array, channel: Array) -> Self:
        """External edges, from the level that the signal changed to."""
        kind = np.where(level, TRIGGER_KINDS.index("rising"), TRIGGER_KINDS.index("falling"))
        return cls(t.astype(np.int64), kind.astype(np.uint8), channel.astype(np.uint8))

    def count_by_kind(self) -> dict[str, int]:
        names = dict(enumerate(TRIGGER_KINDS))
        codes, counts = (column.tolist() for column in np.unique(self.kind, return_counts=True))
        return {names.get(code, f"kind-{code}"): n for code, n in zip(codes, counts, strict=True)}


@dataclass(frozen=True, eq=False)
class Imu(Columns):
    """Inertial samples as float32, in the camera's own units. The vectors are (N, 3)."""

    temperature: Array
    accelerometer: Array
    gyroscope: Array
    magnetometer: Array

    @classmethod
    def from_readings(cls, t: Array, readings: Array) -> Self:
        """From (N, 10) readings, in the order of the fields."""
        values = readings.astype(np.float32).reshape(-1, 10)
        return cls(t, values[:, 0], values[:, 1:4], values[:, 4:7], values[:, 7:])

    @classmethod
    def empty(cls) -> Self:
        return cls.from_readings(np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True, eq=False)
class Boxes(Columns):
    """Labels, a row per box. `descriptor` opens with x1, y1, x2, y2 in pixels.

    `class_name` holds `str` objects. `is_crowd` is 1 for a box around many objects, and
    `is_pseudo` for one that a model made. `votes` counts the detectors that found a box, and
    `n_events` the events inside it, or is -1.
    """

    descriptor: Array
    score: Array | None = None
    class_id: Array | None = None
    source: Array | None = None
    class_name: Array | None = None
    is_crowd: Array | None = None
    is_pseudo: Array | None = None
    votes: Array | None = None
    n_events: Array | None = None

    def __post_init__(self) -> None:
        # Files and pipes hold text as UTF-8.
        for name in "source", "class_name":
            column = getattr(self, name)
            if column is None or column.dtype.kind not in "OSU":
                continue
            texts = column.ravel().tolist()
            if column.dtype.kind != "O" or set(map(type, texts)) - {str}:
                texts = [t.decode(errors="replace") if isinstance(t, bytes) else t for t in texts]
                object.__setattr__(self, name, np.array(texts, object).reshape(column.shape))

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, 14), np.float32))


@dataclass(frozen=True, eq=False)
class Labelled(Columns):
    """The times that were labelled. One with no box is known to show no object."""
