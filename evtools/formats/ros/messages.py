"""The fields of serialized messages. One that does not fit its type raises `struct.error`.

ROS 1 packs fields with no padding. ROS 2's CDR aligns each to its size, counting from the end
of a four-byte prefix, which stands where ROS 1 has the header's sequence number.
"""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from evtools.formats.ros.compression import ZSTD_MAGIC, decompress
from evtools.formats.ros.storage import Topic

_HEADER = struct.Struct("<2s2xIII")
_FRAME_ID = struct.Struct("<12xI")
_LITTLE_ENDIAN_CDR = b"\0\1"
_ONE, _THREE = struct.Struct("<I"), struct.Struct("<III")
_SIZE, _PACKET_TIMES = struct.Struct("<II"), struct.Struct("<QQI")
# Orientation, angular velocity and linear acceleration, each with nine covariances.
_IMU = struct.Struct("<104x3d72x3d72x")
# Middleware may pad a CDR message to a whole word.
_MAX_PADDING = 7
_EVENT_ARRAY_MD5 = "5e8beee5a6c107e504c2e78903c224b8"


class EventArray(NamedTuple):
    width: int
    height: int
    records: memoryview


class EventPacket(NamedTuple):
    width: int
    height: int
    stamp_ns: int
    sequence: int
    time_base_ns: int
    encoding: bytes
    payload: memoryview


class Image(NamedTuple):
    width: int
    height: int
    stamp_ns: int
    encoding: bytes
    is_big_endian: bool
    row_bytes: int
    rows: memoryview


class Inertia(NamedTuple):
    stamp_ns: int
    radians_per_s: tuple[float, ...]
    metres_per_s2: tuple[float, ...]


class Trigger(NamedTuple):
    stamp_ns: int
    kind: int


Parser = Callable[[memoryview], Any]
# A third of the time of a NamedTuple's own constructor, and messages can be tiny.
_new = tuple.__new__


def _header(data: memoryview, cdr: bool) -> tuple[int, int]:
    """The stamp, and where the next 32-bit field starts."""
    prefix, seconds, nanoseconds, n_letters = _HEADER.unpack_from(data)
    if cdr:
        if prefix != _LITTLE_ENDIAN_CDR:
            raise struct.error("it is not little-endian CDR")
        n_letters += -n_letters % 4
    return seconds * 1_000_000_000 + nanoseconds, _HEADER.size + n_letters


def _rest(data: memoryview, start: int, n_bytes: int, cdr: bool) -> memoryview:
    if not 0 <= len(data) - start - n_bytes <= _MAX_PADDING * cdr:
        raise struct.error("its length does not fit its fields")
    return data[start : start + n_bytes]


def _encoding(data: memoryview, start: int, n_letters: int, cdr: bool) -> tuple[bytes, bool, int]:
    """A string and the byte-order flag after it, and where the next 32-bit field starts."""
    stop = start + n_letters
    if stop >= len(data):
        raise struct.error("its encoding runs past its end")
    following = (stop + 4) & ~3 if cdr else stop + 1
    return data[start : stop - cdr].tobytes(), data[stop] != 0, following


def _parse_event_array(cdr: bool, data: memoryview) -> EventArray:
    # Some drivers send thousands of these a second, so the usual one makes no further calls.
    start = (_header(data, cdr)[1] if cdr else _FRAME_ID.unpack_from(data)[0] + 16) + 12
    height, width, n_events = _THREE.unpack_from(data, start - 12)
    n_bytes = 16 * n_events - 3 if cdr and n_events else 13 * n_events
    if len(records := data[start:]) != n_bytes:
        records = _rest(data, start, n_bytes, cdr)
    return _new(EventArray, (width, height, records))


def _parse_event_packet(cdr: bool, data: memoryview) -> EventPacket:
    stamp_ns, position = _header(data, cdr)
    height, width = _SIZE.unpack_from(data, position)
    position = (position + 8) | 4 if cdr else position + 8
    sequence, base_ns, n_letters = _PACKET_TIMES.unpack_from(data, position)
    encoding, is_big_endian, position = _encoding(data, position + 20, n_letters, cdr)
    if is_big_endian:
        raise struct.error("its events are big-endian")
    payload = _rest(data, position + 4, _ONE.unpack_from(data, position)[0], cdr)
    return _new(EventPacket, (width, height, stamp_ns, sequence, base_ns, encoding, payload))


def _parse_image(cdr: bool, data: memoryview) -> Image:
    stamp_ns, position = _header(data, cdr)
    height, width, n_letters = _THREE.unpack_from(data, position)
    encoding, is_big_endian, position = _encoding(data, position + 12, n_letters, cdr)
    row_bytes, n_bytes = _SIZE.unpack_from(data, position)
    rows = _rest(data, position + 8, n_bytes, cdr)
    return Image(width, height, stamp_ns, encoding, is_big_endian, row_bytes, rows)


def _parse_imu(cdr: bool, data: memoryview) -> Inertia:
    stamp_ns, position = _header(data, cdr)
    values = _IMU.unpack(_rest(data, position | 4 if cdr else position, _IMU.size, cdr))
    return _new(Inertia, (stamp_ns, values[:3], values[3:]))


def _parse_trigger(cdr: bool, data: memoryview) -> Trigger:
    layout = struct.Struct("<4xB3xII" if cdr else "<BII")
    kind, seconds, nanoseconds = layout.unpack(_rest(data, 0, layout.size, cdr))
    return Trigger(seconds * 1_000_000_000 + nanoseconds, kind)


_PARSERS: dict[str, Callable[[bool, memoryview], Any]] = {
    "dvs_msgs/EventArray": _parse_event_array,
    "prophesee_event_msgs/EventArray": _parse_event_array,
    "dv_ros_msgs/EventArray": _parse_event_array,
    "dv_ros2_msgs/EventArray": _parse_event_array,
    "event_camera_msgs/EventPacket": _parse_event_packet,
    "event_array_msgs/EventArray": _parse_event_packet,
    "sensor_msgs/Image": _parse_image,
    "sensor_msgs/Imu": _parse_imu,
    "dv_ros_msgs/Trigger": _parse_trigger,
    "dv_ros2_msgs/Trigger": _parse_trigger,
}


def can_parse(topic: Topic) -> bool:
    is_known = topic.type in _PARSERS or topic.md5 == _EVENT_ARRAY_MD5
    return is_known and topic.serialization in ("ros1", "cdr")


def parser_for(topic: Topic, sample: memoryview) -> Parser:
    cdr = topic.serialization == "cdr"
    parse = partial(_PARSERS.get(topic.type, _parse_event_array), cdr)
    # ROS 2 can compress each message. CDR itself never opens like this.
    if cdr and sample[:4] == ZSTD_MAGIC:
        return lambda data: parse(memoryview(decompress(data, "zstd")))
    return parse
