"""Small files in each format, built from the formats' descriptions and not by evtools."""

import struct

import flatbuffers
import h5py
import lz4.frame
import numpy as np
import zstandard

from evtools import Events
from tests.reference import rows

SIZE = (64, 48)


def random_events(seed=0, n=2_000, size=SIZE, start=1_000, span=400_000):
    random = np.random.default_rng(seed)
    return Events(
        t=np.sort(random.integers(start, start + span, n)),
        x=random.integers(size[0], size=n),
        y=random.integers(size[1], size=n),
        p=random.choice([-1, 1], n),
    )


def write_raw(path, header, words, dtype):
    lines = "".join(f"% {line}\n" for line in header)
    path.write_bytes(lines.encode() + np.array(words, dtype).tobytes())
    return path


def evt2_words(events):
    for t, x, y, p in rows(events):
        yield 0x8 << 28 | t >> 6 & 0x0FFFFFFF
        yield (p > 0) << 28 | (t & 63) << 22 | x << 11 | y


def evt3_words(events):
    for t, x, y, p in rows(events):
        yield from (0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, y, 0x2000 | (p > 0) << 11 | x)


def _format(name, size):
    return [f"format {name};height={size[1]};width={size[0]}" if size else f"format {name}", "end"]


def write_evt2(path, events, size=SIZE):
    return write_raw(path, _format("EVT2", size), list(evt2_words(events)), "<u4")


def write_evt21(path, events, size=SIZE):
    words = [word << 32 | 1 for word in evt2_words(events)]
    return write_raw(path, _format("EVT21", size), words, "<u8")


def write_evt3(path, events, size=SIZE):
    return write_raw(path, _format("EVT3", size), list(evt3_words(events)), "<u2")


def write_dat_records(path, header, record_type, records):
    write_raw(path, header, [record_type, 8], "u1")
    path.write_bytes(path.read_bytes() + np.array(records, "<u4").tobytes())
    return path


def write_dat(path, events, size=SIZE):
    header = ["Version 2", *([f"Width {size[0]}", f"Height {size[1]}"] if size else [])]
    records = [(t % 2**32, x | y << 14 | (p > 0) << 28) for t, x, y, p in rows(events)]
    return write_dat_records(path, header, 12, records)


def write_ms_evs(path, events, size=SIZE, group="device0/events", **dataset_options):
    """Adds a group as the MS-EVS authors might write it: other types, and none of our extras."""
    with h5py.File(path, "a") as file:
        leaves = {
            "xs": events.x.astype(np.int16),
            "ys": events.y.astype(np.int64),
            "ts": events.t * 1e-6,
            "ps": events.p > 0,
        }
        for name, values in leaves.items():
            file.create_dataset(f"{group}/{name}", data=values, **dataset_options)
        if size:
            file[group].attrs["resolution"] = size[::-1]
    return path


def write_multispectral(path):
    """Three bands with frames and labels, and a second device. Returns the bands' events."""
    bands = {channel: random_events(seed=channel, n=900 + channel) for channel in (0, 2, 10)}
    for channel, events in bands.items():
        write_ms_evs(path, events, group=f"device0/events_ch{channel}")
    write_ms_evs(path, random_events(7, size=(32, 24)), (32, 24), "device1/events")
    with h5py.File(path, "a") as file:
        for channel, name, wavelength in (0, "red", 650), (2, "IR", 850), (10, "blue", 450):
            file[f"device0/events_ch{channel}"].attrs.update(name=name, wavelength_nm=wavelength)
        pixels = np.arange(3 * 48 * 64 * 11).reshape(3, 48, 64, 11) % 251
        file["device0/images/frames"] = pixels.astype(np.uint8)
        file["device0/images/ts"] = [0.1, 0.2, 0.3]
        file["device0/gt/bbox_landmarks/descriptor"] = np.arange(42.0).reshape(3, 14)
        file["device0/gt/bbox_landmarks/ts"] = [0.3, 0.1, 0.3]
    return bands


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
    compress = {0: bytes, 1: lz4.frame.compress, 3: zstandard.compress}[compression]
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


WRITERS = {
    "evt2": write_evt2,
    "evt21": write_evt21,
    "evt3": write_evt3,
    "dat": write_dat,
    "aedat4": write_aedat4,
    "packed": write_ms_evs,
}
