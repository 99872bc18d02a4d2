"""The predictions and the truth, from files or from memory."""

from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from evtools.core.errors import InputError, SettingsError
from evtools.core.labels import Labels, column, join_boxes
from evtools.core.recording import printable
from evtools.core.samples import Boxes
from evtools.core.units import format_seconds
from evtools.formats.labels.tables import file_stem
from evtools.formats.naming import by_numbers
from evtools.tasks.label_files import load_labels

LabelSource = str | PathLike[str] | Labels | Sequence[Labels]
"""A file or a folder of labels, or those of one or more recordings."""
Predictions = LabelSource | Sequence[LabelSource] | Mapping[str, LabelSource]


class Side(NamedTuple):
    """`boxes` joins those of `labels`."""

    name: str
    labels: list[Labels]
    boxes: Boxes


def path_of(source: LabelSource) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) else None


def named_predictions(given: Predictions) -> list[tuple[str, LabelSource]]:
    """A list of `Labels` is one prediction for many recordings, and any other list is several."""
    if isinstance(given, Mapping):
        if not given:
            raise SettingsError("give at least one prediction")
        return [(str(name), source) for name, source in given.items()]
    several = [given] if isinstance(given, str | PathLike | Labels) else list(given)
    if all(isinstance(each, Labels) for each in several):
        return [("the predictions", cast(list[Labels], several))]
    return [(name_of(each, f"prediction {n}"), each) for n, each in enumerate(several, 1)]


def name_of(source: LabelSource, otherwise: str) -> str:
    return printable(fspath(source)) if isinstance(source, str | PathLike) else otherwise


def load_side(name: str, source: LabelSource, truth: Path | None = None) -> Side:
    if isinstance(source, str | PathLike):
        source = load_labels(source, images_from=truth)
    given = [source] if isinstance(source, Labels) else list(source)
    if not all(isinstance(each, Labels) for each in given):
        raise TypeError(f"{name} must be a path, an evtools.Labels or a list of those")
    for stem, count in Counter(file_stem(each.recording) for each in given).most_common(1):
        if count > 1:
            raise InputError(
                f"{name}: {count:,} recordings are called {stem}, and images match by that name. "
                "Rename them, or score them apart"
            )
    # The order of the images breaks ties between scores, so it must not depend on the format.
    labels = sorted(given, key=lambda each: by_numbers(each.recording))
    side = Side(name, labels, join_boxes([each.boxes for each in labels]))
    _check_boxes(side)
    return side


def _check_boxes(side: Side) -> None:
    corners = side.boxes.descriptor[:, :4]
    is_sound = np.isfinite(corners).all(axis=1) & (corners[:, 2:] >= corners[:, :2]).all(axis=1)
    for row in np.flatnonzero(~(is_sound & np.isfinite(column(side.boxes, "score"))))[:1]:
        ends = np.cumsum([len(each.boxes) for each in side.labels])
        recording = side.labels[ends.searchsorted(row, "right")].recording
        raise InputError(
            f"{side.name}: a box of {recording} at {format_seconds(side.boxes.t[row])} is not "
            f"x1, y1, x2, y2 with a score, but {corners[row].tolist()} with "
            f"{column(side.boxes, 'score')[row]}. Correct or remove it"
        )
