import struct

from tests.builders.common import SIZE
from tests.reference import rows

CHIPS = {(240, 180): "DAVIS240C", (346, 260): "Davis346red", (640, 480): "Davis640"}
V2E = "# This is a raw AE data file created by AEDat2Output in v2e (see its page)"


def chip_line(name):
    return f"# AEChip: eu.seebetter.ini.chips.davis.{name}"


def write_records(path, lines, records, version="2.0", line_end="\r\n"):
    """Records are (address, time)."""
    header = "".join(line + line_end for line in [f"#!AER-DAT{version}", *lines])
    code = ">HI" if version == "1.0" else ">II"
    body = b"".join(struct.pack(code, address, t % 2**32) for address, t in records)
    path.write_bytes(header.encode() + body)
    return path


def davis_records(events, size):
    return [
        ((size[1] - 1 - y) % 512 << 22 | (size[0] - 1 - x) % 1024 << 12 | (p > 0) << 11, t)
        for t, x, y, p in rows(events)
    ]


def dvs128_records(events):
    return [((127 - y) << 8 | (127 - x) << 1 | (p < 0), t) for t, x, y, p in rows(events)]


def dvs640_records(events):
    return [((479 - y) << 11 | (639 - x) << 1 | (p > 0), t) for t, x, y, p in rows(events)]


def imu_records(t, counts):
    return [(0x80000C00 | n << 28 | count % 2**16 << 12, t) for n, count in enumerate(counts)]


def frame_records(pixels, t, exposure_us, rolling=False, corner=(0, 0)):
    """`pixels` has its top row first. Columns take 2 us each, from a corner such as (1, 0)."""
    height, width = pixels.shape
    xs, ys = range(width)[:: 1 - 2 * corner[0]], range(height)[:: 1 - 2 * corner[1]]
    signal_us = t + exposure_us + (0 if rolling else 2 * (width - 1))
    levels = pixels.tolist()
    records = []
    for place, x in enumerate(xs):
        for y in ys:
            address, reset = 1 << 31 | y << 22 | x << 12, 900 + (x + y) % 100
            records.append((address | reset, t + 2 * place))
            signal = reset - levels[height - 1 - y][x]
            records.append((address | 1 << 10 | signal, signal_us + 2 * place))
    return sorted(records, key=lambda record: record[1])


def write_aedat2(path, events, size=SIZE):
    """A header names a chip and no size, so this is the smallest DAVIS that holds `size`."""
    width, height = size or SIZE
    size = next(chip for chip in CHIPS if chip[0] >= width and chip[1] >= height)
    return write_records(path, [chip_line(CHIPS[size])], davis_records(events, size))
