"""The fast way through LZ4 packets of events, for files that repay loading numba.

Events compress to sequences of a few bytes each. A decoder that expects those outruns the
library, and frees the interpreter for a whole batch. It takes only packets that are sound and laid
out as DV writes them, and leaves every other to the library and the FlatBuffers reader.
"""

from typing import Any

import lz4.frame
import numpy as np
from numba import njit
from numpy.lib.stride_tricks import as_strided

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.reader import Surveyed
from evtools.formats.aedat4 import container
from evtools.formats.aedat4.container import SLACK_BYTES, Run
from evtools.formats.aedat4.schema import EVENT, events_head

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
_RECORD_BYTES = EVENT.itemsize
# As four numbers, less the packet's length and its count of events.
_USUAL_HEAD = tuple((np.frombuffer(events_head(0), "<i8") - [32, 0, 0, 0]).tolist())
_U = np.uint64


follow_packets = njit(cache=True)(container.follow_packets)


def whole_events(run: Run, room: int) -> Surveyed | None:
    """The events of ordinary packets that inflate to `room` bytes at most, or else None."""
    content, events = np.empty(room + SLACK_BYTES, np.uint8), Events.empty(room // _RECORD_BYTES)
    n_events, in_order, x_max, y_max = _packets(
        run.data,
        run.starts,
        run.stops,
        _PLAIN_HEADERS,
        content,
        events.t,
        events.x,
        events.y,
        events.p,
    )
    return Surveyed(events[:n_events], in_order, (x_max + 1, y_max + 1)) if n_events > 0 else None


def inflate_lz4(run: Run, room: int) -> tuple[bytes, bool]:
    """The first frame as far as it goes, and whether it is whole and has no checksum to verify."""
    content = np.empty(room + SLACK_BYTES, np.uint8)
    n_bytes, is_sound = _frame(run.data, run.starts[0], run.stops[0], _PLAIN_HEADERS, content)
    return content[:n_bytes].tobytes(), is_sound


@njit(cache=True, nogil=True)
def _packets(
    source: Array,
    starts: Array,
    stops: Array,
    plain_headers: Array,
    content: Array,
    t: Array,
    x: Array,
    y: Array,
    p: Array,
) -> tuple[int, bool, int, int]:
    """Fill the columns; return their length or -1, whether they rise, and the top x and y."""
    halves = content[: len(content) // 8 * 8].view(np.int64)
    n_events = 0
    steps, x_max, y_max = 0, np.uint16(0), np.uint16(0)
    for number in range(len(starts)):
        n_bytes, is_sound = _frame(source, starts[number], stops[number], plain_headers, content)
        count = n_bytes // _RECORD_BYTES - 2
        if not is_sound or not 0 <= count <= len(t) - n_events or n_bytes % _RECORD_BYTES:
            return -1, False, 0, 0
        size_and_root, name, vtable, table = halves[0], halves[1], halves[2], halves[3]
        if (size_and_root - n_bytes, name, vtable, table - (count << 32)) != _USUAL_HEAD:
            return -1, False, 0, 0
        # A packet is split while it is still in the cache.
        for index in range(count):
            address, place = halves[_U(2 * index + 5)], _U(n_events + index)
            t[place], x[place], y[place] = halves[_U(2 * index + 4)], address, address >> 16
            p[place] = 1 if address >> 32 & 0xFF else -1
        for index in range(max(n_events, 1), n_events + count):
            steps |= -(t[_U(index)] < t[_U(index - 1)])
        for index in range(n_events, n_events + count):
            x_max, y_max = max(x_max, x[_U(index)]), max(y_max, y[_U(index)])
        n_events += count
    return n_events, steps == 0, int(x_max), int(y_max)


@njit(cache=True, nogil=True)
def _frame(source: Array, at: int, end: int, plain_headers: Array, data: Array) -> tuple[int, bool]:
    source8: Any = as_strided(source[:8].view(np.int64), (len(source) - 7,), (1,))
    header = source8[at] & 2**56 - 1
    flags, block_bytes = header >> 32 & 0xFF, 2**8 << 2 * (header >> 44 & 7)
    at += 15 if flags & _CONTENT_SIZE else 7
    filled, is_whole = 0, True
    while is_whole and at + 4 <= end:
        word = source8[at] & 0xFFFFFFFF
        if word == 0:
            return filled, header in plain_headers
        at, stop = at + 4, at + 4 + word % _STORED_BLOCK
        limit = min(filled + block_bytes, len(data) - SLACK_BYTES)
        if word >= _STORED_BLOCK:
            n_bytes = min(min(stop, end) - at, limit - filled)
            for offset in range(n_bytes):
                data[_U(filled + offset)] = source[_U(at + offset)]
            filled, is_whole = filled + n_bytes, at + n_bytes == stop
        else:
            floor = filled if flags & _INDEPENDENT else 0
            filled, is_whole = _block(source, at, min(stop, end), data, filled, floor, limit)
        is_whole &= stop - at <= block_bytes
        at = stop + (4 if flags & _BLOCK_CHECKSUMS else 0)
    return filled, False


@njit(cache=True, nogil=True)
def _block(
    source: Array, start: int, end: int, data: Array, filled: int, floor: int, limit: int
) -> tuple[int, bool]:
    """Decode up to `limit`, with matches back to `floor`. Tell how far, and if all went well."""
    source8: Any = as_strided(source[:8].view(np.uint64), (len(source) - 7,), (1,))
    data8: Any = as_strided(data[:8].view(np.uint64), (len(data) - 7,), (1,))
    at: Any = _U(start)
    to: Any = _U(filled)
    last_at, last_to = _U(max(end - 20, 0)), _U(max(limit - 40, 0))
    while True:
        # Short sequences, far from either end.
        while at < last_at and to < last_to:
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
