"""What an output of per-window arrays must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evtools.core.columns import Array


@dataclass(frozen=True)
class Content:
    """What a sink is about to be given. `shape` is that of one window's array."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    settings: Mapping[str, object]
    fps: float | None = None


class Marks(NamedTuple):
    """Pixels to colour in a picture: their numbers, row by row, and their rows in `palette`."""

    places: Array
    inks: Array
    palette: Array


class Sink(ABC):
    """`encode` runs on any thread and keeps no reference to its array; `write` runs in order.

    A sink hands what it opens to `resources`, which the caller closes.
    """

    def __init__(self, path: Path, content: Content, resources: ExitStack) -> None:
        self.path = path
        self.content = content

    @abstractmethod
    def encode(self, number: int, array: Array) -> Any: ...

    def encode_zeros(self, number: int) -> Any:
        return self.encode(number, np.zeros(self.content.shape, self.content.dtype))

    def encode_marked(self, number: int, picture: Array, marks: Marks) -> Any:
        """A grey or RGB picture, which may be changed, with some pixels in other colours."""
        planes = np.stack([picture] * 3) if picture.ndim == 2 else np.ascontiguousarray(picture)
        for plane, levels in zip(planes, marks.palette.T, strict=True):
            plane.reshape(-1)[marks.places] = levels.take(marks.inks)
        return self.encode(number, planes)

    def write(self, encoded: Any) -> None:  # noqa: B027 (some sinks store as they encode)
        pass

    @abstractmethod
    def finish(self, windows: Mapping[str, Array]) -> None:
        """Complete the output. `windows` holds `t_start`, `t_end` and more, a row per window."""
