"""`detect train`, once its settings are checked: from examples to a finished run."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evtools.core.classes import ClassMap
from evtools.core.parallel import core_count
from evtools.core.picking import band_keys
from evtools.core.progress import Status, Watch
from evtools.learn.accelerator import torch_device, torch_threads
from evtools.learn.detectors.pooled import Settings
from evtools.learn.pictures import padded
from evtools.learn.runs import folder as files
from evtools.learn.runs.description import DetectorDescription
from evtools.learn.runs.folder import RunFolder
from evtools.learn.runs.judging import Judge
from evtools.learn.runs.report import Report, draw_samples, summary
from evtools.learn.runs.session import train_into, training_facts
from evtools.learn.supervised.augmenting import IGNORED
from evtools.learn.supervised.dataset import BoxDataset
from evtools.learn.supervised.guide import Guide, read_layers
from evtools.learn.supervised.loss import BoxLoss
from evtools.learn.supervised.networks import Trained, set_momentum
from evtools.learn.supervised.recipes import DetectorRecipe
from evtools.learn.supervised.report import report_text
from evtools.learn.supervised.starts import Start
from evtools.learn.training import Terms, Trainer, seeded
from evtools.tasks.opening import Selection
from evtools.tasks.pairing.examples import Examples
from evtools.tasks.pairing.holdout import History, Holdout

# Under this, objects fall between the cells of the finest level.
_LEAST_IMAGE_SIZE = 256


@dataclass(frozen=True)
class DetectorJob:
    start: Start
    recipe: DetectorRecipe
    min_events: int
    seed: int
    settings: Settings
    examples: Examples
    holdout: Holdout
    earlier: History
    watch: Watch

    def run(self, folder: RunFolder, selection: Selection) -> Report:
        threads = self.settings.threads or core_count()
        described = self._description(selection)
        with torch_threads(threads):
            harness = self._harness(described)
            folder.begin(described)
            if folder.is_finished:
                return folder.read_figures()
            network, trainer, judge = harness.network, self._trainer(harness), self._judge()
            score = partial(judge.quick_ap50, harness, network)
            rows = train_into(folder, trainer, score, threads, self.watch)
            folder.write_tensors(described.WEIGHTS, network.state_dict())
            self.watch(Status("Scoring", 0))
            found = judge.found_by(harness, network, "detector")
            draw_samples(folder.path / files.SAMPLES, judge, found, judge.as_picture, "found")
            report = self._facts(network)
            report |= training_facts(trainer, rows, judge, self.holdout, self.earlier)
            scores = summary(judge.score(found))
        report["scores"] = {"detector": scores} if scores else {}
        folder.finish(report_text(report), report)
        return folder.read_figures()

    @cached_property
    def _image_size(self) -> int:
        """The sensor's own, as far as the model's goes."""
        longest = int(np.median([max(scene.size) for scene in self.examples.pairs.scenes]))
        fitting = min(max(longest, _LEAST_IMAGE_SIZE), self.start.image_size)
        return self.settings.image_size or self.recipe.image_size or fitting

    @cached_property
    def _dataset(self) -> BoxDataset:
        return BoxDataset.of(
            self.examples,
            self.holdout.train,
            self.recipe.augmentation,
            self._image_size,
            self.min_events,
        )

    @property
    def _has_landmarks(self) -> bool:
        return bool(np.isfinite(self._dataset.rows[:, 5:]).any())

    def _harness(self, described: DetectorDescription) -> Trained:
        with seeded(self.seed):
            network = self.start.network_for(
                described.architecture, described.input, described.band_names, described.classes
            )
        network.to(torch_device(self.settings.accelerator), memory_format=torch.channels_last)
        return Trained(network, self._image_size)

    def _trainer(self, harness: Trained) -> Trainer:
        box_loss, padding = BoxLoss(harness.network), harness.padding(self._dataset.crop)

        network, teacher = harness.network, self.start.teacher
        guide = Guide(teacher, network) if teacher and self._dataset.has_frames else None

        def loss(inputs: Tensor, boxes: Tensor, *framed: Tensor) -> Terms:
            set_momentum(network, trainer.step)
            fitted = harness.fed(padded(inputs, padding, not inputs.is_floating_point()))
            fitted = fitted.contiguous(memory_format=torch.channels_last)
            if guide is None:
                return box_loss(fitted, boxes)
            with guide.watching() as features:
                terms = box_loss(fitted, boxes)
            error = guide.loss(features, padded(framed[0], padding, True), framed[1])
            return {**terms, "features": self.recipe.guidance * error}

        # What follows the front has less to unlearn, and much to keep.
        later = network.model[read_layers(network)[0] + 1 :].parameters()
        slow = dict.fromkeys(later, self.recipe.later_rate) if self.start.network else None
        trainer = Trainer(network, loss, self._dataset, self.recipe.schedule, self.seed, slow)
        return trainer

    def _judge(self) -> Judge:
        pairs, numbers = self.examples.pairs, self.holdout.held_out
        judge, rows = Judge(pairs, numbers, ClassMap(), self.settings), pairs.rows[numbers]
        judge.truth = [
            replace(self.examples.labels[n].only(rows.t[rows.scene == n]), recording=str(n))
            for n in np.unique(rows.scene).tolist()
        ]
        return judge

    def _facts(self, network: Any) -> Report:
        rows = self._dataset.rows
        return {
            "model": self.start.name,
            "is_pretrained": self.start.network is not None,
            "is_guided": self._dataset.has_frames,
            "band_names": list(self.examples.pairs.band_names),
            "has_landmarks": self._has_landmarks,
            "n_parameters": sum(each.numel() for each in network.parameters()),
            "n_seen": int(self.earlier.is_seen(self.examples.pairs)[self.holdout.held_out].sum()),
            "untrained_classes": [
                name for place, name in enumerate(self.examples.classes) if place not in rows[:, 0]
            ],
            "n_boxes": len(rows),
            "n_ignored": int((rows[:, 0] == IGNORED).sum()),
        }

    def _description(self, selection: Selection) -> DetectorDescription:
        pairs, classes, bands = self.examples.pairs, self.examples.classes, selection.get("bands")
        rows = np.nan_to_num(self._dataset.rows)
        return DetectorDescription(
            model=self.start.name,
            architecture=self.start.architecture_for(len(classes), self._has_landmarks),
            image_size=self._image_size,
            trim=self.start.trim,
            classes=list(classes),
            input=pairs.input,
            band_names=list(pairs.band_names),
            device=selection.get("device"),
            bands=None if bands is None else band_keys(bands),
            size=pairs.scenes[0].size,
            training={
                "schedule": asdict(self.recipe.schedule),
                "augmentation": asdict(replace(self.recipe.augmentation, crop=self._dataset.crop)),
                "guidance": self.recipe.guidance * self._dataset.has_frames,
                "later_rate": self.recipe.later_rate,
                "min_events": self.min_events,
                "seed": self.seed,
                "model_hash": self.start.hash,
                "data": pairs.fingerprint(self.holdout.train, self.holdout.held_out, rows),
            },
        )
