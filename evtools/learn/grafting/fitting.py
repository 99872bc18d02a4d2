"""Training a graft on any pairs of tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from evtools.core.choices import Accelerator
from evtools.core.errors import InputError
from evtools.core.parallel import core_count
from evtools.core.progress import Progress, silent
from evtools.learn.accelerator import torch_device
from evtools.learn.grafting.graft import Graft
from evtools.learn.grafting.recipes import Losses
from evtools.learn.schedule import Schedule
from evtools.learn.training import Terms, Trainer


def fit_graft(
    graft: Graft,
    pairs: Any,
    schedule: Schedule,
    losses: Losses = Losses(),
    *,
    seed: int = 0,
    accelerator: Accelerator = "auto",
    progress: Progress = silent,
) -> list[dict[str, float]]:
    """Train the front, and return the terms of the loss at each step.

    `pairs` is a `Dataset` of (the new input, the teacher's input), each as its network takes it.
    The graft ends on the device on which it began.
    """
    if not len(pairs):
        raise InputError("there are no pairs to train on")
    home = next(graft.parameters()).device
    trainer = graft_trainer(graft.to(torch_device(accelerator)), pairs, schedule, losses, seed)
    history = []
    for terms in trainer.steps(core_count()):
        history.append(terms)
        progress(trainer.step / trainer.n_steps, trainer.step)
    graft.to(home)
    return history


def graft_trainer(
    graft: Graft,
    pairs: Any,
    schedule: Schedule,
    losses: Losses,
    seed: int,
    fed: Callable[[Tensor], Tensor] = lambda batch: batch,
) -> Trainer:
    def loss(inputs: Tensor, frames: Tensor) -> Terms:
        return graft.losses(fed(inputs), fed(frames), losses)

    return Trainer(graft.front, loss, pairs, schedule, seed)


class Shuffled(Dataset):
    """Each input with another pair's frame: a control, from which nothing can be learned."""

    def __init__(self, pairs: Any, seed: int = 0) -> None:
        self._pairs = pairs
        order = np.random.default_rng(seed).permutation(len(pairs))
        self._partners = dict(zip(order.tolist(), np.roll(order, 1).tolist(), strict=True))

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self._pairs[index][0], self._pairs[self._partners[index]][1]
