"""Prophesee HDF5 files, with a plain ECF encoder."""

import struct
from itertools import cycle, groupby

import h5py
import numpy as np

from tests.builders.common import SIZE
from tests.reference import rows

LAYOUTS = MASKED_X, PACKED_XP, PACKED_YXP = 0, 1, 2
EVENT = np.dtype(
    {"names": [*"xypt"], "formats": ["<u2", "<u2", "<i2", "<i8"], "offsets": [0, 2, 4, 8]}
)
TRIGGER = np.dtype([("p", "<i2"), ("t", "<i8"), ("id", "<i2")], align=True)


def _runs(values):
    return [(value, len(list(run))) for value, run in groupby(values)]


def _counted(code, value, count, count_bits):
    escape = 2**count_bits - 1
    word = struct.pack(code, value << count_bits | min(count, escape))
    return word + struct.pack("<H", count) if count >= escape else word


def _times(t):
    yield struct.pack("<q", t[0])
    now = t[0]
    for time, count in _runs(t):
        step, now = time - now, time
        if step >= 15:
            yield bytes(0xF0 | int(digit, 16) for digit in reversed(f"{step:x}"))
            step = 0
        yield _counted("<B", step, count, 4)


def _packed(values, q):
    values = values + [2 ** (3 * q) - 1] * (-len(values) % 4)
    for v0, v1, v2, v3 in zip(*[iter(values)] * 4, strict=True):
        a = v0 << q | v1 % 2**q
        b = v1 >> q << 2 * q | v2 % 2 ** (2 * q)
        c = v2 >> 2 * q << 3 * q | v3
        yield struct.pack("<3I" if q == 8 else "<3H", a, b, c)


def _masked(xs):
    # The junk after the last event makes the last word overshoot.
    waiting = [xs[-1] + 1, *reversed(xs)]
    while len(waiting) > 1:
        x, mask = waiting.pop(), 0
        for step in range(1, 6):
            if waiting and waiting[-1] == x + step:
                waiting.pop()
                mask |= 1 << 5 - step
        yield struct.pack("<H", x << 5 | mask)


def encode(events, layout):
    """One chunk. Times must not fall."""
    t, xs, ys, signs = map(list, zip(*rows(events), strict=True))
    ps = [int(sign > 0) for sign in signs]
    parts = [struct.pack("<I", len(t) << 2 | layout), *_times(t)]
    if layout == PACKED_YXP:
        parts += _packed([y << 12 | x << 1 | p for x, y, p in zip(xs, ys, ps, strict=True)], 8)
        return b"".join(parts)
    parts += [_counted("<H", y, count, 5) for y, count in _runs(ys)]
    if layout == PACKED_XP:
        parts += _packed([x << 1 | p for x, p in zip(xs, ps, strict=True)], 4)
    else:
        parts += [*_masked(xs), *(_counted("<B", p, count, 7) for p, count in _runs(ps))]
    return b"".join(parts)


def table(events):
    records = np.zeros(len(events), EVENT)
    records["x"], records["y"], records["t"] = events.x, events.y, events.t
    records["p"] = events.p > 0
    return records


def create_ecf_table(file, n_events, chunk_rows):
    return file.create_dataset(
        "CD/events",
        (n_events,),
        EVENT,
        maxshape=(None,),
        chunks=(chunk_rows,),
        compression=0x8ECF,
        allow_unknown_filter=True,
    )


def _write_index(file, t):
    peaks = np.maximum.accumulate(t) - t[0]
    ids = peaks.searchsorted(np.arange(0, min(peaks[-1], 10**7) + 1, 2_000))
    entries = [(0, -1), *zip(ids.tolist(), peaks[ids].tolist(), strict=True)]
    file["CD/indexes"] = np.array(entries, [("id", "<u8"), ("ts", "<i8")])
    file["CD/indexes"].attrs["offset"] = str(-t[0])


def write_prophesee_hdf5(path, events, size=SIZE, triggers=(), chunk_rows=256, filters=None):
    """ECF chunks take the layouts in turn. `filters` are h5py's keywords, to use in its place."""
    with h5py.File(path, "w") as file:
        file.attrs.update(version="1.0", format="EVT3")
        if size:
            file.attrs["geometry"] = f"{size[0]}x{size[1]}"
        file["EXT_TRIGGER/events"] = np.array(list(triggers), TRIGGER)
        if len(events):
            _write_index(file, events.t)
        if filters is not None:
            file.create_dataset("CD/events", data=table(events), **filters)
            return path
        dataset = create_ecf_table(file, len(events), chunk_rows)
        for start, layout in zip(range(0, len(events), chunk_rows), cycle(LAYOUTS)):
            part = events[start : start + chunk_rows]
            if (np.diff(part.t) >= 0).all():
                dataset.id.write_direct_chunk((start,), encode(part, layout))
            else:
                # ECF cannot hold a step back, so this chunk skips the filter.
                plain = table(part).tobytes().ljust(chunk_rows * EVENT.itemsize, b"\0")
                dataset.id.write_direct_chunk((start,), plain, 1)
    return path
