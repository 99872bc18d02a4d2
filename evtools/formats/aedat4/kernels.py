"""The fast way through LZ4 packets of events, for files that repay loading numba.

Events compress to sequences of a few bytes each. A decoder that expects those outruns the
library, and frees the interpreter for a whole batch.
"""

from typing import Any

import lz4.frame
import numpy as np
from numba import njit
from numpy.lib.stride_tricks import as_strided

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.reader import Surveyed
from evtools.formats.aedat4.flatbuffer import Buffers

# Copies go eight bytes at a time, and may run this far past their end.
_SLACK = 64
_STORED_BLOCK = 2**31
_INDEPENDENT, _BLOCK_CHECKSUMS, _CONTENT_SIZE = 0x20, 0x10, 0x08
# The seven-byte headers of frames with no checksum and no size, which is how DV writes them.
_PLAIN_HEADERS = np.array(
    [
        int.from_bytes(
            lz4.frame.LZ4FrameCompressor(block_size=size, block_linked=linked).begin(), "little"
        )
        for size in range(4, 8)
        for linked in (False, True)
    ]
)
_U = np.uint64


def inflate_lz4(payloads: list[memoryview], room: int) -> Buffers:
    """Each frame as far as it goes. It is sound if it is whole, and has no checksum to verify."""
    source = np.frombuffer(b"".join([*payloads, bytes(_SLACK)]), np.uint8)
    edges = np.cumsum([0, *map(len, payloads)])
    data, sound = np.empty(room + _SLACK, np.uint8), np.zeros(len(payloads), bool)
    stops = _frames(source, edges, _PLAIN_HEADERS, data, sound)
    return Buffers(data, stops[:-1], stops[1:], sound)


def split_events(data: Array, starts: Array, counts: Array) -> Surveyed:
    events = Events.empty(int(counts.sum()))
    # As one type of array, whoever made it, so that one kernel is compiled.
    data = data.view()
    data.flags.writeable = False
    in_order, x_max, y_max = _split(data, starts, counts, events.t, events.x, events.y, events.p)
    return Surveyed(events, in_order, (x_max + 1, y_max + 1))


@njit(cache=True, nogil=True)
def _frames(source: Array, edges: Array, plain_headers: Array, data: Array, sound: Array) -> Array:
    source8: Any = as_strided(source[:8].view(np.int64), (len(source) - 7,), (1,))
    stops = np.zeros(len(edges), np.int64)
    for number in range(len(sound)):
        at, end, first = edges[number], edges[number + 1], stops[number]
        header = source8[at] & 2**56 - 1
        flags, block_bytes = header >> 32 & 0xFF, 2**8 << 2 * (header >> 44 & 7)
        at += 15 if flags & _CONTENT_SIZE else 7
        filled, is_whole = first, True
        while is_whole and at + 4 <= end:
            word = source8[at] & 0xFFFFFFFF
            if word == 0:
                sound[number] = header in plain_headers
                break
            at, stop = at + 4, at + 4 + word % _STORED_BLOCK
            limit = min(filled + block_bytes, len(data) - _SLACK)
            if word >= _STORED_BLOCK:
                n_bytes = min(min(stop, end) - at, limit - filled)
                for offset in range(n_bytes):
                    data[_U(filled + offset)] = source[_U(at + offset)]
                filled, is_whole = filled + n_bytes, at + n_bytes == stop
            else:
                floor = filled if flags & _INDEPENDENT else first
                filled, is_whole = _block(source, at, min(stop, end), data, filled, floor, limit)
            is_whole &= stop - at <= block_bytes
            at = stop + (4 if flags & _BLOCK_CHECKSUMS else 0)
        stops[number + 1] = filled
    return stops


@njit(cache=True, nogil=True)
def _block(
    source: Array, start: int, end: int, data: Array, filled: int, floor: int, limit: int
) -> tuple[int, bool]:
    """Decode up to `limit`, with matches back to `floor`. Tell how far, and if all went well."""
    source8: Any = as_strided(source[:8].view(np.uint64), (len(source) - 7,), (1,))
    data8: Any = as_strided(data[:8].view(np.uint64), (len(data) - 7,), (1,))
    at: Any = _U(start)
    to: Any = _U(filled)
    while True:
        # Short sequences, in a stretch too short to reach either end.
        for _ in range(min((end - np.int64(at)) // 11, (limit - np.int64(to)) // 24) - 1):
            token = _U(source[at])
            n_literal, n_match = token >> _U(4), (token & _U(15)) + _U(4)
            distance = _U(np.uint16(source8[at + n_literal + _U(1)]))
            match = to + n_literal - distance
            if n_literal > _U(8) or distance < _U(8) or np.int64(match) < floor:
                break
            data8[to] = source8[at + _U(1)]
            data8[to + n_literal] = data8[match]
            if n_match > _U(8):
                if n_match > _U(16):
                    break
                data8[to + n_literal + _U(8)] = data8[match + _U(8)]
            at += n_literal + _U(3)
            to += n_literal + n_match
        else:
            if end - np.int64(at) >= 22 and limit - np.int64(to) >= 48:
                continue

        # One sequence of any kind.
        here, filled = int(np.int64(at)), int(np.int64(to))
        if here >= end:
            return filled, False
        lengths = np.int64(source[here])
        length, here = _length(lengths >> 4, source, here + 1, end)
        n_copied = min(length, end - here, limit - filled)
        for offset in range(0, n_copied, 8):
            data8[filled + offset] = source8[here + offset]
        here, filled = here + n_copied, filled + n_copied
        if n_copied < length or here + 2 > end:
            return filled, n_copied == length >= 5 and here == end
        back = np.int64(source[here]) | np.int64(source[here + 1]) << 8
        length, here = _length(lengths & 15, source, here + 2, end)
        if not 0 < back <= filled - floor or filled + length + 4 > limit:
            return filled, False
        for index in range(filled, filled + length + 4):
            data[_U(index)] = data[_U(index - back)]
        at, to = _U(here), _U(filled + length + 4)


@njit(cache=True, nogil=True)
def _length(length: int, source: Array, at: int, end: int) -> tuple[int, int]:
    """A length from its four bits and the bytes that may continue it, and the position after."""
    goes_on = length == 15
    while goes_on and at < end:
        length, goes_on, at = length + source[at], source[at] == 255, at + 1
    return length, at


@njit(cache=True, nogil=True)
def _split(
    data: Array, starts: Array, counts: Array, t: Array, x: Array, y: Array, p: Array
) -> tuple[bool, int, int]:
    first = 0
    for number in range(len(starts)):
        start, count = starts[number], counts[number]
        if count:
            halves = data[start : start + 16 * count].view(np.int64)
            for index in range(count):
                address, place = halves[2 * index + 1], _U(first + index)
                t[place], x[place], y[place] = halves[2 * index], address, address >> 16
                p[place] = 1 if address >> 32 & 0xFF else -1
        first += count
    in_order, x_max, y_max = True, np.uint16(0), np.uint16(0)
    for index in range(len(t) - 1):
        in_order &= t[index] <= t[index + 1]
    for index in range(len(t)):
        x_max, y_max = max(x_max, x[index]), max(y_max, y[index])
    return in_order, int(x_max), int(y_max)
