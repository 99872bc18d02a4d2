"""ROS 1 and ROS 2 bags: each event topic is a device."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.reader import Device, Hints, Packet, Reader, Request
from evtools.core.samples import Frame, Imu, Triggers
from evtools.core.source import Source
from evtools.formats import blocks
from evtools.formats.ros.cameras import Camera, group
from evtools.formats.ros.events import (
    LIBCAER_RANGE_US,
    WORD_BYTES,
    decode_event_arrays,
    decode_evt3_packets,
    packet_decoder,
)
from evtools.formats.ros.files import BagFiles
from evtools.formats.ros.messages import EventPacket
from evtools.formats.ros.samples import decode_frame, decode_imu, decode_triggers
from evtools.formats.ros.storage import Scan, Topic, text_of
from evtools.formats.ros.survey import Stream, Survey

_METADATA_KEYS = {
    Events: "topic",
    Frame: "frame_topic",
    Imu: "imu_topic",
    Triggers: "trigger_topic",
}
_LISTED_TOPICS = 8


class RosReader(Reader):
    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._files = BagFiles(source)
        try:
            survey = Survey(self._files.storages)
            self._cameras, left_over = group(survey.streams)
            if not self._cameras:
                raise _holds_no_events(survey)
        except BaseException:
            self.close()
            raise
        self._unread = _listed(survey.unreadable | left_over)
        events = [camera[Events] for camera in self._cameras]
        self.format = "ros1" if events[0].topic.serialization == "ros1" else "ros2"
        if all(stream.clock == "evt3" for stream in events):
            self.clock_range_us = 2**24
        self.devices = list(map(_device, self._cameras))

    def close(self) -> None:
        self._files.close()

    def unread(self) -> list[str]:
        return self._unread + [f"{name} (not in metadata.yaml)" for name in self._files.unlisted]

    def may_hold(self, kind: type) -> bool:
        return any(_streams_with(camera, (kind,)) for camera in self._cameras)

    def packets(self, request: Request) -> Iterator[Packet]:
        streams = _streams_with(self._cameras[request.device], request.kinds)
        if not streams:
            return
        first = streams[0]
        if first.kind is Events and first.encoding not in (None, *WORD_BYTES):
            name = self.devices[request.device].metadata.get("encoding", "")
            known = b", ".join(WORD_BYTES).decode()
            raise InputError(
                f"the events of {first.topic.name} are encoded as {name!r}, and evtools "
                f"reads {known}. Convert them with event_camera_tools"
            )
        batches = self._parsed(streams, request)
        if first.clock == "evt3":
            # No other topic is on this clock.
            yield from decode_evt3_packets(messages for _, messages in batches)
            return
        decoders = {stream.topic: _decoder(stream) for stream in streams}
        for topic, messages in batches:
            decode = decoders[topic]
            yield from [decode(messages)] if decode else messages

    def _parsed(self, streams: list[Stream], request: Request) -> Iterator[tuple[Topic, list[Any]]]:
        parsers = {stream.topic: _Parser(stream) for stream in streams}
        scan = Scan(
            parsers.__contains__,
            blocks.BLOCK_BYTES,
            request.threads,
            request.advance,
            request.damage,
        )
        try:
            for batch in self._files.batches(scan):
                for topic, serialized in batch.items():
                    if messages := parsers[topic](serialized):
                        yield topic, messages
        finally:
            for parser in parsers.values():
                parser.report(request.damage)
                request.rolled_over(parser.n_rollovers)


def _holds_no_events(survey: Survey) -> InputError:
    described = survey.unreadable | {stream.topic: stream.topic.type for stream in survey.streams}
    topics = _listed(described)
    listing = ", ".join(topics[:_LISTED_TOPICS]) + ", ..." * (len(topics) > _LISTED_TOPICS)
    return InputError(
        "".join(f"{fault}, and " for fault in survey.faults[:1])
        + "holds no events as dvs_msgs/EventArray or event_camera_msgs/EventPacket. "
        + (f"Its topics are {listing}" if topics else "It has no messages")
    )


def _listed(remarks: dict[Topic, str]) -> list[str]:
    return [f"{topic.name} ({remark})" for topic, remark in sorted(remarks.items())]


class _Parser:
    """Parses one topic's messages, and counts those that are damaged or missing."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._cause = ""
        self._n_damaged = self._n_missing = 0
        self._sequence: int | None = None
        self._base_ns = self.n_rollovers = 0

    def __call__(self, serialized: list[memoryview]) -> list[Any]:
        parse, is_image = self._stream.parse, self._stream.kind is Frame
        is_packed = self._stream.encoding in WORD_BYTES
        messages = []
        for data in serialized:
            try:
                message = parse(data)
                if is_image:
                    message = decode_frame(message)
                elif is_packed:
                    self._check_packet(message)
                messages.append(message)
            except struct.error as error:
                self._n_damaged += 1
                self._cause = str(error)
        return messages

    def _check_packet(self, packet: EventPacket) -> None:
        if self._sequence is not None and packet.sequence > self._sequence + 1:
            self._n_missing += packet.sequence - self._sequence - 1
        self.n_rollovers += packet.time_base_ns - self._base_ns == 1_000 * LIBCAER_RANGE_US
        self._sequence, self._base_ns = packet.sequence, packet.time_base_ns
        if packet.encoding != self._stream.encoding and packet.payload:
            raise struct.error(f"its encoding changes to {packet.encoding[:20]!r}")
        if len(packet.payload) % WORD_BYTES[self._stream.encoding or b""]:
            raise struct.error("it ends inside an event")

    def report(self, damage: Callable[[str], None]) -> None:
        name = self._stream.topic.name
        if self._n_damaged:
            damage(f"has {self._n_damaged:,} unreadable messages on {name} ({self._cause})")
        if self._n_missing > self._n_damaged:
            n_missing = self._n_missing - self._n_damaged
            damage(f"lacks {n_missing:,} messages on {name}, by their sequence numbers")


def _device(camera: Camera) -> Device:
    events = camera[Events]
    metadata = {
        key: camera[kind].topic.name for kind, key in _METADATA_KEYS.items() if kind in camera
    }
    metadata["type"] = events.topic.type
    if events.encoding:
        metadata["encoding"] = text_of(events.encoding)
        metadata["clock"] = "ros" if events.clock == "ros" else "sensor"
    return Device(events.size, (), metadata)


def _streams_with(camera: Camera, kinds: tuple[type, ...]) -> list[Stream]:
    """The events come first, if they are among them. EVT3 carries triggers too."""
    return [
        stream
        for kind, stream in camera.items()
        if kind in kinds or (stream.clock == "evt3" and Triggers in kinds)
    ]


def _decoder(stream: Stream) -> Callable[[list[Any]], Packet] | None:
    """None for frames, which are decoded one by one as they are parsed."""
    if stream.kind is Frame:
        return None
    if stream.encoding:
        return packet_decoder(stream.encoding)
    if stream.kind is Events:
        return partial(decode_event_arrays, cdr=stream.topic.serialization == "cdr")
    return decode_imu if stream.kind is Imu else decode_triggers
