import struct
from functools import partial

import flatbuffers
import lz4.frame
import numpy as np
import zstandard

from tests.builders.common import SIZE, random_events
from tests.reference import rows


def _table(builder, fields):
    """`fields` maps an index to a flatbuffers type name and a value. Zeros are left out."""
    builder.StartObject(max(fields) + 1)
    for index, (kind, value) in fields.items():
        getattr(builder, f"Prepend{kind}Slot")(index, value, 0)
    return builder.EndObject()


def _packet(builder, identifier, fields):
    builder.FinishSizePrefixed(_table(builder, fields), identifier.encode())
    return bytes(builder.Output())


def events_packet(events):
    builder = flatbuffers.Builder()
    builder.StartVector(16, len(events), 8)
    for t, x, y, p in reversed(rows(events)):
        builder.Pad(3)
        builder.PrependBool(p > 0)
        builder.PrependUint16(y)
        builder.PrependUint16(x)
        builder.PrependInt64(t)
    return _packet(builder, "EVTS", {0: ("UOffsetTRelative", builder.EndVector())})


def frame_packet(t, pixels, code=0, offset=(0, 0), exposure=(0, 0), exposure_field=0):
    builder = flatbuffers.Builder()
    data = builder.CreateByteVector(pixels.tobytes())
    times = {0: t, 3: exposure[0], 4: exposure[1], 11: exposure_field}
    geometry = {6: pixels.shape[1], 7: pixels.shape[0], 8: offset[0], 9: offset[1]}
    fields = {index: ("Int64", value) for index, value in times.items()}
    fields |= {index: ("Int16", value) for index, value in geometry.items()}
    return _packet(builder, "FRME", fields | {5: ("Int8", code), 10: ("UOffsetTRelative", data)})


def samples_packet(identifier, samples):
    """IMUS or TRIG: each sample is a time, then its values."""
    builder = flatbuffers.Builder()
    kind = "Float32" if identifier == "IMUS" else "Int8"
    tables = [
        _table(builder, {0: ("Int64", t)} | {i: (kind, v) for i, v in enumerate(values, 1)})
        for t, *values in samples
    ]
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return _packet(builder, identifier, {0: ("UOffsetTRelative", builder.EndVector())})


def write_aedat4_packets(path, streams, packets, compression=1, size=SIZE):
    """`streams` maps an id to its identifier and camera; `packets` are (id, content) pairs."""
    sides = f'<attr key="sizeX">{size[0]}</attr><attr key="sizeY">{size[1]}</attr>' if size else ""
    nodes = "".join(
        f'<node name="{number}"><attr key="typeIdentifier">{identifier}</attr>'
        f'<node name="info">{sides}<attr key="source">{camera}</attr></node></node>'
        for number, (identifier, camera) in streams.items()
    )
    builder = flatbuffers.Builder()
    xml = builder.CreateString(f'<dv version="2.0"><node name="outInfo">{nodes}</node></dv>')
    fields = {0: ("Int32", compression), 2: ("UOffsetTRelative", xml)}
    data = b"#!AER-DAT4.0\r\n" + _packet(builder, "IOHE", fields)
    as_dv_does = partial(lz4.frame.compress, store_size=False)
    compress = {0: bytes, 1: as_dv_does, 3: zstandard.compress}[compression]
    for number, content in packets:
        payload = compress(content)
        data += struct.pack("<ii", number, len(payload)) + payload
    path.write_bytes(data)
    return path


def write_aedat4(path, events, size=SIZE, compression=1):
    packets = [(0, events_packet(events[i : i + 300])) for i in range(0, len(events), 300)]
    return write_aedat4_packets(path, {0: ("EVTS", "camera")}, packets, compression, size)


def write_davis(path, compression=1):
    """Events, three frames, two IMU samples and three triggers. Returns the events."""
    events = random_events()
    streams = {0: ("EVTS", "a"), 1: ("FRME", "a"), 2: ("IMUS", "a"), 5: ("TRIG", "a")}
    packets = [(0, events_packet(events[:1500]))]
    for number, t in enumerate([100_000, 200_000, 300_000], 1):
        pixels = np.full(SIZE[::-1], 40 * number, np.uint8)
        packets.append((1, frame_packet(t + 250, pixels, exposure=(t, t + 500))))
    packets.append((2, samples_packet("IMUS", [(5_000, *range(10)), (6_000, *range(1, 11))])))
    packets.append((5, samples_packet("TRIG", [(70_000, 1), (90_000, 2), (170_000, 1)])))
    packets.append((0, events_packet(events[1500:])))
    write_aedat4_packets(path, streams, packets, compression)
    return events
