"""What `--model` names: an architecture, and any weights to start it from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from evtools.core.bands import band_key
from evtools.core.classes import class_key
from evtools.core.columns import Array
from evtools.core.errors import InputError, note, reading
from evtools.learn.detectors.yolo import channels_of
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.grafting.yolo_teacher import YoloTeacher
from evtools.learn.runs.description import DetectorDescription
from evtools.learn.runs.run import Run
from evtools.learn.stems import mixed, stretched
from evtools.learn.supervised import architectures
from evtools.learn.supervised.architectures import Architecture
from evtools.learn.supervised.networks import blank_network, stem_of
from evtools.learn.ultralytics import read_architecture
from evtools.learn.weights import checkpoint_file, content_hash, is_official
from evtools.tasks.framing import RGB
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.views import BandNames

_USUAL_IMAGE_SIZE = 640


@dataclass(frozen=True)
class Start:
    """`network` holds the weights, if there are any, and took `input` with `band_names`.

    `teacher` is the detector of frames that those weights come from.
    """

    name: str
    architecture: Architecture
    image_size: int = _USUAL_IMAGE_SIZE
    network: Any = None
    hash: str | None = None
    input: NetworkInput = field(default_factory=lambda: NetworkInput("frames"))
    band_names: BandNames = ()
    trim: bool = False
    teacher: Teacher | None = None

    def architecture_for(self, n_classes: int, has_landmarks: bool) -> Architecture:
        own = self.architecture | ({} if self.network else {"nc": n_classes})
        return architectures.with_head(own, has_landmarks)

    def network_for(
        self,
        architecture: Architecture,
        seen: NetworkInput,
        band_names: BandNames,
        classes: Sequence[str],
    ) -> Any:
        with reading(Path(self.name)):
            new = blank_network(architecture, seen.channels(len(band_names)), classes, self.trim)
        if self.network:
            with torch.no_grad():
                self._copy_layers(new)
                self._copy_classes(new, classes)
                shares = torch.from_numpy(self._shares(seen, band_names))
                stem_of(new).weight.copy_(mixed(stem_of(self.network).weight, shares))
        return new

    def _copy_layers(self, new: Any) -> None:
        old, head, missed = self.network.state_dict(), new.model[-1], []
        remade = [stem_of(new), *(branch[-1] for branch in head.cv3), *getattr(head, "cv4", ())]
        excused = {tensor for part in remade for tensor in part.state_dict(keep_vars=True).values()}
        for name, tensor in new.state_dict(keep_vars=True).items():
            if name in old and old[name].shape == tensor.shape:
                tensor.copy_(old[name])
            elif tensor not in excused:
                missed.append(name)
        if missed:
            note(f"{self.name}: {len(missed):,} tensors, from {missed[0]}, start at random")

    def _copy_classes(self, new: Any, classes: Sequence[str]) -> None:
        """A class keeps what it had learned under its name."""
        known = {class_key(name): number for number, name in self.network.names.items()}
        for branch, old in zip(new.model[-1].cv3, self.network.model[-1].cv3, strict=True):
            for number, key in enumerate(map(class_key, classes)):
                if key in known and old[-1].in_channels == branch[-1].in_channels:
                    branch[-1].weight[number] = old[-1].weight[known[key]]
                    branch[-1].bias[number] = old[-1].bias[known[key]]

    def _shares(self, seen: NetworkInput, band_names: BandNames) -> Array:
        """(new, old): how much of each old channel's weights each new channel takes."""
        (new_bands, new_slices), (old_bands, old_slices) = (
            _channels(*each) for each in [(seen, band_names), (self.input, self.band_names)]
        )
        is_alike = all(
            getattr(seen, name) == getattr(self.input, name) for name in ("kind", "bins")
        )
        if not is_alike or {*new_slices} != {*old_slices}:
            return stretched(len(old_bands), len(new_bands)).numpy()
        is_same = np.equal.outer(new_bands, old_bands)
        # A band with no namesake on the other side goes with all the bands there.
        links = is_same | ~is_same.any(axis=1, keepdims=True) | ~is_same.any(axis=0)
        links &= np.equal.outer(new_slices, old_slices)
        return links / links.sum(axis=0)


def _channels(seen: NetworkInput, band_names: BandNames) -> tuple[Array, Array]:
    """The band of each channel, and its place among that band's."""
    names = band_names or ([band.name for band in RGB] if seen.kind == "frames" else [None])
    keys = np.array([band_key(name or number) for number, name in enumerate(names)], object)
    bands = seen.channel_bands(len(keys))
    return keys[bands], np.tril(np.equal.outer(bands, bands), -1).sum(axis=1)


def start_of(model: str | os.PathLike[str] | Run) -> Start:
    if isinstance(model, Run):
        return _from_run(model)
    if (name := os.fspath(model).lower()) in architectures.RESNETS:
        return Start(name, architectures.resnet(name))
    path = Path(model).expanduser()
    if path.suffix.lower() in (".yaml", ".yml"):
        return Start(path.stem, architectures.trainable(read_architecture(path), str(path)))
    if path.suffix.lower() != ".pt" or not (path.is_file() or is_official(str(path))):
        raise InputError(
            f"{model}: is no model to train. Give an ultralytics checkpoint (.pt) or architecture "
            f"(.yaml), a run's folder, or one of {', '.join(architectures.RESNETS)}"
        )
    teacher = YoloTeacher(checkpoint_file(path), None)
    network = teacher.network
    return Start(
        path.stem,
        _architecture_of(network, str(path)),
        int(np.max(network.args["imgsz"])),
        network,
        teacher.hash,
        band_names=["gray"] * (channels_of(network) == 1),
        teacher=teacher,
    )


def _from_run(run: Run) -> Start:
    described, network = run.description, run.network
    if not hasattr(network, "yaml"):
        raise InputError(f"{run.path}: is no YOLO, and evtools can fine-tune only those")
    start = Start(
        run.name,
        _architecture_of(network, str(run.path)),
        described.image_size or int(np.max(network.args["imgsz"])),
        network,
        content_hash(run.path / described.WEIGHTS)[:16],
        described.input,
        described.band_names,
        described.trim,
    )
    if isinstance(described, DetectorDescription):
        return replace(
            start, architecture=architectures.trainable(described.architecture, run.name)
        )
    is_grey = described.input.kind == "frames" and channels_of(network) == 1
    return replace(
        start,
        band_names=["gray"] if is_grey else described.band_names,
        trim=stem_of(network).kernel_size != stem_of(run.teacher.network).kernel_size,
        teacher=run.teacher,
    )


def _architecture_of(network: Any, name: str) -> Architecture:
    architecture = architectures.trainable(network.yaml, name)
    if not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules()):
        raise InputError(f"{name}: was fused for inference. Use the checkpoint that training saved")
    # The number of classes sets the width of their branch, which fine-tuning leaves as it was.
    return architecture | {"nc": network.model[-1].cv3[0][-1].in_channels}
