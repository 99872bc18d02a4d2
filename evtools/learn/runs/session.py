"""Training into a run's folder: its metrics, its curves, and checkpoints to resume from."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from time import monotonic

from evtools.core.progress import Status, Watch
from evtools.learn.runs import folder as files
from evtools.learn.runs.curves import curves_png
from evtools.learn.runs.folder import RunFolder, tensors_in
from evtools.learn.runs.judging import Judge
from evtools.learn.runs.report import Report
from evtools.learn.training import Trainer
from evtools.tasks.pairing.holdout import NO_HISTORY, History, Holdout, spans_of

Row = dict[str, float | None]
"""Of `metrics.csv`."""

_N_SCORINGS = 10
_CHECKPOINT_SECONDS = 20
_MAX_STEPS_A_ROW = 500


def train_into(
    folder: RunFolder,
    trainer: Trainer,
    score: Callable[[], float | None],
    threads: int,
    watch: Watch,
) -> list[Row]:
    """A row for each epoch, or for part of a long one. Its seconds leave out `score`."""
    rows: list[Row] = []
    if (checkpoint := folder.path / files.CHECKPOINT).exists():
        with tensors_in(checkpoint) as tensors:
            trainer.restore(tensors)
        rows = [row for row in folder.read_metrics() if (row["step"] or 0) <= trainer.step]
    seconds = (rows[-1]["seconds"] or 0.0) if rows else 0.0
    scores = [row["ap50"] for row in rows if row["ap50"] is not None]
    totals, n_summed = Counter[str](), 0
    started = saved = monotonic()
    with closing(trainer.steps(threads)) as steps:
        for terms in steps:
            totals.update(terms)
            n_summed += 1
            step, epoch = trainer.step, trainer.step / trainer.steps_per_epoch
            facts = f"epoch {epoch:.0f}, loss {totals.total() / n_summed:.4g}"
            facts += f", AP50 {100 * scores[-1]:.1f}" if scores else ""
            watch(Status("Training", step / trainer.n_steps, facts))
            is_scored = step * _N_SCORINGS % trainer.n_steps < _N_SCORINGS
            is_long = trainer.steps_per_epoch > _MAX_STEPS_A_ROW
            if is_scored or epoch.is_integer() or (is_long and step % _MAX_STEPS_A_ROW == 0):
                seconds += monotonic() - started
                ap50 = score() if is_scored else None
                scores += [] if ap50 is None else [ap50]
                losses = {"loss": totals.total(), **totals}
                means = {name: float(f"{total / n_summed:.6g}") for name, total in losses.items()}
                place = {"step": step, "epoch": round(epoch, 3), "seconds": round(seconds, 1)}
                rows.append({**place, **means, "ap50": ap50})
                if is_scored:
                    folder.write(files.CURVES, curves_png(rows, trainer.n_steps))
                totals, n_summed, started = Counter(), 0, monotonic()
            if is_scored or monotonic() - saved > _CHECKPOINT_SECONDS:
                # In this order, so that no step in a checkpoint lacks its rows.
                if rows:
                    folder.write_metrics(rows)
                folder.write_tensors(files.CHECKPOINT, trainer.state())
                saved = monotonic()
    return rows


def training_facts(
    trainer: Trainer, rows: list[Row], judge: Judge, holdout: Holdout, earlier: History = NO_HISTORY
) -> Report:
    return {
        "input": asdict(judge.pairs.input),
        "n_train": len(holdout.train),
        "n_steps": trainer.n_steps,
        "seconds": rows[-1]["seconds"] if rows else 0,
        "data_wait": trainer.waiting_share,
        "accelerator": trainer.device.type,
        "held_out": holdout.how,
        "held_out_times": spans_of(judge.pairs, holdout.held_out),
        "trained_times": earlier.with_training(spans_of(judge.pairs, holdout.train)),
        "n_held_out": len(judge.numbers),
        "against": judge.against,
    }
