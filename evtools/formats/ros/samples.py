"""Frames, inertial samples and triggers from their messages."""

import re
import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from evtools.core.samples import Frame, Imu, Triggers
from evtools.formats.ros.messages import Image, Inertia, Trigger

_STANDARD_GRAVITY = 9.80665
# The number of channels, and whether blue comes first, as it does under OpenCV's own names.
_CHANNELS = {
    **dict.fromkeys((b"mono", b"bayer", b"UC1"), (1, False)),
    **dict.fromkeys((b"bgr", b"UC3"), (3, True)),
    **dict.fromkeys((b"bgra", b"UC4"), (4, True)),
    b"rgb": (3, False),
    b"rgba": (4, False),
}


@lru_cache(32)
def pixel_format(encoding: bytes) -> tuple[int, int, bool] | None:
    """The bytes of a sample and the entry of `_CHANNELS`, if the encoding can be read."""
    parts = re.fullmatch(rb"(8|16)?(UC\d|[a-z]+)(?:_[rgb]{4})?(8|16)?", encoding)
    if not parts or parts[2] not in _CHANNELS or bool(parts[1]) == bool(parts[3]):
        return None
    return int(parts[1] or parts[3]) // 8, *_CHANNELS[parts[2]]


def decode_frame(image: Image) -> Frame:
    if not (layout := pixel_format(image.encoding)):
        raise struct.error(f"its encoding is {image.encoding[:20]!r}")
    sample_bytes, n_channels, is_blue_first = layout
    n_used = image.width * n_channels * sample_bytes
    n_bytes = image.height * image.row_bytes
    if not (0 < n_used <= image.row_bytes and 0 < n_bytes == len(image.rows)):
        raise struct.error(f"its pixels do not fill a {image.width}x{image.height} frame")
    stored = np.ndarray(
        (image.height, image.width, n_channels),
        f"{'<>'[image.is_big_endian]}u{sample_bytes}",
        image.rows,
        strides=(image.row_bytes, n_channels * sample_bytes, sample_bytes),
    )
    pixels = stored.astype(f"u{sample_bytes}", "C")
    if is_blue_first:
        pixels[..., 0], pixels[..., 2] = stored[..., 2], stored[..., 0]
    return Frame(image.stamp_ns // 1_000, pixels)


def decode_imu(messages: Sequence[Inertia]) -> Imu:
    """In g and degrees a second. The message has no temperature and no magnetometer."""
    stamps_ns, radians_per_s, metres_per_s2 = zip(*messages, strict=True)
    readings = np.full((len(messages), 10), np.nan)
    # A damaged reading may be past float32, and becomes infinite.
    with np.errstate(all="ignore"):
        readings[:, 1:4] = np.divide(metres_per_s2, _STANDARD_GRAVITY)
        readings[:, 4:7] = np.degrees(radians_per_s)
        return Imu.from_readings(np.array(stamps_ns) // 1_000, readings)


def decode_triggers(messages: Sequence[Trigger]) -> Triggers:
    stamps_ns, kinds = np.array(messages, np.int64).T
    return Triggers(stamps_ns // 1_000, kinds.astype(np.uint8), np.zeros(len(kinds), np.uint8))
