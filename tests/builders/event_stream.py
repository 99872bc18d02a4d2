import struct

from tests.builders.common import SIZE
from tests.reference import rows


def header(stream_type, size=SIZE, version=2):
    return b"Event Stream" + struct.pack("<4B2H", version, 0, 0, stream_type, *size)


def dvs_bytes(events, height=SIZE[1]):
    parts, previous = [], 0
    for t, x, y, p in rows(events):
        assert t >= previous, "the format has no step back"
        overflows, step = divmod(t - previous, 127)
        parts += [b"\xff" * overflows, _event(step << 1 | (p > 0), x, y, height)]
        previous = t
    return b"".join(parts)


def atis_bytes(events, is_exposure, height=SIZE[1]):
    parts, previous = [], 0
    for (t, x, y, p), flag in zip(rows(events), is_exposure.tolist(), strict=True):
        overflows, step = divmod(t - previous, 63)
        parts += [b"\xff" * (overflows // 3), (b"", b"\xfd", b"\xfe")[overflows % 3]]
        parts.append(_event(step << 2 | (p > 0) << 1 | flag, x, y, height))
        previous = t
    return b"".join(parts)


def _event(lead, x, y, height):
    return struct.pack("<BHH", lead, x, (height - 1 - y) % 2**16)


def write_es(path, events, size=SIZE):
    """The format always states a size, and its times cannot step back."""
    size = size or SIZE
    path.write_bytes(header(1, size) + dvs_bytes(events, size[1]))
    return path
