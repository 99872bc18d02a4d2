"""Triggers, IMU samples and frames, from runs of their records."""

import struct
from collections.abc import Iterator

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import Size
from evtools.core.samples import TRIGGER_KINDS, Frame, Imu, Triggers
from evtools.formats.aedat3.packets import FRAME_HEADER_BYTES, IMU9
from evtools.formats.regions import placed

_CLOCK_RANGE_US = 2**31
_RESET = 1
# The kind and channel of each special event that is a trigger.
_TRIGGERS = {_RESET: ("reset", 0)}
_TRIGGERS |= {
    first + place: (kind, channel)
    for channel, first in enumerate((2, 6, 9))
    for place, kind in enumerate(("rising", "falling", "pulse"))
}
_TRIGGERS |= {12 + place: (kind, 0) for place, kind in enumerate(TRIGGER_KINDS[4:10])}
_TRIGGER_TABLE = np.full((128, 2), -1)
_TRIGGER_TABLE[list(_TRIGGERS)] = [(TRIGGER_KINDS.index(kind), n) for kind, n in _TRIGGERS.values()]


def _words(data: Array, positions: Array, n_words: int = 1) -> Array:
    return data[positions[:, None] + np.arange(4 * n_words)].view("<u4")


def _valid_records(data: Array, runs: Array) -> Array:
    """A copy of its run for each valid record, with that record's `start`."""
    records = runs.repeat(runs["n"])
    places = np.arange(len(records)) - (runs["n"].cumsum() - runs["n"]).repeat(runs["n"])
    records["start"] += places * records["stride"]
    return records[data[records["start"]] & 1 == 1]


def _times(data: Array, records: Array) -> Array:
    return records["base_us"] + _words(data, records["start"] + records["time_at"])[:, 0]


class TriggerDecoder:
    """A clock reset is stored with the highest possible time, and gets its last event's."""

    def __init__(self) -> None:
        self._last_event_us = 0

    def __call__(self, data: Array, runs: Array, event_runs: Array) -> Triggers:
        lasts = event_runs.copy()
        lasts["start"] += (lasts["n"] - 1) * lasts["stride"]
        lasts_us = np.append(self._last_event_us, _times(data, lasts))
        self._last_event_us = lasts_us[-1]
        records = _valid_records(data, runs)
        code, t = data[records["start"]] >> 1, _times(data, records)
        untimed = (code == _RESET) & ((t + 1) % _CLOCK_RANGE_US == 0)
        t[untimed] = lasts_us[lasts["start"].searchsorted(records["start"][untimed])]
        kind, channel = _TRIGGER_TABLE[code].T
        return Triggers(t, kind.astype(np.uint8), channel.astype(np.uint8))[kind >= 0]


def imu(data: Array, runs: Array) -> Imu:
    records = _valid_records(data, runs)
    readings = np.zeros((len(records), 10), np.float32)
    # Stored as acceleration, rotation and temperature; some have a compass after those.
    readings[:, [1, 2, 3, 4, 5, 6, 0]] = _words(data, records["start"] + 8, 7).view("<f4")
    has_compass = records["type"] == IMU9
    readings[has_compass, 7:] = _words(data, records["start"][has_compass] + 36, 3).view("<f4")
    return Imu.from_readings(_times(data, records), readings)


def frames(data: Array, runs: Array, size: Size | None, flipped: bool) -> Iterator[Frame]:
    records = _valid_records(data, runs)
    for record, packet_us in zip(records, _times(data, records).tolist(), strict=True):
        stored = data[record["start"] :][: record["stride"]]
        info, _, _, opened, closed, width, height, left, top = struct.unpack_from(
            "<9I", stored.data
        )
        channels = info >> 1 & 7
        n_bytes = 2 * width * height * channels
        if channels not in (1, 3, 4) or not 0 < n_bytes <= len(stored) - FRAME_HEADER_BYTES:
            raise InputError(
                f"the frame at {packet_us} us is damaged: its {len(stored):,} bytes are not "
                f"{width}x{height} pixels of {channels} channels"
            )
        pixels = stored[FRAME_HEADER_BYTES:][:n_bytes].copy().view("<u2")
        pixels = placed(pixels.reshape(height, width, channels), left, top, size)
        # The overflow count is for one of the frame's times, and another may lie across a wrap.
        yield Frame(
            packet_us + _step_us(packet_us, opened),
            np.ascontiguousarray(pixels[::-1] if flipped else pixels),
            max(_step_us(opened, closed), 0),
        )


def _step_us(earlier: int, later: int) -> int:
    half = _CLOCK_RANGE_US // 2
    return (later - earlier + half) % _CLOCK_RANGE_US - half
