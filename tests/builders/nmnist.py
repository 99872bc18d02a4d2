from tests.builders.common import SIZE
from tests.reference import rows

OVERFLOW = bytes([0, 240, 0, 0, 0])


def nmnist_bytes(events):
    return b"".join(
        bytes([x, y]) + ((p > 0) << 23 | t).to_bytes(3, "big") for t, x, y, p in rows(events)
    )


def write_nmnist(path, events, size=SIZE):
    """The format holds no size, and is known by its suffix, which this adds to the path."""
    path = path.with_name(f"{path.name}.bin")
    path.write_bytes(nmnist_bytes(events))
    return path
