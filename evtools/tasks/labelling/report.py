"""What came of `pseudolabel`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from evtools.core.columns import Array
from evtools.core.labels import Labels, column
from evtools.core.samples import Boxes


@dataclass
class Pseudolabelled:
    """Counts over all the recordings."""

    labels: list[Labels] = field(default_factory=list)
    """Those of each recording, unless each went to a file of its own in a folder."""
    n_frames: int = 0
    n_empty: int = 0
    """Frames that are labelled, and have no box."""
    n_inferred: int = 0
    """Frames that a detector looked at, over all detectors. Saved output served for the rest."""
    n_replaced: int = 0
    """Earlier pseudo-labels that were left out."""
    n_without_events: int = 0
    n_skipped: int = 0
    """Recordings whose output was there already, with `resume`."""
    by_source: Counter[str] = field(default_factory=Counter)
    by_class: Counter[str] = field(default_factory=Counter)
    best_scores: dict[str, float] = field(default_factory=dict)
    """Each detector's highest score, whether or not it reached its threshold."""

    def add(self, boxes: Boxes, frame_times: Array, best_scores: Mapping[str, float]) -> None:
        self.n_frames += len(frame_times)
        self.n_empty += len(np.setdiff1d(frame_times, boxes.t))
        self.n_without_events += int((column(boxes, "n_events") == 0).sum())
        self.by_source.update(column(boxes, "source").tolist())
        self.by_class.update(column(boxes, "class_name").tolist())
        for name, score in best_scores.items():
            self.best_scores[name] = max(score, self.best_scores.get(name, 0))
