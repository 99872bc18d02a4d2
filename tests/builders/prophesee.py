import numpy as np

from tests.builders.common import SIZE
from tests.reference import rows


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
