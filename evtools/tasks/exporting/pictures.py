"""What makes the pictures of one recording."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.core.recording import Recording

Picture = Callable[[], Array]
"""Gives (height, width, channels) uint8, on any thread, even once the recording is closed."""


class Pictures(ABC):
    recording: Recording
    """The device whose labels they go with."""
    size: Size
    n_channels: int
    unseen: str
    """Where the times lie that it has no picture for."""

    @abstractmethod
    def shown(self, times: Array) -> Array:
        """Those of these ascending times that it has a picture for."""

    @abstractmethod
    def at(self, times: Array) -> Iterator[Picture]:
        """One for each of these times, which `shown` gave."""
