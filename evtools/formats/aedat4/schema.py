"""The fixed facts of AEDAT 4 that reading and writing share."""

import struct

import numpy as np

from evtools.core.events import Events
from evtools.core.samples import Frame, Imu, Triggers

MAGIC = b"#!AER-DAT4.0\r\n"
PACKET_HEADER = struct.Struct("<iI")
"""A packet's stream and the length of its payload."""
MAX_PACKET_BYTES = 2**30
KINDS: dict[str, type] = {"EVTS": Events, "FRME": Frame, "IMUS": Imu, "TRIG": Triggers}

# Coordinates are signed in the file. Read unsigned, a negative one is far outside any sensor.
EVENT = np.dtype([("t", "<i8"), ("x", "<u2"), ("y", "<u2"), ("on", "u1"), ("padding", "V3")])
# The tables' fields, by index.
IMU_FIELDS = ["<i8"] + ["<f4"] * 10
TRIGGER_FIELDS = ["<i8", "u1"]
# By OpenCV type code: sample type, and the order that turns BGR(A) into RGB(A) and back.
PIXEL_FORMATS = {
    0: ("u1", [0]),
    2: ("<u2", [0]),
    16: ("u1", [2, 1, 0]),
    18: ("<u2", [2, 1, 0]),
    24: ("u1", [2, 1, 0, 3]),
    26: ("<u2", [2, 1, 0, 3]),
}


def events_head(n_events: int) -> bytes:
    """The FlatBuffer up to a packet's first event, as DV and its library lay it out."""
    vtable, table = (6, 8, 4), (6, 4)
    n_bytes = 28 + n_events * EVENT.itemsize
    return struct.pack("<II4s2x3HiII", n_bytes, 16, b"EVTS", *vtable, *table, n_events)
