"""ROS bags. rosbags serializes the messages and writes the usual containers."""

import struct
import zlib
from functools import cache

import lz4.frame
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.builders.common import SIZE
from tests.builders.prophesee import evt3_words
from tests.reference import rows

_EVENT = "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity"
_SIZED = "std_msgs/Header header\nuint32 height\nuint32 width\n"
_PACKET = (
    _SIZED + "uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events"
)
_DEFINITIONS = {
    **{f"{package}/msg/Event": _EVENT for package in ("dvs_msgs", "my_msgs")},
    **{
        f"{package}/msg/EventArray": _SIZED + "Event[] events"
        for package in ("dvs_msgs", "my_msgs")
    },
    "event_camera_msgs/msg/EventPacket": _PACKET,
    "dv_ros_msgs/msg/Trigger": "int8 type\nbuiltin_interfaces/Time timestamp",
}


@cache
def typestore(cdr):
    store = get_typestore(Stores.ROS2_HUMBLE if cdr else Stores.ROS1_NOETIC)
    for name, definition in _DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    return store


class Messages:
    """Makes (type, bytes) pairs in one serialization."""

    def __init__(self, cdr, frame_id="cam"):
        self.cdr, self.frame_id = cdr, frame_id
        self.types = typestore(cdr).types

    def _made(self, name, *fields):
        store = typestore(self.cdr)
        serialize = store.serialize_cdr if self.cdr else store.serialize_ros1
        return name, bytes(serialize(self.types[name](*fields), name))

    def _time(self, t_us):
        return self.types["builtin_interfaces/msg/Time"](t_us // 10**6, t_us % 10**6 * 1_000 + 999)

    def _header(self, t_us):
        sequence = [] if self.cdr else [7]
        return self.types["std_msgs/msg/Header"](*sequence, self._time(int(t_us)), self.frame_id)

    def event_array(self, events, size=SIZE, package="dvs_msgs"):
        event = self.types[f"{package}/msg/Event"]
        listed = [event(x, y, self._time(t), p > 0) for t, x, y, p in rows(events)]
        width, height = size or (0, 0)
        return self._made(f"{package}/msg/EventArray", self._header(0), height, width, listed)

    def packet(self, encoding, words, base_ns=0, stamp_us=None, sequence=0, size=SIZE):
        payload = np.array(words, "<u2" if encoding in ("evt3", "libcaer_cmp") else "<u8")
        header = self._header(base_ns // 1_000 if stamp_us is None else stamp_us)
        fields = size[1], size[0], sequence, base_ns, encoding, False, payload.view(np.uint8)
        return self._made("event_camera_msgs/msg/EventPacket", header, *fields)

    def encoded(self, encoding, events, **options):
        """The time base has nanoseconds to spare, which must not round a time up."""
        base_us = int(events.t[0])
        if encoding == "libcaer":
            base_us -= base_us % 2**31
        words = _ENCODERS[encoding](events, base_us)
        return self.packet(encoding, list(words), base_us * 1_000 + 600, **options)

    def image(self, t_us, pixels, encoding="mono8", padding=0):
        data = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
        is_big_endian = int(pixels.dtype.byteorder == ">")
        fields = *pixels.shape[:2], encoding, is_big_endian, data.shape[1], data.reshape(-1)
        return self._made("sensor_msgs/msg/Image", self._header(t_us), *fields)

    def imu(self, t_us, angular_velocity=(0, 0, 0), acceleration=(0, 0, 0)):
        vector, covariance = self.types["geometry_msgs/msg/Vector3"], np.full(9, 5.0)
        return self._made(
            "sensor_msgs/msg/Imu",
            self._header(t_us),
            *(self.types["geometry_msgs/msg/Quaternion"](1, 2, 3, 4), covariance),
            *(vector(*angular_velocity), covariance, vector(*acceleration), covariance),
        )

    def trigger(self, t_us, kind):
        return self._made("dv_ros_msgs/msg/Trigger", kind, self._time(t_us))

    def text(self, text):
        return self._made("std_msgs/msg/String", text)


def _mono(events, base_us):
    for t, x, y, p in rows(events):
        yield (p > 0) << 63 | y << 48 | x << 32 | (t - base_us) * 1_000 + 399


def _libcaer(events, base_us):
    for t, x, y, p in rows(events):
        yield t % 2**31 << 32 | x << 17 | y << 2 | (p > 0) << 1 | 1


def _libcaer_cmp(events, base_us):
    for t, x, y, p in rows(events):
        high, low = divmod(t - base_us, 4096)
        yield from (0x1000 | low, high, 0x2000 | x)
        if y % 3:
            yield 0x3000 | (p > 0) << 11 | y
        else:
            yield from (0x4000 | (p > 0) << 11 | y - y % 8, 0x5000 | 1 << y % 8)


_ENCODERS = {
    "evt3": lambda events, base_us: evt3_words(events),
    "mono": _mono,
    "libcaer": _libcaer,
    "libcaer_cmp": _libcaer_cmp,
}


def pieces(events, length=100):
    return [events[start : start + length] for start in range(0, len(events) or 1, length)]


def _fill(writer, messages, cdr):
    connections = {}
    for number, (topic, (kind, data)) in enumerate(messages):
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=typestore(cdr))
        if data is not None:
            writer.write(connections[topic], number + 1, data)


def write_bag(path, messages, compression=None, chunk_bytes=4_000):
    """A ROS 1 bag of (topic, (type, bytes)) pairs. None for the bytes only declares the topic."""
    path.unlink(missing_ok=True)
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_bytes
    if compression:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    with writer:
        _fill(writer, messages, cdr=False)
    return path


def write_folder(path, messages, storage="sqlite3", compression=None):
    """A ROS 2 bag. The compression is by "message", "file" or "storage"."""
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    if compression:
        mode = rosbag2.CompressionMode[compression.upper()]
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        _fill(writer, messages, cdr=True)
    return path


def _sized(data):
    return struct.pack("<I", len(data)) + data


def _record(opcode, *content):
    return struct.pack("<BQ", opcode, sum(map(len, content))) + b"".join(content)


def write_mcap(path, messages, per_chunk=3, compression="", serialization="cdr"):
    """The kinds of MCAP that rosbags does not write: no summary, no chunks, LZ4, ROS 1 data."""
    channels, records = {}, []
    for topic, (kind, data) in messages:
        record = b""
        if topic not in channels:
            number = channels[topic] = struct.pack("<H", len(channels) + 1)
            record += _record(3, number, _sized(kind.encode()), _sized(b"ros2msg"), _sized(b""))
            names = _sized(topic.encode()), _sized(serialization.encode())
            record += _record(4, number, number, *names, _sized(b""))
        records.append(record + _record(5, channels[topic], bytes(20), data))
    if per_chunk:
        records = [_chunk(b"".join(part), compression) for part in pieces(records, per_chunk)]
    magic = b"\x89MCAP0\r\n"
    opening = magic, _record(1, _sized(b"ros2"), _sized(b""))
    path.write_bytes(
        b"".join([*opening, *records, _record(15, bytes(4)), _record(2, bytes(20)), magic])
    )
    return path


def _chunk(records, compression):
    stored = lz4.frame.compress(records) if compression else records
    header = struct.pack("<16xQI", len(records), zlib.crc32(records))
    return _record(6, header, _sized(compression.encode()), struct.pack("<Q", len(stored)), stored)


def event_arrays(events, size=SIZE, cdr=False, topic="/dvs/events"):
    return [(topic, Messages(cdr).event_array(part, size)) for part in pieces(events)]


def write_ros1(path, events, size=SIZE):
    return write_bag(path, event_arrays(events, size))


def write_ros2(path, events, size=SIZE):
    return write_mcap(path, event_arrays(events, size, cdr=True))
