import struct

from tests.builders.common import SIZE
from tests.reference import rows


def packet(kind, records, source=1, overflow=0, spare=0, time_at=4):
    size, n_valid = len(records[0]), sum(record[0] & 1 for record in records)
    counts = len(records) + spare, len(records), n_valid
    header = struct.pack("<hhiiiiii", kind, source, size, time_at, overflow, *counts)
    return header + b"".join(records) + b"\xff" * (size * spare)


def polarity(t, x, y, p, valid=True):
    return struct.pack("<II", x << 17 | y << 2 | (p > 0) << 1 | valid, t % 2**31)


def special(t, kind, valid=True):
    return struct.pack("<II", 0xABCDEF << 8 | kind << 1 | valid, t)


def imu(t, readings, valid=True):
    return struct.pack(f"<II{len(readings)}f", valid, t, *readings)


def frame(pixels, times, position=(0, 0), valid=True):
    """`times` are the frame's start and end, then the exposure's."""
    height, width, channels = pixels.shape
    fields = channels << 1 | valid, *(t % 2**31 for t in times), width, height, *position
    return struct.pack("<9I", *fields) + pixels.astype("<u2").tobytes()


def event_packets(events, source=1, length=150, spare=0):
    """A packet's events share one overflow count."""
    groups = []
    for row in rows(events):
        if not groups or len(groups[-1]) == length or groups[-1][0][0] >> 31 != row[0] >> 31:
            groups.append([])
        groups[-1].append(row)
    return [
        packet(1, [polarity(*row) for row in group], source, group[0][0] >> 31, spare)
        for group in groups
    ]


def write_packets(path, packets, sources=("DVS128",), version="3.1", encoding="RAW"):
    lines = [f"#!AER-DAT{version}", f"#Format: {encoding}"]
    lines += [f"#Source {number}: {name}" for number, name in enumerate(sources, 1)]
    lines += ["#-Source 9: DAVIS640", "#Start-Time: 2016-10-01 12:00:00 (TZ+0200)"]
    lines += ["#!END-HEADER"] * (version == "3.1")
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode() + b"".join(packets))
    return path


def sized_source(size):
    return f"File,dvsSizeX={size[0]},dvsSizeY={size[1]},apsSizeX=0,apsSizeY=0"


def write_aedat3(path, events, size=SIZE):
    return write_packets(path, event_packets(events), [sized_source(size) if size else "Unknown"])
