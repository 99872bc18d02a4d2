"""How long and how fast a network learns. Nothing here imports torch."""

import math
from dataclasses import dataclass
from typing import Literal

from evtools.core.choices import check_choice
from evtools.core.errors import SettingsError
from evtools.core.limits import check_positive

OptimizerName = Literal["adam", "muon"]
MAX_EPOCHS = 100_000
MAX_TRAINING_BATCH = 65_536
_WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Schedule:
    """It lasts `epochs`, within the bounds on steps. `cosine` warms the rate up and decays it."""

    epochs: int
    batch_size: int
    learning_rate: float
    optimizer: OptimizerName = "adam"
    cosine: bool = False
    max_steps: int | None = None
    min_steps: int = 0

    def __post_init__(self) -> None:
        check_positive("--epochs", self.epochs, MAX_EPOCHS)
        check_positive("--batch-size", self.batch_size, MAX_TRAINING_BATCH)
        check_choice("--optimizer", self.optimizer, OptimizerName)
        if self.max_steps is not None:
            check_positive("--steps", self.max_steps)
        if not 0 < self.learning_rate <= 1:
            raise SettingsError(f"--lr must be above 0 and at most 1, not {self.learning_rate}")

    def steps_per_epoch(self, n_samples: int) -> int:
        """A short last batch is left out, as its statistics would be poor."""
        return max(n_samples // self.batch_size, 1)

    def n_steps(self, n_samples: int) -> int:
        n_steps = max(self.epochs * self.steps_per_epoch(n_samples), self.min_steps)
        return min(n_steps, self.max_steps or n_steps)

    def rate_at(self, step: int, n_steps: int) -> float:
        if not self.cosine:
            return self.learning_rate
        warmth = min((step + 1) / min(_WARM_UP_STEPS, -(-n_steps // 10)), 1)
        return self.learning_rate * warmth * (1 + math.cos(math.pi * step / n_steps)) / 2
