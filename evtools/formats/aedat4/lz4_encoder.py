"""Events straight from their columns into an LZ4 frame.

A general compressor searches for repeats, but in event records their places are known. A time
repeats the upper bytes of the one before it, and the last event with the same row and polarity
has most of the address. Looking only there is many times faster, for a file no larger.
"""

import struct
from typing import Any

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import as_strided

from evtools.core.columns import Array
from evtools.core.events import Events

# Linked blocks of up to 256 KiB, and the check byte of those settings.
_FRAME_HEADER = bytes.fromhex("04224d18 4050 77")
_STORED_BLOCK = 2**31
_RECORD_BYTES = 16
_MIN_MATCH = 4
_MAX_DISTANCE = 2**16 - 1
_N_SLOTS = 2**12


def can_compress(events: Events) -> bool:
    """A match is four bytes or more, so the times must agree in their upper four."""
    return len(events) > 2 and events.t[0] >> 32 == events.t[-1] >> 32


def compress(head: bytes, events: Events) -> bytes:
    """A frame of `head` and then the records of up to 16,384 events."""
    t, x, y, p = events.t, events.x, events.y, events.p
    # The first record and the second time go as they are, for the rest to refer to.
    stored = head + struct.pack("<qHHIq", t[0], x[0], y[0], int(p[0] > 0), t[1])
    block = np.empty(_RECORD_BYTES * len(events), np.uint8)
    n_bytes = _sequences(t, x, y, p, block)
    lengths = struct.pack("<I", _STORED_BLOCK | len(stored)), struct.pack("<I", n_bytes)
    return b"".join([_FRAME_HEADER, lengths[0], stored, lengths[1], block[:n_bytes].data, bytes(4)])


@njit(inline="always")
def _n_differing(a: Any, b: Any) -> Any:
    """How many low bytes it takes to cover every difference, of five at most."""
    bits = a ^ b
    return (bits > 0) + (bits >> 8 > 0) + (bits >> 16 > 0) + (bits >> 24 > 0) + (bits >> 32 > 0)


@njit(inline="always")
def _put(literal: Any, n_literal: Any, n_bytes: Any, distance: Any, at: Any, n: Any) -> Any:
    """A sequence for `n_bytes`: the low bytes of `literal`, then a match for the rest."""
    at[np.uint64(n)] = n_literal << 4 | n_bytes - n_literal - _MIN_MATCH | literal << 8
    at[np.uint64(n + 1 + n_literal)] = distance
    return n + 3 + n_literal


@njit(cache=True, nogil=True)
def _sequences(t: Array, x: Array, y: Array, p: Array, block: Array) -> int:
    """Encode each address from the second on, with the time that follows it."""
    at: Any = as_strided(block.view(np.int64), (len(block) - 7,), (1,))
    addresses = np.empty(len(t), np.int64)
    for index in range(len(t)):
        addresses[index] = np.int64(x[index]) | np.int64(y[index]) << 16 | (p[index] > 0) << 32
    latest = np.zeros(_N_SLOTS, np.uint16)
    n = 0
    for index in range(1, len(t) - 1):
        address, next_t = addresses[index], t[index + 1]
        slot = np.uint64((address >> 15 & _N_SLOTS - 2) | address >> 32)
        alike = latest[slot]
        latest[slot] = index
        if next_t == t[index]:
            n_new = _n_differing(address, addresses[index - 1])
            n = _put(address, n_new, _RECORD_BYTES, _RECORD_BYTES, at, n)
            continue
        n_new, n_time = _n_differing(address, addresses[alike]), _n_differing(next_t, t[index])
        distance = (index - alike) * _RECORD_BYTES
        if n_new <= 8 - _MIN_MATCH and distance <= _MAX_DISTANCE:
            n = _put(address, n_new, 8, distance, at, n)
            n = _put(next_t, n_time, 8, _RECORD_BYTES, at, n)
        else:
            at[n] = 8 + n_time << 4 | 8 - n_time - _MIN_MATCH
            at[n + 1] = address
            at[n + 9] = next_t
            at[n + 9 + n_time] = _RECORD_BYTES
            n += 11 + n_time
    # A block must end in literals.
    at[n] = 8 << 4
    at[n + 1] = addresses[-1]
    return n + 9
