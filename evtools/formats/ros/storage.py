"""What the three containers of ROS messages have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

MAX_TOPICS = 2**16
_MAX_NAME_BYTES = 1_000


def text_of(name: bytes) -> str:
    """Fit for messages and for other files' metadata, whatever damage did to it."""
    letters = name[:_MAX_NAME_BYTES].decode(errors="replace")
    return "".join(letter if letter.isprintable() else "?" for letter in letters)


class Topic(NamedTuple):
    name: str
    type: str
    """Such as `sensor_msgs/Image`, without the `/msg` that ROS 2 adds."""
    serialization: str
    md5: str = ""
    """ROS 1 gives one, which is the same for one layout under any name."""

    @classmethod
    def of(cls, *fields: bytes) -> Topic:
        name, kind, serialization, *md5 = map(text_of, fields)
        return cls(name, kind.replace("/msg/", "/"), serialization, *md5)


Batch = dict[Topic, list[memoryview]]
"""Serialized messages that lie together in the file. Each topic's are in file order."""


@dataclass(frozen=True)
class Scan:
    """One pass over a container. `advance` and `damage` are as in `Request`."""

    wants: Callable[[Topic], bool]
    """Asked anew for each batch."""
    batch_bytes: int = 1
    threads: int = 1
    advance: Callable[[float], None] = lambda fraction: None
    damage: Callable[[str], None] = lambda words: None


class Storage(ABC):
    """One file of a bag. It holds nothing open between passes."""

    topics: frozenset[Topic] | None
    """None where only a pass can tell."""

    @abstractmethod
    def batches(self, scan: Scan) -> Generator[Batch]:
        """The whole messages of the wanted topics."""
