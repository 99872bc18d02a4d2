"""The labels of one recording: its boxes, and the times at which somebody looked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, reading
from evtools.core.limits import Size
from evtools.core.recording import Recording
from evtools.core.samples import Boxes

N_LANDMARKS = 5
DESCRIPTOR_WIDTH = 4 + 2 * N_LANDMARKS
# Labels that name no source and no score are taken as the truth.
DEFAULT_SOURCE = "labels"
DEFAULT_SCORE = 1.0
NOT_COUNTED = -1
# What a box is taken to have where its table lacks the column.
_UNSTATED = {
    "score": np.array(DEFAULT_SCORE, np.float32),
    "class_id": np.array(0, np.int32),
    "source": np.array(DEFAULT_SOURCE, object),
    "class_name": np.array("", object),
    "is_crowd": np.array(0, np.uint8),
    "is_pseudo": np.array(0, np.uint8),
    "votes": np.array(0, np.uint8),
    "n_events": np.array(NOT_COUNTED, np.int64),
}


@dataclass(frozen=True, eq=False)
class Labels:
    """`times` holds each labelled time once, ascending, whether or not it has a box.

    `boxes` is in time order, and each of its times is one of `times`.
    """

    recording: str
    """The recording's stem."""
    size: Size | None
    times: Array
    boxes: Boxes

    @classmethod
    def of(
        cls, recording: str, size: Size | None, boxes: Boxes, times: Array | None = None
    ) -> Self:
        """From boxes and times in any order."""
        every = np.unique(boxes.t if times is None else np.concatenate([boxes.t, times]))
        return cls(recording, size, every.astype(np.int64), boxes[boxes.t.argsort(kind="stable")])

    @classmethod
    def stored_in(cls, recording: Recording) -> Self | None:
        """Those of the recording's device and time range, if it has any."""
        if not recording.reader.may_hold(Boxes):
            return None
        view = recording.rereadable()
        boxes, times = view.boxes(), view.labelled_times()
        with reading(recording.path):
            _check_shapes(boxes)
        if not len(times):
            return None
        size = view.size if view.stated_size or view.extent[0] else None
        return cls.of(recording.stem, size, boxes, times)

    def at(self, t_us: int) -> Boxes:
        first, stop = self.boxes.t.searchsorted([t_us, t_us + 1])
        return self.boxes[first:stop]

    def only(self, times: Array) -> Self:
        """The labels at those of these times that are labelled."""
        kept = self.times[np.isin(self.times, times)]
        return replace(self, times=kept, boxes=self.boxes[np.isin(self.boxes.t, kept)])


def column(boxes: Boxes, name: str) -> Array:
    """An optional column, with the usual value where the table lacks it."""
    given = getattr(boxes, name)
    return _UNSTATED[name].repeat(len(boxes)) if given is None else given.reshape(len(boxes))


def class_names(boxes: Boxes) -> Array:
    """Each box's class as text: its name, or else its number."""
    names = column(boxes, "class_name")
    if not (names == "").any():
        return names
    return np.where(names == "", column(boxes, "class_id").astype(str).astype(object), names)


def has_area(boxes: Boxes) -> Array:
    corners = boxes.descriptor[:, :4]
    return np.asarray(np.isfinite(corners).all(1) & (corners[:, 2:] > corners[:, :2]).all(1))


def landmarks_of(boxes: Boxes) -> Array:
    """(N, 5, 2), and NaN where there is none."""
    if boxes.descriptor.shape[1] != DESCRIPTOR_WIDTH:
        return np.full((len(boxes), N_LANDMARKS, 2), np.nan, np.float32)
    return boxes.descriptor[:, 4:].reshape(-1, N_LANDMARKS, 2)


def join_boxes(tables: Sequence[Boxes]) -> Boxes:
    """One table with the columns of all."""
    tables = list(filter(len, tables)) or list(tables[:1]) or [Boxes.empty()]
    names = [name for name in _UNSTATED if any(name in table.columns() for table in tables)]
    width = max(table.descriptor.shape[1] for table in tables)
    return Boxes.unchecked(
        t=np.concatenate([table.t for table in tables]),
        descriptor=np.concatenate([_widened(table.descriptor, width) for table in tables]),
        **{name: np.concatenate([column(table, name) for table in tables]) for name in names},
    )


def join_labels(pieces: Iterable[Labels]) -> list[Labels]:
    """One for each recording, whose pieces follow one another in time."""
    joined = []
    for _, group in groupby(pieces, lambda each: each.recording):
        own = list(group)
        times, boxes = [each.times for each in own], [each.boxes for each in own]
        joined.append(replace(own[0], times=np.concatenate(times), boxes=join_boxes(boxes)))
    return joined


def _widened(descriptor: Array, width: int) -> Array:
    missing = np.full((len(descriptor), width - descriptor.shape[1]), np.nan, np.float32)
    return np.hstack([descriptor, missing]) if missing.shape[1] else descriptor


def _check_shapes(boxes: Boxes) -> None:
    rows = boxes.descriptor
    if rows.ndim != 2 or rows.shape[1] < 4 or rows.dtype.kind not in "iuf":
        raise InputError(f"its boxes, of shape {rows.shape}, are not rows of x1, y1, x2, y2")
