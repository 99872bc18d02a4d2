"""Writing YOLO text and its data YAML."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from evtools.core.errors import InputError, OutputError
from evtools.core.labels import N_LANDMARKS, Labels, column, landmarks_of
from evtools.core.limits import Size
from evtools.formats.labels.names import without_suffix
from evtools.formats.labels.tables import (
    Batch,
    clipped,
    count_lost,
    extents,
    file_stem,
    keypoints,
    scores_as_text,
)
from evtools.formats.labels.yolo_data import OWN_KEY

# In a mirror, the eyes change places, and so do the corners of the mouth.
_FLIPPED = [1, 0, 2, 4, 3]


def write(folder: Path, batch: Batch) -> Counter[str]:
    lost: Counter[str] = Counter()
    sizes = {}
    for whole in batch.labels:
        if whole.size is None:
            raise InputError(
                f"{whole.recording}: YOLO has fractions of the picture, whose size is not known. "
                "Give `evtools labels` its --recording or --size"
            )
        is_crowd = column(whole.boxes, "is_crowd") > 0
        labels = replace(whole, boxes=clipped(whole.boxes[~is_crowd], whole.size))
        corners = whole.boxes.descriptor[:, :4]
        is_over = ((corners < 0) | (corners > whole.size * 2)).any(axis=1)
        lost += Counter(
            {"crowds": is_crowd.sum(), "boxes' parts outside the picture": is_over.sum()}
        )
        lost += count_lost(
            labels, "sources", "scores of true boxes", "counts of votes", "counts of events"
        )
        sizes[file_stem(labels.recording)] = whole.size
        for picture, text in zip(batch.pictures(whole), texts(labels, batch, True), strict=True):
            file = folder / "labels" / _below_images(picture)
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.exists():
                raise OutputError(f"two pictures would be labelled by {file.name}. Rename one")
            file.write_text(text)
    write_yaml(folder / "data.yaml", batch, {}, sizes=sizes)
    return lost


def texts(labels: Labels, batch: Batch, with_scores: bool) -> Iterator[str]:
    """A file's content for each labelled time. A score marks a row as a pseudo-label."""
    boxes, size = labels.boxes, np.array(labels.size)
    sides = extents(boxes)
    sides[:, :2] += sides[:, 2:] / 2
    columns = [batch.class_places(boxes)[:, np.newaxis], sides / np.tile(size, 2)]
    row = "%d %.7g %.7g %.7g %.7g"
    if batch.has_landmarks:
        points = landmarks_of(boxes) / size
        is_inside = ((points >= 0) & (points <= 1)).all(axis=2, keepdims=True)
        columns.append(keypoints(np.where(is_inside, points, np.nan)))
        row += " %.7g %.7g %d" * N_LANDMARKS
    values = np.hstack(columns)
    endings = ["\n"] * len(boxes)
    if with_scores:
        pairs = zip(column(boxes, "is_pseudo").tolist(), scores_as_text(boxes), strict=True)
        endings = [f" {score}\n" if is_pseudo else "\n" for is_pseudo, score in pairs]
    start = 0
    for stop in boxes.t.searchsorted(labels.times, "right").tolist():
        rows = zip(values[start:stop].tolist(), endings[start:stop], strict=True)
        yield "".join(row % tuple(cells) + ending for cells, ending in rows)
        start = stop


def write_yaml(
    file: Path,
    batch: Batch,
    settings: Mapping[str, object],
    *,
    sizes: Mapping[str, Size] | None = None,
    is_pseudo: bool = False,
) -> None:
    if batch.has_landmarks:
        settings = {**settings, "kpt_shape": [N_LANDMARKS, 3], "flip_idx": _FLIPPED}
    lines = [f"{key}: {value}" for key, value in settings.items()]
    lines.append("names:" if batch.classes else "names: []")
    lines += [f"  {number}: {_quoted(name)}" for number, name in enumerate(batch.classes)]
    if is_pseudo or sizes:
        lines += (
            [f"{OWN_KEY}:"] + ["  pseudo_labels: true"] * is_pseudo + ["  sizes:"] * bool(sizes)
        )
        lines += [f"    {_quoted(name)}: {w}x{h}" for name, (w, h) in (sizes or {}).items()]
    file.write_text("\n".join([*lines, ""]), "utf-8")


def _quoted(text: str) -> str:
    """So that `no`, `007` and `a: b` stay text. YAML reads JSON's strings."""
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in escaped)


def _below_images(picture: str) -> Path:
    """Its labels' place, which never leads out of the folder."""
    path = PurePosixPath(without_suffix(picture.replace("\\", "/")))
    parts = [part for part in path.parts if part not in ("/", "..", "images")] or [path.name]
    return Path(*map(file_stem, parts[:-1]), f"{file_stem(parts[-1])}.txt")
