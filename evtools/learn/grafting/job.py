"""`graft train`, once its settings are checked: from pairs to a finished run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evtools.core.classes import ClassMap
from evtools.core.labels import Labels
from evtools.core.parallel import core_count
from evtools.core.picking import band_keys
from evtools.core.progress import Status, Watch
from evtools.learn.accelerator import torch_device, torch_threads
from evtools.learn.dataset import PairDataset
from evtools.learn.detectors.pooled import Settings
from evtools.learn.grafting.fitting import Shuffled, graft_trainer
from evtools.learn.grafting.graft import Graft
from evtools.learn.grafting.judging import GraftJudge
from evtools.learn.grafting.loading import graft_of
from evtools.learn.grafting.recipes import Recipe
from evtools.learn.grafting.report import report_text
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.runs import folder as files
from evtools.learn.runs.description import GraftDescription
from evtools.learn.runs.folder import RunFolder
from evtools.learn.runs.judging import as_picture
from evtools.learn.runs.report import Report, draw_samples, summary
from evtools.learn.runs.session import train_into, training_facts
from evtools.learn.schedule import Schedule
from evtools.learn.training import Trainer
from evtools.tasks.pairing.holdout import Holdout
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.pairing.reading import PairReader

_CONTROL_SHARE = 0.05


@dataclass(frozen=True)
class GraftJob:
    """`name` is the teacher's."""

    teacher: Teacher
    name: str
    ends: tuple[str, str]
    recipe: Recipe
    seed: int
    settings: Settings
    pairs: Pairs
    holdout: Holdout
    watch: Watch

    def run(
        self,
        folder: RunFolder,
        reader: PairReader,
        labels: Mapping[int, Labels],
        classes: ClassMap,
        controls: bool,
    ) -> Report:
        with torch_threads(self._threads):
            graft = self._graft()
            self.watch(Status("Running the teacher", 0))
            judge = GraftJudge(
                self.teacher, self.pairs, self.holdout.held_out, labels, classes, self.settings
            )
            folder.begin(self._description(reader, judge), self.teacher.copy_to)
            if folder.is_finished:
                return folder.read_figures()
            trainer = self._trainer(graft, self._dataset(), self.recipe.schedule)
            score = partial(judge.quick_ap50, self.teacher, graft.network)
            rows = train_into(folder, trainer, score, self._threads, self.watch)
            folder.write_tensors(GraftDescription.WEIGHTS, graft.front_weights())
            self.watch(Status("Scoring", 0))
            found = judge.of_graft(graft)
            draw_samples(
                folder.path / files.SAMPLES,
                judge,
                found,
                lambda number: as_picture(self.pairs.frame(number)),
                "what the graft sees",
            )
            report = self._facts(graft) | training_facts(trainer, rows, judge, self.holdout)
            report["scores"] = self._scores(judge, found, trainer.n_steps if controls else 0)
        folder.finish(report_text(report), report)
        return folder.read_figures()

    @property
    def _threads(self) -> int:
        return self.settings.threads or core_count()

    def _graft(self) -> Graft:
        pairs, options = self.pairs, {"fresh": self.recipe.fresh, "trim": self.recipe.trim}
        graft = graft_of(
            self.teacher, self.ends, pairs.input, pairs.channels, seed=self.seed, **options
        )
        return graft.to(torch_device(self.settings.accelerator), memory_format=torch.channels_last)

    def _dataset(self) -> PairDataset:
        return PairDataset.of(
            self.pairs,
            self.holdout.train,
            self.recipe.crops,
            lambda size: self.teacher.layout(size).size,
        )

    def _trainer(self, graft: Graft, dataset: Any, schedule: Schedule) -> Trainer:
        def fed(batch: Tensor) -> Tensor:
            return self.teacher.fed(batch.contiguous(memory_format=torch.channels_last))

        return graft_trainer(graft, dataset, schedule, self.recipe.losses, self.seed, fed)

    def _scores(self, judge: GraftJudge, found: list[Labels], n_steps: int) -> dict[str, Any]:
        """With the controls, unless `n_steps` is 0."""
        if (ours := judge.score(found)) is None:
            return {}
        others = {}
        if judge.has_labels:
            both = zip(found, judge.of_teacher, strict=True)
            others = {
                "teacher": judge.of_teacher,
                "combined": list(map(judge.predictor.merged, both)),
            }
        if n_steps:
            others["ungrafted"] = judge.of_ungrafted()
            others["shuffled"] = judge.of_graft(self._shuffled(n_steps))
        scores = {"graft": ours} | {name: judge.score(each) for name, each in others.items()}
        return {name: summary(each) for name, each in scores.items()}

    def _shuffled(self, n_steps: int) -> Graft:
        graft = self._graft()
        schedule = replace(self.recipe.schedule, max_steps=max(round(_CONTROL_SHARE * n_steps), 1))
        trainer = self._trainer(graft, Shuffled(self._dataset(), self.seed), schedule)
        for _ in trainer.steps(self._threads):
            self.watch(Status("Training the shuffled control", trainer.step / trainer.n_steps))
        return graft

    def _facts(self, graft: Graft) -> Report:
        return {
            "teacher": self.name,
            "front": self.ends[0],
            "middle": self.ends[1],
            "n_trained": sum(each.numel() for each in graft.front.parameters()),
            "n_parameters": sum(each.numel() for each in graft.network.parameters()),
        }

    def _description(self, reader: PairReader, judge: GraftJudge) -> GraftDescription:
        pairs, first = self.pairs, self.pairs.scenes[0]
        bands = reader.selection.get("bands")
        is_apart = pairs.input.kind == "frames" and not reader.paired
        return GraftDescription(
            teacher=self.name,
            teacher_file=self.teacher.copy_name,
            image_size=self.settings.image_size,
            front=self.ends[0],
            middle=self.ends[1],
            trim=self.recipe.trim,
            classes=list(self.teacher.classes),
            input=pairs.input,
            band_names=list(pairs.band_names),
            device=first.device if is_apart else reader.selection.get("device"),
            bands=None if bands is None else band_keys(bands),
            shown=reader.shown,
            size=first.size,
            training={
                **asdict(self.recipe),
                "seed": self.seed,
                "teacher_hash": self.teacher.hash,
                "data": pairs.fingerprint(self.holdout.train, self.holdout.held_out),
                "scored_against": judge.against,
                "scored_classes": judge.predictor.classes.kept,
            },
        )
