"""Events or frames in memory, drawn alike: as pictures of what changed around given times."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from evtools.core.columns import Array
from evtools.ops.alignment.pose import Grid

PAIR_SPAN = 0.3
"""A window's two pictures lie this share of its reach apart."""


class Footage(ABC):
    @abstractmethod
    def changes(self, times: Array, reach: float, grid: Grid, signed: bool) -> Array:
        """(N, 2, height, width): the change of log brightness just before and after each time.

        A change counts `(1 - u * u) ** 2`, u being its distance in time over `reach`. Unless
        `signed`, darkening counts as brightening does, which is alike in every band.
        """

    @abstractmethod
    def cost(self, reach: float, grid: Grid) -> float:
        """The work of drawing one window, in that of comparing one cell."""

    @abstractmethod
    def likenesses(self, t: float, reach: float, grid: Grid) -> Iterator[Array]:
        """Pictures that may look as the scene did at a time."""

    def lag(self, longest: float) -> float:
        """How long after a change of brightness the footage shows it."""
        return 0.0
