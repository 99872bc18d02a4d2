"""`graft train`: its settings and its data. torch loads only once those are known to be sound."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from evtools.core.choices import Accelerator, RecipeName
from evtools.core.classes import ClassList, ClassMap
from evtools.core.errors import InputError, note
from evtools.core.labels import Labels, class_names
from evtools.core.limits import check_seed
from evtools.core.paths import paths_of
from evtools.core.picking import Wanted
from evtools.core.progress import Status, Watch
from evtools.formats.labels.reading import read_labels
from evtools.learn.detectors.loading import as_detector
from evtools.learn.detectors.pooled import Settings
from evtools.learn.extras import require
from evtools.learn.grafting.recipes import Recipe
from evtools.ops.colour import Levels, check_levels
from evtools.tasks.label_lookup import check_told_apart
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.holdout import Division, Holdout
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.pairing.reading import PairReader
from evtools.tasks.pairing.views import Shown


def graft(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    teacher: str | os.PathLike[str],
    network_input: NetworkInput | None = None,
    recipe: RecipeName | Recipe = "default",
    *,
    val: AnyPath | Sequence[AnyPath] = (),
    val_share: float | None = None,
    labels: AnyPath | None = None,
    ignore_own_labels: bool = False,
    classes: ClassList | None = None,
    rename: ClassList | None = None,
    paired: AnyPath | Sequence[AnyPath] = (),
    every: int = 1,
    teacher_device: int | None = None,
    teacher_bands: Wanted | None = None,
    teacher_levels: Levels | None = None,
    front: str | int | None = None,
    middle: str | int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    controls: bool = True,
    accelerator: Accelerator = "auto",
    image_size: int | None = None,
    resume: bool = False,
    force: bool = False,
    watch: Watch = lambda status: None,
    **selection: Unpack[Selection],
) -> dict[str, Any]:
    """Train a new front for a frame detector, and return the run's report; see docs/graft.md.

    network_input: taken as it is. Without it, the default recipe may add a grid of context.
    val: recordings to score on. Without them, `val_share` of the pairs is held out.
    labels: a file of labels to score against, in place of the recordings' own.
    paired: the other camera's files, by the names of `sources` and `val`.
    watch: is told each stage of the job, and how far it has come.
    """
    twins = paths_of(paired)
    recipe = (Recipe.named(recipe) if isinstance(recipe, str) else recipe).with_length(
        epochs, steps
    )
    seed = check_seed(seed)
    settings, mapping = (
        Settings(accelerator, selection.get("threads"), image_size),
        ClassMap(classes, rename),
    )
    shown = Shown(teacher_device, teacher_bands, check_levels(teacher_levels))
    seen = network_input or NetworkInput("frames" if twins else "voxel")
    reader = PairReader(seen, shown, selection, twins, every)
    division = Division(reader.named, paths_of(sources), paths_of(val), val_share)
    named = division.named
    require("graft train", "safetensors", "torch", "torchvision")
    detector = as_detector(teacher)

    from evtools.learn.grafting.job import GraftJob
    from evtools.learn.grafting.loading import load_teacher
    from evtools.learn.runs.folder import RunFolder

    folder = RunFolder(Path(output), force=force, resume=resume)
    loaded = load_teacher(teacher, image_size)
    ends = loaded.ends(*(None if end is None else str(end) for end in (front, middle)))
    if recipe.adds_context and network_input is None and not twins:
        reader = reader.with_context(division.others)
    pairs = reader.read(named, lambda done, n: watch(Status("Reading", done, f"{n:,} frames")))
    holdout = division.holdout(pairs)
    truth = {}
    if labels is not None or not ignore_own_labels:
        truth = _held_out_labels(reader, named, pairs, holdout, labels)
    labelled = {name for each in truth.values() for name in class_names(each.boxes)}
    mapping.check([*(mapping.kept or ()), *mapping.renames], loaded.classes, sorted(labelled))
    job = GraftJob(loaded, detector.name, ends, recipe, seed, settings, pairs, holdout, watch)
    return job.run(folder, reader, truth, mapping, controls)


def _held_out_labels(
    reader: PairReader,
    named: dict[str, Path],
    pairs: Pairs,
    holdout: Holdout,
    path: AnyPath | None,
) -> dict[int, Labels]:
    found = None if path is None else read_labels(path)
    if found:
        check_told_apart(named, found)
    scenes = sorted(set(pairs.rows.scene[holdout.held_out].tolist()))
    every = {n: reader.labels(named[pairs.scenes[n].name], found, len(named) == 1) for n in scenes}
    labels = {scene: each for scene, each in every.items() if each}
    if found and not labels:
        raise InputError(f"{path}: labels none of the held-out recordings. {found.mentioned()}")
    if labels and len(labels) < len(scenes):
        note(f"scoring only the {len(labels):,} of {len(scenes):,} held-out recordings with labels")
    return labels
