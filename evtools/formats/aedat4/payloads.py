"""AEDAT 4 packet payloads: decompressing one, and reading what it holds."""

import struct
from collections.abc import Sequence

import lz4.frame
import numpy as np
import zstandard

from evtools.core.errors import InputError
from evtools.core.events import Events, to_signs
from evtools.core.limits import check_cells, check_size
from evtools.core.reader import Packet
from evtools.core.samples import Frame, Imu, Triggers
from evtools.formats.aedat4.flatbuffer import Table, columns
from evtools.formats.aedat4.header import Stream

MAX_PACKET_BYTES = 2**30
DAMAGE = (struct.error, RuntimeError, zstandard.ZstdError)

# Coordinates are signed in the file. Read unsigned, a negative one is far outside any sensor.
_EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("on", "u1"), ("padding", "V3")])
_EVENT_BYTES = np.dtype((np.void, _EVENT.itemsize))
# By OpenCV type code: sample type, channels, and their order in RGB(A).
_PIXEL_FORMATS = {
    0: ("u1", [0]),
    2: ("<u2", [0]),
    16: ("u1", [2, 1, 0]),
    18: ("<u2", [2, 1, 0]),
    24: ("u1", [2, 1, 0, 3]),
    26: ("<u2", [2, 1, 0, 3]),
}


def open_payload(payload: bytes, compression: str, stream: Stream) -> Table:
    buffer = _decompress(payload, compression)
    if buffer[8:12] != stream.identifier.encode():
        raise struct.error(f"it is not marked {stream.identifier}")
    return Table(buffer, start=4)


def _decompress(payload: bytes, compression: str) -> bytes:
    # The content opens with its own length, so the rest decompresses into an exact buffer.
    if compression == "lz4":
        context = lz4.frame.create_decompression_context()
        prefix, consumed, _ = lz4.frame.decompress_chunk(context, payload, max_length=4)
        rest = memoryview(payload)[consumed:]
        return bytes(prefix + lz4.frame.decompress_chunk(context, rest, _length(prefix))[0])
    if compression == "zstd":
        reader = zstandard.ZstdDecompressor().stream_reader(payload)
        prefix = reader.read(4)
        return prefix + reader.read(_length(prefix))
    return payload


def _length(prefix: bytes) -> int:
    length = int.from_bytes(prefix, "little")
    if length > MAX_PACKET_BYTES:
        raise struct.error(f"it claims {length:,} bytes, and the limit is {MAX_PACKET_BYTES:,}")
    return length


def decode(tables: list[Table], stream: Stream) -> Sequence[Packet]:
    """The content of successive packets of one stream.

    A packet may hold as little as one sample, so all but frames are joined before decoding.
    """
    if stream.kind is Frame:
        return [_frame(table, stream) for table in tables]
    if stream.kind is Events:
        records = np.concatenate([table.vector(0, _EVENT_BYTES) for table in tables]).view(_EVENT)
        t, x, y, on = (records[name].copy() for name in ("t", "x", "y", "on"))
        return [Events.unchecked(t=t, x=x, y=y, p=to_signs(on != 0))]
    rows = [table.rows(0) for table in tables]
    if stream.kind is Triggers:
        t, kind = columns(rows, ["<i8", "u1"])
        return [Triggers(t, kind, np.zeros_like(kind))]
    t, *readings = columns(rows, ["<i8"] + ["<f4"] * 10)
    return [Imu.from_readings(t, np.stack(readings, axis=1))]


def _frame(table: Table, stream: Stream) -> Frame:
    code = table.scalar(5, "b")
    if code not in _PIXEL_FORMATS:
        raise InputError(f"frames of OpenCV type {code} are not supported, only 8 and 16 bits")
    sample_type, order = _PIXEL_FORMATS[code]
    width, height, left, top = (table.scalar(field, "H") for field in (6, 7, 8, 9))
    data = table.vector(10, "u1")
    if len(data) != width * height * len(order) * np.dtype(sample_type).itemsize:
        raise struct.error(f"its pixels do not fill a {width}x{height} frame")
    pixels = data.view(sample_type).reshape(height, width, len(order))
    pixels = pixels.copy() if len(order) == 1 else pixels.take(order, axis=2)
    if stream.size and (width, height) != stream.size:
        # A region of interest goes to its place on the sensor, so that it lines up with events.
        full_width, full_height = check_size(stream.size)
        if left + width <= full_width and top + height <= full_height:
            check_cells((full_height, full_width, len(order)))
            rows, sides = (top, full_height - top - height), (left, full_width - left - width)
            pixels = np.pad(pixels, (rows, sides, (0, 0)))

    exposure_start, exposure_end = table.scalar(3, "q"), table.scalar(4, "q")
    # Older DV software, which has no exposure field, stamped its cameras' frames mid-exposure.
    stamped_midway = stream.camera and table.has(3) and not table.has(11)
    return Frame(
        t=exposure_start if stamped_midway else table.scalar(0, "q"),
        pixels=pixels,
        exposure_us=table.scalar(
            11, "q", default=min(max(exposure_end - exposure_start, 0), 2**62)
        ),
    )
