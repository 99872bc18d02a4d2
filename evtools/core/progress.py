"""How a job reports on itself."""

from collections.abc import Callable

Progress = Callable[[float, int], None]
"""Called as a job runs, with the fraction that is done and the number of events so far."""


def silent(fraction: float, n_events: int) -> None:
    pass
