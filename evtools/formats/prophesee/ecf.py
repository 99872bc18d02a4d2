"""The ECF codec, which packs one chunk of a Prophesee HDF5 file.

After a count and a start time come runs of equal times, then the coordinates in one of three
layouts. Each step takes the position of its part and returns that of the next, or `_DAMAGED`.
"""

from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events

MAX_CHUNK_EVENTS = 65_535
MAX_CHUNK_BYTES = 32 * MAX_CHUNK_EVENTS
SLACK = 8
"""Most runs are short, and are written at this length, which spares a branch on theirs."""

_HEADER_BYTES = 12
_XP_PACKED, _YXP_PACKED = 1, 2
_JUMP = 15
_DAMAGED = 2**62
# For each mask of an x word: the offsets of the events that it stands for, and their number.
_MASKS = [[0, *(step for step in range(1, 6) if mask >> 5 - step & 1)] for mask in range(32)]
_OFFSETS = np.array([steps + [0] * (SLACK - len(steps)) for steps in _MASKS], np.uint16)
_COUNTS = np.array([len(steps) for steps in _MASKS], np.uint8)


def decode_into(chunk: memoryview, room: Events, first: int) -> int:
    """Write the events from row `first` on, and return their number, or 0 for a damaged chunk.

    The `SLACK` rows that follow them are overwritten too.
    """
    n_events = int.from_bytes(chunk[:4], "little") >> 2
    if len(chunk) < _HEADER_BYTES or n_events > len(room) - first - SLACK:
        return 0
    start_us = int.from_bytes(chunk[4:_HEADER_BYTES], "little", signed=True)
    columns = room.t[first:], room.x[first:], room.y[first:], room.p[first:]
    stop = _decode(np.frombuffer(chunk, np.uint8), n_events, start_us, *columns)
    return n_events if stop == len(chunk) else 0


@njit(cache=True, nogil=True)
def _decode(data: Array, n: int, start_us: int, t: Array, x: Array, y: Array, p: Array) -> int:
    position = _times(data, n, start_us, t)
    if data[0] & _YXP_PACKED:
        return _packed(data, position, n, 8, x, y, p)
    position = _runs(data, position, n, 2, 5, y)
    if data[0] & _XP_PACKED:
        return _packed(data, position, n, 4, x, y, p)
    position = _runs(data, _masked(data, position, n, x), n, 1, 7, p)
    for index in range(n):
        p[index] = 2 * p[index] - 1
    return position


@njit(inline="always")
def _number(data: Array, position: int, n_bytes: int) -> Any:
    value = np.int64(0)
    for byte in range(n_bytes):
        value |= np.int64(data[np.uint64(position + byte)]) << 8 * byte
    return value


@njit(inline="always")
def _fill(column: Array, first: int, count: int, value: int) -> None:
    for offset in range(SLACK):
        column[np.uint64(first + offset)] = value
    for offset in range(SLACK, count):
        column[np.uint64(first + offset)] = value


@njit(inline="always")
def _times(data: Array, n: int, t_us: int, t: Array) -> int:
    position, done, shift = _HEADER_BYTES, 0, 0
    while done < n:
        if position >= len(data) or shift >= 64:
            return _DAMAGED
        byte = _number(data, position, 1)
        step, count = byte >> 4, byte & 15
        position += 1
        if step == _JUMP:
            t_us += count << shift
            shift += 4
            continue
        if count == 15:
            if position + 2 > len(data):
                return _DAMAGED
            count = _number(data, position, 2)
            position += 2
        if count > n - done:
            return _DAMAGED
        t_us += step
        _fill(t, done, count, t_us)
        done, shift = done + count, 0
    return position


@njit(inline="always")
def _runs(data: Array, position: int, n: int, n_bytes: int, count_bits: int, column: Array) -> int:
    """Words of a value over a count. The highest count means that the true one follows."""
    done, escape = 0, (1 << count_bits) - 1
    while done < n:
        if position + n_bytes > len(data):
            return _DAMAGED
        word = _number(data, position, n_bytes)
        count = word & escape
        position += n_bytes
        if count == escape:
            if position + 2 > len(data):
                return _DAMAGED
            count = _number(data, position, 2)
            position += 2
        if count > n - done:
            return _DAMAGED
        _fill(column, done, count, word >> count_bits)
        done += count
    return position


@njit(inline="always")
def _masked(data: Array, position: int, n: int, x: Array) -> int:
    done = 0
    while done < n:
        if position + 2 > len(data):
            return _DAMAGED
        word = _number(data, position, 2)
        position += 2
        for offset in range(SLACK):
            x[np.uint64(done + offset)] = (word >> 5) + _OFFSETS[word & 31, offset]
        done += _COUNTS[word & 31]
    return position


@njit(inline="always")
def _packed(data: Array, position: int, n: int, q: int, x: Array, y: Array, p: Array) -> int:
    """Four values of 3q bits in each three words of 4q bits. Only the wider ones hold y."""
    n_groups, n_bytes = (n + 3) // 4, q // 2
    stop = position + 3 * n_bytes * n_groups
    if stop > len(data):
        return _DAMAGED
    for group in range(n_groups):
        start = position + 3 * n_bytes * group
        a = _number(data, start, n_bytes)
        b = _number(data, start + n_bytes, n_bytes)
        c = _number(data, start + 2 * n_bytes, n_bytes)
        values = (
            a >> q,
            a & (1 << q) - 1 | b >> 2 * q << q,
            b & (1 << 2 * q) - 1 | c >> 3 * q << 2 * q,
            c & (1 << 3 * q) - 1,
        )
        for offset in range(4):
            row, value = np.uint64(4 * group + offset), values[offset]
            x[row], p[row] = value >> 1 & 0x7FF, 2 * (value & 1) - 1
            if q == 8:
                y[row] = value >> 12 & 0x7FF
    return stop
