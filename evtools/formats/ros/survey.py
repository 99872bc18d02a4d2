"""What each topic of a bag holds, judged by its first message."""

import struct
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Literal

from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.core.samples import Frame, Imu, Triggers
from evtools.formats.ros.events import decode_event_arrays
from evtools.formats.ros.messages import (
    EventArray,
    EventPacket,
    Image,
    Inertia,
    Parser,
    Trigger,
    can_parse,
    parser_for,
)
from evtools.formats.ros.storage import Scan, Storage, Topic

# A time base further than this from its message's stamp is on the sensor's own clock.
_MAX_LATENCY_NS = 1_000_000_000


Clock = Literal["ros", "sensor", "evt3"]
"""EVT3 is on the sensor's clock too, less an unknown number of wraps."""


@dataclass(frozen=True)
class Stream:
    """A topic that can be read."""

    topic: Topic
    parse: Parser
    kind: type
    first_us: int | None
    """None if only empty messages were met."""
    size: Size | None = None
    encoding: bytes | None = None
    clock: Clock = "ros"


class Survey:
    """Reads each file only as far as it must to meet every topic."""

    def __init__(self, storages: list[Storage]) -> None:
        self.faults: list[str] = []
        self._streams: dict[Topic, Stream] = {}
        self._reasons: dict[Topic, str] = {}
        self._settled: set[Topic] = set()
        for storage in storages:
            self._search(storage)
        self.streams = [self._streams[topic] for topic in sorted(self._streams)]
        self.unreadable = {k: v for k, v in self._reasons.items() if k not in self._streams}
        """Why each other topic is not among `streams`."""

    def _search(self, storage: Storage) -> None:
        for topic in storage.topics or ():
            self._look_at(topic, [])
        scan = Scan(lambda topic: topic not in self._settled, damage=self.faults.append)
        with closing(storage.batches(scan)) as batches:
            while storage.topics is None or not storage.topics <= self._settled:
                if (batch := next(batches, None)) is None:
                    return
                for topic, messages in batch.items():
                    self._look_at(topic, messages)

    def _look_at(self, topic: Topic, messages: list[memoryview]) -> None:
        if not can_parse(topic):
            is_usual = topic.serialization in ("ros1", "cdr")
            self._reasons[topic] = topic.type + f" in {topic.serialization}" * (not is_usual)
            self._settled.add(topic)
            return
        self._reasons.setdefault(topic, "no messages")
        for message in messages:
            try:
                stream = self._streams[topic] = _describe(topic, message)
            except struct.error as error:
                self._reasons[topic] = f"not readable as {topic.type}: {error}"
                continue
            if stream.first_us is not None:
                self._settled.add(topic)
                return


def _describe(topic: Topic, data: memoryview) -> Stream:
    parse = parser_for(topic, data)
    message = parse(data)
    stream = partial(Stream, topic, parse)
    if isinstance(message, Inertia | Trigger):
        return stream(Imu if isinstance(message, Inertia) else Triggers, message.stamp_ns // 1_000)
    size = (message.width, message.height) if message.width and message.height else None
    if isinstance(message, Image):
        return stream(Frame, message.stamp_ns // 1_000 if size else None, size, message.encoding)
    if isinstance(message, EventArray):
        # In either serialization the first event is 13 bytes.
        t = decode_event_arrays([message._replace(records=message.records[:13])], cdr=False).t
        return stream(Events, int(t[0]) if len(t) else None, size)
    kind = Triggers if message.encoding == b"trigger" else Events
    first_us = message.time_base_ns // 1_000 if message.payload else None
    return stream(kind, first_us, size, message.encoding, _clock(message))


def _clock(packet: EventPacket) -> Clock:
    if packet.encoding == b"evt3":
        return "evt3"
    is_apart = abs(packet.time_base_ns - packet.stamp_ns) > _MAX_LATENCY_NS
    return "sensor" if is_apart and packet.encoding in (b"mono", b"trigger") else "ros"
