"""A finished run, loaded for use."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evtools.core.choices import Accelerator
from evtools.core.detector import Detector
from evtools.core.errors import InputError, reading
from evtools.core.paths import absolute
from evtools.core.recording import printable
from evtools.learn.detectors.pooled import PooledDetector, Settings
from evtools.learn.extras import require
from evtools.learn.runs.description import (
    FIGURES,
    FILE,
    DetectorDescription,
    GraftDescription,
    read_description,
)
from evtools.learn.weights import content_hash
from evtools.tasks.pairing.holdout import NO_HISTORY, History

if TYPE_CHECKING:
    from evtools.learn.grafting.graft import Graft
    from evtools.learn.grafting.teachers import Teacher
    from evtools.learn.harness import Harness


class Run:
    """The folder that a training wrote. Its networks load when they are first needed."""

    def __init__(self, path: str | os.PathLike[str], image_size: int | None = None) -> None:
        self.path = Path(path)
        self.name = printable(absolute(self.path).name)
        self.description = read_description(self.path)
        self.input = self.description.input
        self._image_size = image_size or self.description.image_size
        self._weights = self.path / self.description.WEIGHTS
        if not self._weights.is_file():
            raise InputError(
                f"{path}: has no {self._weights.name}, as its training did not end. Repeat that "
                "command with --resume"
            )
        self._library = require(str(path), "safetensors", "torch")

    @property
    def channels(self) -> int:
        return self.input.channels(len(self.description.band_names))

    @property
    def grafted(self) -> GraftDescription:
        if not isinstance(self.description, GraftDescription):
            raise InputError(f"{self.path}: is no graft, so it has no teacher. Name a graft's run")
        return self.description

    @property
    def history(self) -> History:
        """From its report, if that is still there."""
        if not (path := self.path / FIGURES).exists():
            return NO_HISTORY
        with reading(path):
            try:
                report = json.loads(path.read_bytes())
                return History(
                    dict(report["held_out_times"]), dict(report.get("trained_times", {}))
                )
            except (ValueError, TypeError, KeyError) as error:
                raise InputError("is damaged. Copy the run again") from error

    @cached_property
    def harness(self) -> Harness:
        if not isinstance(described := self.description, DetectorDescription):
            return self.teacher
        from evtools.learn.runs.folder import tensors_in
        from evtools.learn.supervised.networks import Trained, blank_network
        from evtools.learn.training import seeded

        # Seeded only to leave the caller's random numbers alone.
        with reading(self.path / FILE), seeded(0):
            network = blank_network(
                described.architecture, self.channels, described.classes, described.trim
            )
        with tensors_in(self._weights) as tensors:
            network.load_state_dict(tensors)
        return Trained(network, self._image_size or max(described.size))

    @property
    def network(self) -> Any:
        """The torch module, on the CPU. It takes what `harness.prepared` gives."""
        is_graft = isinstance(self.description, GraftDescription)
        return self.graft.network if is_graft else self.harness.network

    @cached_property
    def teacher(self) -> Teacher:
        from evtools.learn.grafting.loading import load_teacher

        teacher = load_teacher(self._teacher_model, self._image_size)
        if teacher.hash != self.description.training.get("teacher_hash"):
            raise InputError(
                f"{self.path}: its teacher is not the one that was grafted. Copy it again"
            )
        return teacher

    @cached_property
    def graft(self) -> Graft:
        """A torch module, on the CPU. It takes what `teacher.prepared` gives."""
        from evtools.learn.grafting.loading import graft_of
        from evtools.learn.runs.folder import tensors_in

        ends, trim = (self.grafted.front, self.grafted.middle), self.description.trim
        graft = graft_of(self.teacher, ends, self.input, self.channels, trim=trim)
        with tensors_in(self._weights) as tensors:
            if tensors.keys() != graft.front_weights().keys():
                raise ValueError("it has other layers than the front")
            graft.network.load_state_dict(tensors, strict=False)
        return graft

    def detector(
        self,
        *,
        accelerator: Accelerator = "auto",
        threads: int | None = None,
        batch_size: int | None = None,
    ) -> Detector:
        """Its `detect` takes (C, H, W) float32 grids, or frames if the run was trained on those."""
        settings = Settings(accelerator, threads, self._image_size, batch_size)

        def load() -> Any:
            from evtools.learn.runs.detector import Harnessed

            return Harnessed(self.harness, self.network, self.input, self.channels, settings)

        def identify() -> str:
            return f"{self._library}, {content_hash(self.path / FILE, self._weights)}"

        return PooledDetector(self.name, identify, load, settings)

    def teacher_detector(self, **settings: Any) -> Detector:
        from evtools.learn.detectors.loading import as_detector

        detector = as_detector(self._teacher_model, image_size=self._image_size, **settings)
        detector.name = self.grafted.teacher
        return detector

    @property
    def _teacher_model(self) -> str | Path:
        path = self.path / self.grafted.teacher_file
        if not path.exists():
            raise InputError(f"{path}: no such file. Copy the whole of the run's folder")
        return f"hf:{absolute(path)}" if path.is_dir() else path
