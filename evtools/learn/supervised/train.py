"""`detect train`: its settings and its data. torch loads only once those are known to be sound."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from evtools.core.choices import Accelerator, DetectorRecipeName, InputKind
from evtools.core.classes import ClassList, ClassMap
from evtools.core.errors import SettingsError
from evtools.core.limits import Size, check_seed
from evtools.core.paths import paths_of
from evtools.core.progress import Status, Watch
from evtools.formats.labels.reading import read_labels
from evtools.learn.detectors.pooled import Settings
from evtools.learn.extras import require
from evtools.learn.runs.description import is_run
from evtools.learn.runs.run import Run
from evtools.learn.supervised.recipes import DetectorRecipe
from evtools.tasks.label_lookup import named_recordings
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.examples import ExampleReader
from evtools.tasks.pairing.holdout import NO_HISTORY, Division
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.reading import open_for
from evtools.tasks.pairing.views import second_camera


def train_detector(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    model: str | os.PathLike[str] | Run | None = None,
    network_input: NetworkInput | InputKind | None = None,
    recipe: DetectorRecipeName | DetectorRecipe = "default",
    *,
    val: AnyPath | Sequence[AnyPath] = (),
    val_share: float | None = None,
    labels: AnyPath | None = None,
    classes: ClassList | None = None,
    rename: ClassList | None = None,
    min_events: int = 1,
    every: int = 1,
    guide: bool = True,
    epochs: int | None = None,
    steps: int | None = None,
    epoch_size: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    momentum: float | None = None,
    crop: Size | None = None,
    flip: bool | None = None,
    degrees: float | None = None,
    seed: int = 0,
    accelerator: Accelerator = "auto",
    image_size: int | None = None,
    resume: bool = False,
    force: bool = False,
    watch: Watch = lambda status: None,
    **selection: Unpack[Selection],
) -> dict[str, Any]:
    """Train a detector on labelled recordings, and return the run's report; see docs/train.md.

    model: a checkpoint, an architecture or a run. The recipe's own, unless given.
    network_input: a run's own or else binary frames, unless given. A kind takes its usual settings.
    labels: a file of labels, in place of the recordings' own.
    min_events: a box with fewer is ignored in training.
    guide: with a pretrained model, also learn its features for the recordings' frames.
    The keywords from `epochs` to `degrees` change the recipe.
    """
    seed, settings = check_seed(seed), Settings(accelerator, selection.get("threads"), image_size)
    if min_events < 0:
        raise SettingsError(f"--min-events must be 0 or more, not {min_events}")
    naming = partial(named_recordings, output=None)
    division = Division(naming, paths_of(sources), paths_of(val), val_share)
    earlier = earlier_run(model)
    if earlier and Path(output).resolve() == earlier.path.resolve():
        raise SettingsError(f"{output}: is also the --model. Name another folder")
    seen = _input_for(network_input, earlier)
    reader = ExampleReader(
        seen,
        _selection_for(selection, seen, earlier, division.others[0]) if earlier else selection,
        None if labels is None else read_labels(labels),
        ClassMap(classes, rename),
        every,
    )
    require("detect train", "safetensors", "torch", "torchvision", "ultralytics")

    from evtools.learn.accelerator import torch_device
    from evtools.learn.runs.folder import RunFolder
    from evtools.learn.supervised.job import DetectorJob
    from evtools.learn.supervised.starts import start_of

    if isinstance(recipe, str):
        is_tuning = earlier is not None and earlier.input == seen
        recipe = DetectorRecipe.named(recipe, torch_device(accelerator).type == "cuda", is_tuning)
    if momentum is not None and recipe.schedule.optimizer != "sgd":
        raise SettingsError("--momentum goes with the ms-evs recipes, which use SGD")
    rates = _given(learning_rate=learning_rate, momentum=momentum)
    sizes = _given(epoch_size=epoch_size, batch_size=batch_size)
    recipe = replace(
        recipe,
        schedule=replace(recipe.schedule, **rates, **sizes).with_length(epochs, steps),
        augmentation=replace(recipe.augmentation, **_given(crop=crop, flip=flip, degrees=degrees)),
    )
    if (model := earlier or model or recipe.model) is None:
        raise SettingsError("that recipe fine-tunes a model. Name an earlier run with --model")
    folder, start = RunFolder(Path(output), force=force, resume=resume), start_of(model)
    reader = replace(reader, with_frames=bool(guide and recipe.guidance and start.teacher))
    if recipe.adds_context and network_input == "voxel" and not (earlier and seen is earlier.input):
        reader = reader.with_context(division.others, len(division.named) == 1)
    examples = reader.read(
        division.named, lambda done, n: watch(Status("Reading", done, f"{n:,} examples"))
    )
    history = earlier.history if earlier else NO_HISTORY
    holdout = division.holdout(examples.pairs, examples.has_box, history)
    job = DetectorJob(start, recipe, min_events, seed, settings, examples, holdout, history, watch)
    return job.run(folder, reader.selection)


def earlier_run(model: str | os.PathLike[str] | Run | None) -> Run | None:
    if model is None or isinstance(model, Run):
        return model
    return Run(path) if is_run(path := Path(model).expanduser()) else None


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _input_for(wanted: NetworkInput | InputKind | None, earlier: Run | None) -> NetworkInput:
    if isinstance(wanted, NetworkInput):
        return wanted
    if earlier and wanted in (None, earlier.input.kind):
        return earlier.input
    return NetworkInput(wanted or "binary")


def _selection_for(selection: Selection, seen: NetworkInput, run: Run, first: Path) -> Selection:
    """The run's device and bands hold, unless others are given or there is no choice."""
    if selection.get("device") is not None or selection.get("bands") is not None:
        return selection
    device, bands = run.description.device, run.description.bands
    with open_for(seen, first, selection) as recording:
        if recording.n_devices == 1:
            has_choice = seen.kind == "frames" or len(recording.bands) > 1
            return selection | {"bands": bands if has_choice else None}
        if device is None and run.description.KIND == "graft" and run.input.kind == "frames":
            device = second_camera(recording, None).device
    return selection | {"device": device, "bands": bands}
