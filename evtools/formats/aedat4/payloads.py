"""What the payloads of AEDAT 4 packets hold."""

from collections.abc import Iterable, Iterator

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events, to_signs
from evtools.core.reader import Packet, Surveyed
from evtools.core.samples import Frame, Imu, Triggers
from evtools.formats.aedat4.flatbuffer import Buffers, Tables
from evtools.formats.aedat4.header import Stream
from evtools.formats.aedat4.schema import EVENT, IMU_FIELDS, PIXEL_FORMATS, TRIGGER_FIELDS
from evtools.formats.regions import placed

# Over an hour of a 1 kHz IMU, in one packet.
MAX_PACKET_SAMPLES = 2**22


def decode(buffers: Buffers, stream: Stream, is_cut: bool) -> Iterable[Packet | Surveyed]:
    """The content of successive packets of one stream, without those that turn out unsound."""
    roots = Tables.roots(buffers, prefix_bytes=4)
    roots.reject(roots.read("S4", buffers.starts + 8, default=b"") != stream.identifier.encode())
    if not (is_cut and stream.kind is Events):
        roots.reject(roots.read("<u4", buffers.starts) != buffers.stops - buffers.starts - 4)
    if stream.kind is Events:
        starts, counts = roots.vectors(0, EVENT.itemsize, is_cut)
        return [_events(buffers.data, starts, counts)] if counts.any() else []
    if stream.kind is Frame:
        return _frames(roots, stream)
    rows = roots.rows(0, MAX_PACKET_SAMPLES)
    types = TRIGGER_FIELDS if stream.kind is Triggers else IMU_FIELDS
    t, *values = (rows.scalars(field, dtype) for field, dtype in enumerate(types))
    samples = (
        Triggers(t, values[0], np.zeros_like(values[0]))
        if stream.kind is Triggers
        else Imu.from_readings(t, np.stack(values, axis=1))
    )
    return [samples[buffers.sound[rows.owners]]]


def _events(data: Array, starts: Array, counts: Array) -> Surveyed:
    spans = zip(starts.tolist(), (starts + counts * EVENT.itemsize).tolist(), strict=True)
    records = np.concatenate([data[start:stop] for start, stop in spans]).view(EVENT)
    t, x, y, on = (records[name].copy() for name in ("t", "x", "y", "on"))
    return Surveyed.of(Events.unchecked(t=t, x=x, y=y, p=to_signs(on != 0)))


def _frames(roots: Tables, stream: Stream) -> Iterator[Frame]:
    """Checks them all at once, and makes them one by one: a small region gives a large frame."""
    stamps, exposure_starts, exposure_ends = (roots.scalars(field, "<i8") for field in (0, 3, 4))
    exposures = roots.scalars(11, "<i8", (exposure_ends - exposure_starts).clip(0, 2**62))
    # Older DV software, which has no exposure field, stamped its cameras' frames mid-exposure.
    stamped_midway = bool(stream.camera) & roots.has(3) & ~roots.has(11)
    times = np.where(stamped_midway, exposure_starts, stamps)
    codes = roots.scalars(5, "i1")
    regions = np.stack([roots.scalars(field, "<u2") for field in (6, 7, 8, 9)], 1).astype(np.int64)
    starts, lengths = roots.vectors(10, 1)
    for code, (sample_type, order) in PIXEL_FORMATS.items():
        needed = regions[:, 0] * regions[:, 1] * len(order) * np.dtype(sample_type).itemsize
        roots.reject((codes == code) & (lengths != needed))

    def frame(index: int) -> Frame:
        data = roots.buffers.data[starts[index] : starts[index] + lengths[index]]
        pixels = _pixels(data, int(codes[index]), regions[index].tolist(), stream)
        return Frame(int(times[index]), pixels, int(exposures[index]))

    return map(frame, np.flatnonzero(roots.buffers.sound).tolist())


def _pixels(data: Array, code: int, region: list[int], stream: Stream) -> Array:
    if code not in PIXEL_FORMATS:
        raise InputError(f"frames of OpenCV type {code} are not supported, only 8 and 16 bits")
    sample_type, order = PIXEL_FORMATS[code]
    width, height, left, top = region
    pixels = data.view(sample_type).reshape(height, width, len(order))
    pixels = pixels.copy() if len(order) == 1 else pixels.take(order, axis=2)
    return placed(pixels, left, top, stream.size)
