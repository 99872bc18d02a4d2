"""Finding the labels of given recordings, and choosing among their classes."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evtools.core.classes import ClassMap, class_key
from evtools.core.errors import InputError
from evtools.core.labels import Labels, class_names
from evtools.core.paths import absolute
from evtools.core.recording import Recording, printable
from evtools.formats.labels.label_set import LabelSet
from evtools.formats.labels.tables import class_list, drawable
from evtools.tasks.batch import InputsIn, inputs_of, stem_of
from evtools.tasks.combining import has_labels, holder
from evtools.tasks.folders import recordings_in
from evtools.tasks.framing import has_frames


def named_recordings(
    sources: Sequence[Path], output: Path | None, inputs_in: InputsIn = recordings_in
) -> dict[str, Path]:
    """Each recording that these stand for, by its stem, or as `day/drive` among namesakes."""
    namesakes: dict[str, dict[Path, Path]] = defaultdict(dict)
    # A link to a recording is that recording, and must not land in a second split.
    paths_by_file = {p.resolve(): p for p in inputs_of(sources, inputs_in, output)[0][::-1]}
    for path in reversed(paths_by_file.values()):
        namesakes[stem_of(path)][absolute(path)] = path
    named = {}
    for stem, paths in namesakes.items():
        root = os.path.commonpath([whole.parent for whole in paths])
        for whole, path in paths.items():
            has_twin = sum(other.parent == whole.parent for other in paths) > 1
            name = whole.parent.relative_to(root) / (whole.name if has_twin else stem)
            named[printable(name.as_posix())] = path
    return named


def check_told_apart(named: Mapping[str, Path], found: LabelSet) -> None:
    """Refuse labels that go by a stem which several of the recordings have."""
    for name, path in named.items():
        stem = stem_of(path)
        if name != printable(stem) and {stem, stem.removesuffix("_td")} & found.recordings.keys():
            raise InputError(
                f"{found.path}: has labels for {stem}, and {path} is one of several recordings of "
                f"that name. Rename it, or call it {name} in the labels"
            )


def labels_in(recording: Recording, found: LabelSet | None, *, alone: bool) -> Labels | None:
    """From a file of labels, or else its own. They may be those of another of its devices."""
    if found is not None:
        # Frame numbers are those of the device with frames. Times do not need it.
        if found.counts_frames:
            recording = holder(recording, has_frames, pixels=True)
        return found.labels_for(recording, alone=alone)
    labelled = holder(recording, has_labels, pixels=True)
    stored = Labels.stored_in(labelled)
    return stored and drawable(stored)


def with_classes(
    labels: Sequence[Labels], listed: Sequence[str], class_map: ClassMap
) -> tuple[list[Labels], list[str]]:
    """The boxes that are kept under their new names, and the list of classes."""
    names = class_list(labels, listed)
    if class_map.kept is None and not class_map.renames:
        return list(labels), names
    new_names = {class_key(name): class_map(name) for name in names}
    known = {*new_names, *map(class_key, filter(None, new_names.values()))}
    for name in [*(class_map.kept or ()), *class_map.renames]:
        if class_key(name) not in known:
            raise InputError(f"the labels have no class {name}. Choose from: {', '.join(names)}")

    def renamed(each: Labels) -> Labels:
        own = class_names(each.boxes).tolist()
        new = {name: new_names[class_key(name)] or "" for name in set(own)}
        column = np.array([new[name] for name in own], object)
        return replace(each, boxes=replace(each.boxes, class_name=column)[column != ""])

    kept = class_map.kept or list(dict.fromkeys(filter(None, new_names.values())))
    return list(map(renamed, labels)), kept
