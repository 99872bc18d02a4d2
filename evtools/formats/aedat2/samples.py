"""Triggers, IMU samples and frames, from the addresses that are not events."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.core.samples import TRIGGER_KINDS, Frame, Imu, Triggers
from evtools.formats.aedat2.layout import DAVIS, SAMPLE_BIT, Fields
from evtools.formats.aedat_header import Header

_READOUT_MASK = SAMPLE_BIT | 3 << 10
_RESET_READ, _SIGNAL_READ, _IMU_WORD = (SAMPLE_BIT | code << 10 for code in (0, 1, 3))
_ADC_BITS = 10
_IMU_WORDS = 7
# By the full scale, from the MPU-6150's data sheet.
_COUNTS_PER_G = {2: 16384, 4: 8192, 8: 4096, 16: 2048}
_COUNTS_PER_DEGREE_A_SECOND = {250: 131, 500: 65.5, 1000: 32.8, 2000: 16.4}


def triggers(addresses: Array, t: Array, fields: Fields) -> Triggers:
    """A DAVIS may say which edge it saw. Any other signal counts as a pulse."""
    if fields is DAVIS:
        is_input = addresses < SAMPLE_BIT
        edges, t = addresses[is_input] & 0x3FF, t[is_input]
    else:
        edges = np.zeros_like(addresses)
    falling, rising, pulse = map(TRIGGER_KINDS.index, ("falling", "rising", "pulse"))
    kind = np.select([edges == 2, edges == 3], [falling, rising], pulse).astype(np.uint8)
    return Triggers(t, kind, np.zeros_like(kind))


class ImuAssembler:
    """Joins runs of seven words: acceleration x, y, z, temperature, and rotation x, y, z."""

    def __init__(self, header: Header) -> None:
        # The defaults are the scales that jAER sets on a camera unless it is told otherwise.
        self._per_g = _scale(header, b"Accel", _COUNTS_PER_G, 8)
        self._per_degree = _scale(header, b"Gyro", _COUNTS_PER_DEGREE_A_SECOND, 1000)
        self._words, self._t = np.empty(0, np.uint32), np.empty(0, np.int64)

    def push(self, addresses: Array, t: Array) -> Imu:
        is_imu = addresses & _READOUT_MASK == _IMU_WORD
        words, t = np.append(self._words, addresses[is_imu]), np.append(self._t, t[is_imu])
        self._words, self._t = words[1 - _IMU_WORDS :], t[1 - _IMU_WORDS :]
        channels, order = words >> 28 & 7, np.arange(_IMU_WORDS)
        rows = np.flatnonzero(channels[: 1 - _IMU_WORDS] == 0)[:, None] + order
        rows = rows[(channels[rows] == order).all(axis=1)]
        counts = (words[rows] >> 12).astype(np.int16)
        readings = np.zeros((len(rows), 10))
        readings[:, 0] = counts[:, 3] / 340 + 35
        readings[:, 1:4] = counts[:, :3] / self._per_g
        readings[:, 4:7] = counts[:, 4:] / self._per_degree
        return Imu.from_readings(t[rows[:, 0]], readings)


def _scale(header: Header, sensor: bytes, scales: Mapping[int, float], default: int) -> float:
    # Preferences outlive jAER's versions, so the newer key goes first.
    for key in b"IMU\\.", b"Imu":
        found = re.search(key + sensor + rb'Scale" value="[A-Za-z]+(\d{1,4})"', header.text)
        if found and int(found[1]) in scales:
            return scales[int(found[1])]
    return scales[default]


class FrameAssembler:
    """Joins a reset read and a signal read of every pixel.

    Chips read from different corners, always to the opposite one. So a frame starts where the
    reset reads leap across the sensor in both x and y.
    """

    def __init__(self, size: Size) -> None:
        self._size = size
        self._n_words = 2 * size[0] * size[1]
        self._last_reset = (-size[0], -size[1])
        self._parts: list[tuple[Array, Array]] = []
        self._n_held = self._n_started = 0
        self.n_broken = 0
        """Frames that lack pixels, apart from those that the file's start and end cut."""

    def push(self, addresses: Array, t: Array) -> Iterator[Frame]:
        is_read = addresses & (SAMPLE_BIT | 1 << 11) == SAMPLE_BIT
        words, t = addresses[is_read], t[is_read]
        taken = 0
        for start in self._starts(words):
            yield from self._hold(words[taken:start], t[taken:start])
            self.n_broken += self._n_started > 1 and self._n_held < self._n_words
            self._parts, self._n_held, taken = [], 0, start
            self._n_started += 1
        yield from self._hold(words[taken:], t[taken:])

    def _starts(self, words: Array) -> list[int]:
        resets = np.flatnonzero(words & _READOUT_MASK == _RESET_READ)
        if not len(resets):
            return []
        x, y = _position(words[resets])
        leaps_x, leaps_y = (
            2 * np.abs(np.diff(place, prepend=last)) > side
            for place, last, side in zip((x, y), self._last_reset, self._size, strict=True)
        )
        self._last_reset = (int(x[-1]), int(y[-1]))
        return resets[leaps_x & leaps_y].tolist()

    def _hold(self, words: Array, t: Array) -> Iterator[Frame]:
        room = self._n_words - self._n_held
        if not self._n_started or not len(words):
            return
        self._n_held += len(words)
        # Reads past a whole frame belong to one whose start is lost.
        self.n_broken += 0 <= room < len(words)
        if room > 0:
            self._parts.append((words[:room], t[:room]))
        if 0 < room <= len(words):
            frame = self._frame(*map(np.concatenate, zip(*self._parts, strict=True)))
            self.n_broken += frame is None
            yield from [frame] if frame else []

    def _frame(self, words: Array, t: Array) -> Frame | None:
        (width, height), (x, y) = self._size, _position(words)
        if x.max() >= width or y.max() >= height:
            return None
        is_signal = words & _READOUT_MASK == _SIGNAL_READ
        reads = np.full(self._n_words, -1, np.int16)
        # Unlike an event's, this x counts from the left.
        reads[(is_signal * height + height - 1 - y) * width + x] = words & (2**_ADC_BITS - 1)
        if reads.min() < 0:
            return None
        reset, signal = reads.reshape(2, height, width, 1)
        pixels = np.maximum(reset - signal, 0).astype(np.uint16) << 16 - _ADC_BITS
        # A global shutter opens after the last reset read, and a rolling one at the first.
        first_signal = int(is_signal.argmax())
        start_us = int(t[first_signal - 1 if first_signal == width * height else 0])
        return Frame(start_us, pixels, max(int(t[first_signal]) - start_us, 0))


def _position(words: Array) -> tuple[Array, Array]:
    signed = words.view(np.int32)
    return signed >> DAVIS.x_shift & DAVIS.x_mask, signed >> DAVIS.y_shift & DAVIS.y_mask
