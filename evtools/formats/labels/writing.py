"""Choosing a format of labels to write. A new one is one module and one row here."""

import os
import pkgutil
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import OutputError, SettingsError, note
from evtools.core.labels import Labels
from evtools.core.output import check_output, publishing_file
from evtools.core.stdout import is_stdout
from evtools.formats.labels.folders import publishing_folder
from evtools.formats.labels.packed import holds_a_recording
from evtools.formats.labels.tables import Batch, Frames, class_list, drawable, file_stem
from evtools.formats.sinks.registry import extension


class LabelTarget(NamedTuple):
    """Writers take a file or a folder and a `Batch`, and count what they could not carry."""

    name: str
    title: str
    suffix: str
    """Follows a recording's stem. It is empty for a format that is always a folder."""
    file_writer: str | None
    folder_writer: str | None = None
    holds_many: bool = False
    """Whether one output takes several recordings, as any folder does."""
    extensions: tuple[str, ...] = ()


TARGETS = (
    LabelTarget("coco", "COCO", ".json", "coco_writer:write", None, True, ("json",)),
    LabelTarget("packed", "a packed file", ".h5", "packed:write", extensions=("h5", "hdf5", "")),
    LabelTarget("yolo", "YOLO", "", None, "yolo_writer:write", True),
    LabelTarget(
        "mot", "MOT", ".csv", "mot_writer:write", "mot_writer:write_folder", False, ("csv", "txt")
    ),
    LabelTarget(
        "prophesee", "Prophesee's format", "_bbox.npy", "prophesee:write", None, False, ("npy",)
    ),
)


def label_target(output: str | os.PathLike[str], to: str | None = None) -> LabelTarget:
    """The format that `to` names, or else the extension. A folder gets packed files."""
    ending = "json" if is_stdout(output) else extension(output)
    for target in TARGETS:
        if (to or ending) not in (target.name, *target.extensions):
            continue
        if is_stdout(output) and target.name not in ("coco", "mot"):
            raise SettingsError(f"{target.title} cannot go to standard output. Name an output")
        if target.file_writer and ending not in ("", *target.extensions) and not is_stdout(output):
            raise SettingsError(
                f"{output}: {target.title} needs a name that ends in {target.suffix}, or a folder"
            )
        return target._replace(holds_many=target.holds_many or not ending)
    raise SettingsError(
        f"{output}: {to or '.' + ending} is no format of labels. Name a .json, .h5, .csv or "
        f"_bbox.npy file, or a folder with --to {'|'.join(each.name for each in TARGETS)}"
    )


def write_labels(
    labels: Sequence[Labels],
    output: str | os.PathLike[str],
    *,
    to: str | None = None,
    classes: Iterable[str] = (),
    force: bool,
    inputs: Iterable[Path] = (),
    frames: Mapping[str, Frames] | None = None,
) -> None:
    """Write the labels of any number of recordings.

    classes: names to list first and in this order, even if they have no box.
    frames: by recording. MOT needs their times, and COCO and YOLO take their files' names.
    """
    target, path, inputs = label_target(output, to), Path(output), list(inputs)
    if len(labels) != 1 and not target.holds_many:
        raise SettingsError(
            f"{output}: {target.title} holds one recording, and there are {len(labels):,}. Name "
            f"a folder, with --to {target.name}, or pick one with --recording"
        )
    _check_distinct([each.recording for each in labels], output)
    batch = Batch(list(map(drawable, labels)), class_list(labels, classes), frames or {})
    is_folder = _is_folder(output, target)
    writer = (is_folder and target.folder_writer) or target.file_writer
    write = pkgutil.resolve_name(f"evtools.formats.labels.{writer}")
    lost: Counter[str] = Counter()
    if is_stdout(output):
        lost += write(sys.stdout.buffer, batch)
    elif is_folder and target.folder_writer:
        with publishing_folder(path, force=force, inputs=inputs) as folder:
            lost += write(folder, batch)
    else:
        files = _checked_files([each.recording for each in labels], output, target, force, inputs)
        parts = [replace(batch, labels=[each]) for each in batch.labels] if is_folder else [batch]
        for file, part in zip(files, parts, strict=True):
            with publishing_file(file, force=force, inputs=inputs) as opened:
                lost += write(opened, part)
    if lost:
        listing = ", ".join(f"{count:,} {what}" for what, count in lost.items())
        note(f"{output}: {target.title} cannot carry {listing}. A .json file keeps them")


def check_label_output(
    recordings: Sequence[str],
    output: str | os.PathLike[str],
    *,
    to: str | None,
    force: bool,
    inputs: Sequence[Path],
) -> None:
    """Refuse now what `write_labels` would refuse, once the labels have been made."""
    target = label_target(output, to)
    if _is_folder(output, target) and target.folder_writer:
        check_output(Path(output), force=force, inputs=inputs, owns=lambda name: True)
    elif not is_stdout(output):
        _checked_files(recordings, output, target, force, inputs)


def _is_folder(output: str | os.PathLike[str], target: LabelTarget) -> bool:
    return not is_stdout(output) and not (extension(output) and target.file_writer)


def _checked_files(
    recordings: Sequence[str],
    output: str | os.PathLike[str],
    target: LabelTarget,
    force: bool,
    inputs: Sequence[Path],
) -> list[Path]:
    files = [Path(output)]
    if _is_folder(output, target):
        stems = list(map(file_stem, recordings))
        if target.name == "prophesee":
            stems = [stem.removesuffix("_td") for stem in stems]
            _check_distinct(stems, output)
        files = [Path(output) / f"{stem}{target.suffix}" for stem in stems]
    for file in files:
        if target.name == "packed" and file.is_file() and holds_a_recording(file):
            raise OutputError(
                f"{file}: holds a recording, which labels alone would replace. Add them to a "
                "copy with `evtools pack REC --labels FILE`, or name another output"
            )
        check_output(file, force=force, inputs=inputs)
    return files


def _check_distinct(recordings: Sequence[str], output: object) -> None:
    for name, count in Counter(map(file_stem, recordings)).items():
        if count > 1:
            raise OutputError(
                f"{output}: {count} recordings are named {name}, and labels tell recordings by "
                "name. Rename one, or give each an output of its own"
            )
