"""Writing AEDAT 4, with LZ4 and the table of packets that other programs seek by."""

from array import array
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree

import lz4.frame
import numpy as np

from evtools.core.columns import Rebatcher
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import MAX_SIDE, Size
from evtools.core.parallel import batches, ordered_map
from evtools.core.reader import Packet
from evtools.core.samples import Frame, Imu, Triggers
from evtools.core.track import Track
from evtools.formats.aedat4 import flatbuffer_writer as flatbuffer
from evtools.formats.aedat4 import schema
from evtools.formats.aedat4.header import Stream

# A packet is the least that a program reads when it seeks.
_PACKET_ROWS: dict[type, int] = {Events: 2**14, Imu: 2**8, Triggers: 2**8}
_JOB_BYTES = 2**21
# The library compresses this many events in far less time than numba takes to load.
_EVENTS_BEFORE_KERNEL = 2**19
_LZ4 = 1
_OUTPUT_NAMES = {"EVTS": "events", "FRME": "frames", "IMUS": "imu", "TRIG": "triggers"}
# Other programs stop at colour frames of 16 bits.
_PIXEL_CODES = {
    (np.dtype(sample).name, len(order)): code
    for code, (sample, order) in schema.PIXEL_FORMATS.items()
    if sample == "u1" or len(order) == 1
}
# The payload's position, its stream and length, its rows, and its first and last time.
_TABLE_FIELDS = ["<i8", "<u8", "<i8", "<i8", "<i8"]


class _Outgoing(NamedTuple):
    stream: Stream
    packet: Events | Frame | Imu | Triggers
    by_kernel: bool = False


def write(file: BinaryIO, tracks: Sequence[Track]) -> None:
    sizes = [track.size() for track in tracks]
    cameras = _camera_names(tracks)
    # Which streams there are is known only at the end, so the header gets room for all.
    largest = [
        _stream(device, camera, kind, (MAX_SIDE, MAX_SIDE))
        for device, camera in enumerate(cameras)
        for kind in schema.KINDS.values()
    ]
    room = len(_description(largest))
    file.write(_header(bytes(room), -1))

    streams: list[Stream] = []
    outgoing = (
        each
        for device, track in enumerate(tracks)
        for each in _outgoing(track, device, cameras[device], sizes[device], streams)
    )
    table = array("q")
    jobs = batches(outgoing, _cost, _JOB_BYTES)
    for payloads in ordered_map(_encode_all, jobs, tracks[0].threads):
        for (stream, packet, _), payload in payloads:
            file.write(schema.PACKET_HEADER.pack(stream.id, len(payload)))
            t = np.atleast_1d(packet.t)
            table.extend((file.tell(), len(payload) << 32 | stream.id, len(t), t[0], t[-1]))
            file.write(payload)

    table_position = file.tell()
    columns = list(np.array(table).reshape(-1, len(_TABLE_FIELDS)).T)
    file.write(_compress(flatbuffer.with_tables("FTAB", _TABLE_FIELDS, columns)))
    file.seek(0)
    file.write(_header(_description(streams).ljust(room), table_position))


def _camera_names(tracks: Sequence[Track]) -> list[str]:
    """The name is what ties a camera's streams together, so no two may share one."""
    names = [track.metadata.get("source", "") for track in tracks]
    usable = len(set(names)) == len(names) and all(name and name.isprintable() for name in names)
    return names if usable else [f"device{number}" for number in range(len(names))]


def _stream(device: int, camera: str, kind: type, size: Size | None) -> Stream:
    place = list(schema.KINDS.values()).index(kind)
    return Stream(device * len(schema.KINDS) + place, list(schema.KINDS)[place], size, camera)


def _outgoing(
    track: Track, device: int, camera: str, size: Size | None, streams: list[Stream]
) -> Iterator[_Outgoing]:
    """A device's packets as they are stored. Its streams are added to `streams`."""
    own: dict[type, Stream] = {Events: _stream(device, camera, Events, size)} if size else {}
    n_events = 0
    for packet in _repacked(track):
        kind = type(packet)
        frame_size = packet.pixels.shape[1::-1] if isinstance(packet, Frame) else None
        if kind not in own:
            own[kind] = _stream(device, camera, kind, frame_size)
        if frame_size and frame_size != own[kind].size:
            track.lost["frames of another size than the first"] += 1
            continue
        yield _Outgoing(own[kind], packet, n_events >= _EVENTS_BEFORE_KERNEL)
        n_events += len(packet) if isinstance(packet, Events) else 0
    streams += own.values()


