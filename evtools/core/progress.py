"""How a job reports on itself."""

from collections.abc import Callable
from typing import NamedTuple

Progress = Callable[[float, int], None]
"""Called as a job runs, with the fraction that is done and the number of events so far."""


def silent(fraction: float, n_events: int) -> None:
    pass


class Status(NamedTuple):
    """How far one stage of a job has come. `facts` is for people to read."""

    stage: str
    fraction: float
    facts: str = ""


Watch = Callable[[Status], None]
