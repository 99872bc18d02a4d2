"""`graft train`, once its settings are checked: from pairs to a finished run."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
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
from evtools.learn.grafting.judging import Judge
from evtools.learn.grafting.loading import graft_of
from evtools.learn.grafting.recipes import Recipe
from evtools.learn.grafting.report import Report, report_text, sample_tiles, summary
from evtools.learn.grafting.teachers import Teacher
from evtools.learn.runs import folder as files
from evtools.learn.runs.description import WEIGHTS, Description
from evtools.learn.runs.folder import RunFolder
from evtools.learn.runs.session import train_into
from evtools.learn.schedule import Schedule
from evtools.learn.training import Trainer
from evtools.tasks.pairing.holdout import Holdout
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.pairing.reading import PairReader
from evtools.tasks.sheet import draw_sheet

# While it trains. The report scores all of them.
_SCORED_PAIRS = 256
_HASHED_PAIRS = 8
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
            judge = Judge(
                self.teacher, self.pairs, self.holdout.held_out, labels, classes, self.settings
            )
            folder.begin(lambda file: self._description(reader, judge, file), self.teacher.copy_to)
            if folder.is_finished:
                return folder.read_figures()
            trainer = self._trainer(graft, self._dataset(), self.recipe.schedule)
            some = judge.numbers[:: -(-len(judge.numbers) // _SCORED_PAIRS) or 1]

            def score() -> float | None:
                return (judge.score(judge.of_graft(graft, some)) or {}).get("ap50")

            rows = train_into(folder, trainer, score, self._threads, self.watch)
            folder.write_tensors(WEIGHTS, graft.front_weights())
            self.watch(Status("Scoring", 0))
            found = judge.of_graft(graft)
            if found:
                draw_sheet(
                    sample_tiles(judge, found), folder.path / files.SAMPLES, force=True, n_columns=4
                )
            report = self._facts(graft, trainer, rows[-1]["seconds"] if rows else 0) | {
                "n_held_out": len(judge.numbers),
                "against": judge.against,
                "scores": self._scores(judge, found, trainer.n_steps if controls else 0),
            }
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

    def _scores(self, judge: Judge, found: list[Labels], n_steps: int) -> dict[str, Any]:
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

    def _facts(self, graft: Graft, trainer: Trainer, seconds: float | None) -> Report:
        return {
            "teacher": self.name,
            "front": self.ends[0],
            "middle": self.ends[1],
            "input": asdict(self.pairs.input),
            "n_trained": sum(each.numel() for each in graft.front.parameters()),
            "n_parameters": sum(each.numel() for each in graft.network.parameters()),
            "n_train": len(self.holdout.train),
            "n_steps": trainer.n_steps,
            "seconds": seconds,
            "accelerator": torch_device(self.settings.accelerator).type,
            "held_out": self.holdout.how,
            "held_out_times": self.holdout.spans(self.pairs),
        }

    def _description(self, reader: PairReader, judge: Judge, teacher_file: str) -> Description:
        pairs, first = self.pairs, self.pairs.scenes[0]
        bands = reader.selection.get("bands")
        is_apart = pairs.input.kind == "frames" and not reader.paired
        return Description(
            teacher=self.name,
            teacher_file=teacher_file,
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
                "data": self._fingerprint(),
                "scored_against": judge.against,
                "scored_classes": judge.predictor.classes.kept,
            },
        )

    def _fingerprint(self) -> str:
        """Of the pairs and their division, wherever their files have moved."""
        rows, train = self.pairs.rows, self.holdout.train
        parts = [*rows.columns().values(), train, self.holdout.held_out]
        for number in train[:: -(-len(train) // _HASHED_PAIRS)]:
            inputs = self.pairs.network_input(number)
            # Another CPU may round a grid differently.
            parts += [self.pairs.frame(number), inputs != 0 if inputs.dtype.kind == "f" else inputs]
        digest = hashlib.sha256(b"".join(each.tobytes() for each in parts)).hexdigest()
        return f"{len(train):,} pairs, {digest[:16]}"
