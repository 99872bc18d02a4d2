"""What a detector must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.labels import DESCRIPTOR_WIDTH


class Detections(NamedTuple):
    """What one detector found in one frame, a row per box."""

    corners: Array
    """(N, 4): x1, y1, x2, y2 in the frame's pixels."""
    scores: Array
    classes: Sequence[str]
    landmarks: Array | None = None
    """(N, 5, 2), in the order of their x on an upright face: eyes, nose, corners of the mouth."""

    def descriptor(self) -> Array:
        """As `Boxes` holds it."""
        rows = np.full((len(self.scores), DESCRIPTOR_WIDTH), np.nan, np.float32)
        rows[:, :4] = np.reshape(self.corners, (-1, 4))
        if self.landmarks is not None:
            rows[:, 4:] = np.reshape(self.landmarks, (-1, DESCRIPTOR_WIDTH - 4))
        return rows


class Detector(ABC):
    """Making one is cheap: its libraries and weights load when they are first needed."""

    name: str
    """The `source` of its boxes."""
    key: str | None = None
    """Text that changes whenever its boxes would. With None, its outputs are not saved."""

    @abstractmethod
    def detect(self, frames: Iterable[Array], min_score: float) -> Iterator[Detections]:
        """For each (H, W, 3) uint8 RGB frame in order, the boxes that score at least this.

        It may read ahead to make batches.
        """

    def classes(self) -> Sequence[str] | None:
        """Every class that it can give, if it can tell."""
        return None