def _repacked(track: Track) -> Iterator[Events | Frame | Imu | Triggers]:
    """What AEDAT 4 can hold of a track, in packets of a good length."""
    rebatchers = {kind: Rebatcher(rows) for kind, rows in _PACKET_ROWS.items()}
    for _, packet in track.packets():
        if isinstance(packet, Frame):
            height, width, channels = packet.pixels.shape
            if (packet.pixels.dtype.name, channels) not in _PIXEL_CODES:
                track.lost[f"frames of {channels} x {packet.pixels.dtype.name} a pixel"] += 1
            elif max(width, height) > MAX_SIDE:
                track.lost[f"frames with a side over {MAX_SIDE}"] += 1
            else:
                yield packet
            continue
        _check(packet, track)
        yield from rebatchers[type(packet)].push(packet)  # type: ignore[misc]
    for rebatcher in rebatchers.values():
        yield from rebatcher.flush()


def _check(packet: Packet, track: Track) -> None:
    if isinstance(packet, Events) and packet.t[0] < 0:
        raise InputError(
            f"{track.source}: has an event at {packet.t[0]:,} us, and programs that read AEDAT 4 "
            "take no time before 0. Give --zero-time, or write a packed .h5 file"
        )
    if isinstance(packet, Triggers) and packet.channel.any():
        track.lost["channel numbers of triggers"] += int(np.count_nonzero(packet.channel))


def _cost(outgoing: _Outgoing) -> int:
    packet = outgoing.packet
    return packet.pixels.nbytes + 256 if isinstance(packet, Frame) else 16 * len(packet)


def _encode_all(job: list[_Outgoing]) -> list[tuple[_Outgoing, bytes]]:
    return [(outgoing, _payload(outgoing)) for outgoing in job]


def _payload(outgoing: _Outgoing) -> bytes:
    stream, packet, by_kernel = outgoing
    if isinstance(packet, Events):
        return _events(packet, by_kernel)
    if isinstance(packet, Frame):
        return _compress(_frame(packet))
    if isinstance(packet, Triggers):
        types, columns = schema.TRIGGER_FIELDS, [packet.t, packet.kind]
    else:
        vectors = np.hstack([packet.accelerometer, packet.gyroscope, packet.magnetometer])
        types, columns = schema.IMU_FIELDS, [packet.t, packet.temperature, *vectors.T]
    return _compress(flatbuffer.with_tables(stream.identifier, types, columns))


def _events(events: Events, by_kernel: bool) -> bytes:
    head = schema.events_head(len(events))
    if by_kernel:
        from evtools.formats.aedat4 import lz4_encoder

        if lz4_encoder.can_compress(events):
            return lz4_encoder.compress(head, events)
    records = np.zeros(len(events), schema.EVENT)
    records["t"], records["x"], records["y"] = events.t, events.x, events.y
    records["on"] = events.p > 0
    return _compress(head + records.tobytes())


def _frame(frame: Frame) -> bytes:
    height, width, channels = frame.pixels.shape
    code = _PIXEL_CODES[frame.pixels.dtype.name, channels]
    sample_type, order = schema.PIXEL_FORMATS[code]
    pixels = frame.pixels if channels == 1 else frame.pixels.take(order, axis=2)
    start, end = frame.t, frame.t + frame.exposure_us
    fields = [
        *(("<i8", t) for t in (start, start, end, start, end)),
        ("i1", code),
        *(("<i2", value) for value in (width, height, 0, 0)),
        (flatbuffer.VECTOR, 0),
        ("<i8", frame.exposure_us),
    ]
    return flatbuffer.with_bytes("FRME", pixels.astype(sample_type, copy=False).tobytes(), fields)


def _compress(content: bytes) -> bytes:
    return lz4.frame.compress(content, store_size=False)


def _header(description: bytes, table_position: int) -> bytes:
    fields = [("<i4", _LZ4), ("<i8", table_position), (flatbuffer.VECTOR, 0)]
    return schema.MAGIC + flatbuffer.with_bytes("IOHE", description, fields)


def _description(streams: list[Stream]) -> bytes:
    root = ElementTree.Element("dv", version="2.0")
    outputs = _node(root, "outInfo", {})
    for stream in sorted(streams, key=lambda stream: stream.id):
        settings: dict[str, str | int] = {
            "compression": "LZ4",
            "originalModuleName": "evtools",
            "originalOutputName": _OUTPUT_NAMES[stream.identifier],
            "typeDescription": _OUTPUT_NAMES[stream.identifier],
            "typeIdentifier": stream.identifier,
        }
        sides = dict(zip(("sizeX", "sizeY"), stream.size or (), strict=False))
        _node(_node(outputs, str(stream.id), settings), "info", {**sides, "source": stream.camera})
    return ElementTree.tostring(root, "utf-8")


def _node(
    parent: ElementTree.Element, name: str, settings: dict[str, str | int]
) -> ElementTree.Element:
    node = ElementTree.SubElement(
        parent, "node", name=name, path=f"{parent.get('path', '/')}{name}/"
    )
    for key, value in settings.items():
        kind = "string" if isinstance(value, str) else "int"
        ElementTree.SubElement(node, "attr", key=key, type=kind).text = str(value)
    return node
