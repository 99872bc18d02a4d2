"""The ways to train a graft. Nothing here imports torch."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

from evtools.core.choices import LossName, RecipeName, check_choice
from evtools.core.errors import SettingsError
from evtools.learn.cropping import Crops
from evtools.learn.schedule import Schedule


@dataclass(frozen=True)
class Losses:
    """The weights of equations 6 and 7. The defaults are the paper's, and 0 switches one off."""

    alpha: float = 1.0
    beta: float = 1.0
    gamma_h: float = 1e6
    gamma_r: float = 1e7

    def __post_init__(self) -> None:
        weights = astuple(self)
        if not (all(0 <= each < math.inf for each in weights) and any(weights)):
            raise SettingsError("the losses' weights must be 0 or more, and one of them above 0")

    @classmethod
    def named(cls, names: str | Sequence[str]) -> Self:
        """The paper's weights for some of `recon`, `eval` and `style`."""
        chosen = [
            name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)
        ]
        for name in chosen:
            check_choice("--losses", name, LossName)
        terms = "recon", "eval", "style", "style"
        return cls(
            *(usual * (term in chosen) for usual, term in zip(astuple(cls()), terms, strict=True))
        )


@dataclass(frozen=True)
class Recipe:
    """`fresh` and `trim` are as in `Graft`. `adds_context` gives busy recordings a second grid."""

    schedule: Schedule
    losses: Losses
    crops: Crops
    fresh: bool
    trim: bool
    adds_context: bool

    @staticmethod
    def named(name: RecipeName) -> Recipe:
        check_choice("--recipe", name, RecipeName)
        return _RECIPES[name]

    def with_length(self, epochs: int | None, steps: int | None) -> Self:
        """Either takes the place of the recipe's own length."""
        return replace(self, schedule=self.schedule.with_length(epochs, steps))


_RECIPES = {
    "paper": Recipe(
        Schedule(100, 8, 1e-4), Losses(), Crops(224), fresh=True, trim=False, adds_context=False
    ),
    "default": Recipe(
        Schedule(60, 8, 6e-3, "muon", cosine=True, max_steps=20_000, min_steps=600),
        Losses.named("recon,eval"),
        Crops(224),
        fresh=False,
        trim=True,
        adds_context=True,
    ),
}
