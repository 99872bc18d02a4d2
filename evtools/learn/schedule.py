"""How long and how fast a network learns. Nothing here imports torch."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from evtools.core.choices import check_choice
from evtools.core.errors import SettingsError
from evtools.core.limits import check_positive

OptimizerName = Literal["adam", "muon", "sgd"]
MAX_EPOCHS = 100_000
MAX_TRAINING_BATCH = 65_536
_MAX_EPOCH_SIZE = 10_000_000
_WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Schedule:
    """It lasts `epochs`, within the bounds on steps. `cosine` warms the rate up and decays it.

    epoch_size: the random samples that make an epoch, in place of one pass over all.
    restart_epochs: anneal the rate over so many epochs, then over twice as many, and so on.
    momentum: of SGD.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    optimizer: OptimizerName = "adam"
    cosine: bool = False
    max_steps: int | None = None
    min_steps: int = 0
    epoch_size: int | None = None
    restart_epochs: int | None = None
    momentum: float = 0.9

    def __post_init__(self) -> None:
        check_positive("--epochs", self.epochs, MAX_EPOCHS)
        check_positive("--batch-size", self.batch_size, MAX_TRAINING_BATCH)
        check_choice("--optimizer", self.optimizer, OptimizerName)
        for name, count in [
            ("--steps", self.max_steps),
            ("restart_epochs", self.restart_epochs),
        ]:
            if count is not None:
                check_positive(name, count)
        if self.epoch_size is not None:
            check_positive("--epoch-size", self.epoch_size, _MAX_EPOCH_SIZE)
        if self.restart_epochs and (self.cosine or not self.epoch_size):
            raise SettingsError("restart_epochs goes with epoch_size, and without cosine")
        if not 0 <= self.momentum < 1:
            raise SettingsError(f"--momentum must be 0 or more and under 1, not {self.momentum}")
        if not 0 < self.learning_rate <= 1:
            raise SettingsError(f"--lr must be above 0 and at most 1, not {self.learning_rate}")

    def with_length(self, epochs: int | None, steps: int | None) -> Self:
        """Either takes the place of its own length."""
        if epochs is None and steps is None:
            return self
        epochs = MAX_EPOCHS if epochs is None else epochs
        return replace(self, epochs=epochs, max_steps=steps, min_steps=0)

    def steps_per_epoch(self, n_samples: int) -> int:
        """Of a pass over all, a short last batch is left out, as its statistics would be poor."""
        if self.epoch_size:
            return -(-self.epoch_size // self.batch_size)
        return max(n_samples // self.batch_size, 1)

    def n_steps(self, n_samples: int) -> int:
        n_steps = max(self.epochs * self.steps_per_epoch(n_samples), self.min_steps)
        return min(n_steps, self.max_steps or n_steps)

    def rate_at(self, step: int, n_steps: int) -> float:
        if self.restart_epochs:
            epoch, period = step // self.steps_per_epoch(0), self.restart_epochs
            while epoch >= period:
                epoch, period = epoch - period, 2 * period
            return self.learning_rate * (1 + math.cos(math.pi * epoch / period)) / 2
        if not self.cosine:
            return self.learning_rate
        warmth = min((step + 1) / min(_WARM_UP_STEPS, -(-n_steps // 10)), 1)
        return self.learning_rate * warmth * (1 + math.cos(math.pi * step / n_steps)) / 2
