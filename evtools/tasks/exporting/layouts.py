"""The files of a data set beside its pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evtools.core.labels import column
from evtools.formats.labels import coco_writer, yolo_writer
from evtools.formats.labels.tables import Batch
from evtools.formats.labels.yolo_data import TRUE_ROWS, row_key

IMAGES = "images"


def write_yolo(folder: Path, splits: Mapping[str, Batch], n_channels: int) -> None:
    every, true_rows = _joined(list(splits.values())), []
    for split, batch in splits.items():
        place = folder / "labels" / split
        place.mkdir(parents=True)
        for labels in batch.labels:
            # ultralytics refuses a row with a score, and wants keypoints in all rows or in none.
            texts = yolo_writer.texts(labels, every, with_scores=False)
            marks = iter(column(labels.boxes, "is_pseudo").tolist())
            for picture, text in zip(batch.pictures(labels), texts, strict=True):
                (file := (place / picture).with_suffix(".txt")).write_bytes(text.encode())
                rows = [row for row in text.splitlines() if not next(marks)]
                true_rows += [row_key(file.stem, row) for row in rows]
    # With no `path`, ultralytics starts from the YAML's own folder. It must have a `val`.
    paths = {split: f"{IMAGES}/{split}" for split in splits}
    settings = paths | {"val": paths.get("val", paths["train"]), "channels": n_channels}
    is_pseudo = any(column(labels.boxes, "is_pseudo").any() for labels in every.labels)
    if is_pseudo and true_rows:
        (folder / TRUE_ROWS).write_bytes("\n".join(true_rows).encode())
    yolo_writer.write_yaml(folder / "data.yaml", every, settings, is_pseudo=is_pseudo)


def write_coco(folder: Path, splits: Mapping[str, Batch], n_channels: int) -> None:
    (folder / "annotations").mkdir()
    for split, batch in splits.items():
        with (folder / "annotations" / f"instances_{split}.json").open("wb") as file:
            coco_writer.write(file, batch)


def _joined(batches: Sequence[Batch]) -> Batch:
    return replace(batches[0], labels=[labels for batch in batches for labels in batch.labels])
