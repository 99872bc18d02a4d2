"""Decoding the events of successive messages, all at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events, to_signs
from evtools.core.samples import Triggers
from evtools.formats.ros.messages import EventArray, EventPacket

WORD_BYTES = {b"evt3": 2, b"libcaer_cmp": 2, b"libcaer": 8, b"mono": 8, b"trigger": 8}
"""The encodings of EventPacket that can be read."""

_ROS1_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("on", "u1")])
_CDR_EVENT = np.dtype(
    {
        "names": ["x", "y", "s", "ns", "on"],
        "formats": ["<u2", "<u2", "<u4", "<u4", "u1"],
        "offsets": [0, 2, 6, 10, 14],
        "itemsize": 16,
    }
)
_MONO_EVENT = np.dtype([("ns", "<u4"), ("x", "<u2"), ("y_and_on", "<u2")])
LIBCAER_RANGE_US = 2**31


def decode_event_arrays(messages: Sequence[EventArray], cdr: bool) -> Events:
    parts: list[bytes | memoryview] = [message.records for message in messages]
    if cdr:
        # Only a message's first event lacks padding before its time.
        parts = [piece for part in parts if part for piece in (part[:4], b"\0\0", part[4:], b"\0")]
    records = np.frombuffer(_joined(parts), _CDR_EVENT if cdr else _ROS1_EVENT)
    x, y, microseconds, on = (records[name].copy() for name in ("x", "y", "ns", "on"))
    microseconds //= 1_000
    t = records["s"].astype(np.int64)
    t *= 1_000_000
    t += microseconds
    return Events.unchecked(t=t, x=x, y=y, p=to_signs(on != 0))


def decode_evt3_packets(batches: Iterable[Sequence[EventPacket]]) -> Iterator[Events | Triggers]:
    """The payloads are one stream, on the sensor's clock."""
    from evtools.formats.prophesee.evt3 import decode_evt3

    return decode_evt3(_words(packets, "<u2") for packets in batches)


def packet_decoder(encoding: bytes) -> Callable[[Sequence[EventPacket]], Events | Triggers]:
    """A decoder for one pass over any encoding but evt3."""
    if encoding == b"trigger":
        return _triggers
    if encoding != b"libcaer_cmp":
        return _mono if encoding == b"mono" else _libcaer
    from evtools.formats.ros.libcaer_cmp import Decoder

    decode = Decoder()
    return lambda packets: decode(_words(packets, "<u2"), _counts(packets), _bases_us(packets))


def _joined(parts: Sequence[bytes | memoryview]) -> bytes | memoryview:
    return parts[0] if len(parts) == 1 else b"".join(parts)


def _words(packets: Sequence[EventPacket], word_type: str | np.dtype) -> Array:
    # Aligned and writable, as the kernels are compiled for.
    return np.frombuffer(bytearray().join([packet.payload for packet in packets]), word_type)


def _counts(packets: Sequence[EventPacket]) -> Array:
    return np.array([len(packet.payload) for packet in packets]) // WORD_BYTES[packets[0].encoding]


def _bases_us(packets: Sequence[EventPacket]) -> Array:
    return np.array([packet.time_base_ns // 1_000 for packet in packets], np.int64)


def _after_time_bases(packets: Sequence[EventPacket], nanoseconds: Array) -> Array:
    t = np.array([packet.time_base_ns for packet in packets], np.uint64).repeat(_counts(packets))
    t += nanoseconds
    t //= 1_000
    return t.view(np.int64)


def _mono(packets: Sequence[EventPacket]) -> Events:
    records = _words(packets, _MONO_EVENT)
    y = records["y_and_on"].copy()
    t = _after_time_bases(packets, records["ns"])
    return Events.unchecked(t=t, x=records["x"].copy(), y=y & 0x7FFF, p=to_signs(y > 0x7FFF))


def _triggers(packets: Sequence[EventPacket]) -> Triggers:
    records = _words(packets, _MONO_EVENT)
    # The channel stands where an event has its y.
    edges = records["y_and_on"]
    return Triggers.from_edges(_after_time_bases(packets, records["ns"]), edges >> 15, edges & 0xFF)


def _libcaer(packets: Sequence[EventPacket]) -> Events:
    words, counts = _words(packets, "<u8"), _counts(packets)
    stored = words.view("<i4")[1::2].astype(np.int64)
    if len(stored) and np.ptp(stored) >= LIBCAER_RANGE_US // 2:
        # The time base holds the wraps up to a message's first event. A rise by half the range
        # is a late event from before a wrap.
        for part in np.split(stored, counts.cumsum()):
            wraps = np.rint(np.diff(part) / -LIBCAER_RANGE_US).astype(np.int64)
            part[1:] += wraps.cumsum() * LIBCAER_RANGE_US
    stored += _bases_us(packets).repeat(counts)
    address = words.astype(np.uint32)
    x, y = (address >> 17).astype(np.uint16), (address >> 2).astype(np.uint16) & 0x7FFF
    return Events.unchecked(t=stored, x=x, y=y, p=(address.astype(np.int8) & 2) - 1)
