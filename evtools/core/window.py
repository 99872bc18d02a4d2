"""A stretch of a recording that becomes one array."""

from dataclasses import dataclass

from evtools.core.events import Events
from evtools.core.samples import Frame


@dataclass(frozen=True, eq=False)
class Window:
    """Events with the window's bounds in microseconds.

    The bounds of a window cut by count are its first and last event's times. `t_anchor` is
    the timestamp that the window was cut at, and `frame` the nearest frame, if asked for.
    `first` counts the events before it, from the first that was read.
    """

    events: Events
    t_start: int
    t_end: int
    t_anchor: int | None = None
    frame: Frame | None = None
    first: int = 0
