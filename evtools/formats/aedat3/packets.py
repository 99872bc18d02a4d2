"""Walking the packets, and decoding their change events.

A packet may hold one event or a whole recording, so it is handed on as runs: the whole records
that it has in each block.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.reader import Request, Surveyed
from evtools.core.source import Source
from evtools.formats.blocks import byte_blocks
from evtools.formats.room import filled

SPECIAL, POLARITY, FRAME, IMU6, IMU9 = range(5)
FRAME_HEADER_BYTES = 36
# Room for a 1920x1080 frame of four channels.
MAX_RECORD_BYTES = 2**24
_HEADER_BYTES = 28
# By type, where a type's records have one size.
_RECORD_BYTES = (8, 8, 0, 36, 48)
_RUN = np.dtype(
    [(name, np.int64) for name in ("type", "source", "stride", "time_at", "base_us", "start", "n")]
)


def walk(source: Source, request: Request, offset: int) -> Iterator[tuple[Array, Array]]:
    """Blocks of bytes, each with the runs in it."""
    # The packet under way: `n` is its records to come, and `start` the unused bytes after them.
    packet = np.zeros(1, _RUN)
    rest = np.empty(0, np.uint8)
    blocks = byte_blocks(source, request, offset)
    for block in blocks:
        data = np.concatenate([rest, block]) if len(rest) else block
        runs = np.empty(len(data) // _HEADER_BYTES + 1, _RUN)
        n_runs, n_read, is_sound = _find_runs(data, packet, runs)
        yield data, runs[:n_runs]
        rest, offset = data[n_read:], offset + n_read
        if is_sound:
            continue
        if rest.any() or any(later.any() for later in blocks):
            raise InputError(
                f"the packet at byte {offset:,} is damaged (its header makes no sense). "
                f"A copy of the first {offset:,} bytes reads up to there"
            )
        request.damage(f"ends in zero bytes, as after a crash, from byte {offset:,} on")
        return
    if (len(rest) or packet["n"] or packet["start"]) and not source.ended_early:
        request.damage(f"is cut short inside a packet, after byte {offset:,}")


def polarity_events(data: Array, runs: Array, flipped_height: int) -> tuple[Surveyed, int]:
    """The valid events, and the number of records that are all zeros."""
    room = Events.empty(runs["n"].sum())
    n_valid, n_blank = _decode(data, runs, *room.columns().values())
    events = filled(room, n_valid)
    if flipped_height:
        np.subtract(np.uint16(flipped_height - 1), events.y, out=events.y)
    return Surveyed.of(events), n_blank


@njit(cache=True, nogil=True)
def _word(data: Array, position: int) -> Any:
    at = np.uint64(position)
    low = np.int64(data[at]) | np.int64(data[at + np.uint64(1)]) << 8
    return low | np.int64(data[at + np.uint64(2)]) << 16 | np.int64(data[at + np.uint64(3)]) << 24


@njit(cache=True, nogil=True)
def _find_runs(data: Array, state: Array, runs: Array) -> tuple[int, int, bool]:
    """Return the runs found, the bytes used, and False if a damaged header comes next."""
    packet, n_runs, position = state[0], 0, 0
    while True:
        n_whole = min(packet.n, (len(data) - position) // max(packet.stride, 1))
        if n_whole:
            runs[n_runs] = packet
            runs[n_runs].start, runs[n_runs].n = position, n_whole
            n_runs, position = n_runs + 1, position + n_whole * packet.stride
            packet.n -= n_whole
        if packet.n:
            return n_runs, position, True
        n_unused = min(packet.start, len(data) - position)
        packet.start, position = packet.start - n_unused, position + n_unused
        if position + _HEADER_BYTES > len(data):
            return n_runs, position, True
        packet.type, packet.source = _word(data, position) & 0xFFFF, _word(data, position) >> 16
        packet.stride, packet.time_at = _word(data, position + 4), _word(data, position + 8)
        overflow, capacity = _word(data, position + 12), _word(data, position + 16)
        number, n_valid = _word(data, position + 20), _word(data, position + 24)
        fixed_size = _RECORD_BYTES[packet.type] if packet.type < len(_RECORD_BYTES) else 0
        least_size = FRAME_HEADER_BYTES if packet.type == FRAME else 8
        if not (
            max(least_size, packet.time_at + 4) <= packet.stride <= MAX_RECORD_BYTES
            and (fixed_size == 0 or (packet.stride == fixed_size and packet.time_at == 4))
            and n_valid <= number <= capacity < 2**31
            and overflow < 2**31
            and packet.type < 2**15
        ):
            return n_runs, position, False
        packet.base_us, packet.n = overflow << 31, number
        packet.start, position = (capacity - number) * packet.stride, position + _HEADER_BYTES


@njit(cache=True, nogil=True)
def _decode(data: Array, runs: Array, t: Array, x: Array, y: Array, p: Array) -> tuple[int, int]:
    n_valid = n_blank = 0
    for run in runs:
        words = data[run.start : run.start + 8 * run.n].view(np.uint32)
        run_t, run_x, run_y, run_p = t[n_valid:], x[n_valid:], y[n_valid:], p[n_valid:]
        base_us, n_records, marks = run.base_us, run.n, np.uint32(1)
        for index in range(n_records):
            marks = np.uint32(marks & words[2 * index])
        if not marks:
            is_valid = words[::2] & 1 == 1
            n_blank += (words.view(np.uint64) == 0).sum()
            words, n_records = words.view(np.uint64)[is_valid].view(np.uint32), is_valid.sum()
        # A loop for each width of column, so that the compiler picks wide vectors.
        for index in range(n_records):
            run_t[index] = base_us + words[2 * index + 1]
        for index in range(n_records):
            address = words[2 * index]
            run_x[index], run_y[index] = address >> 17, address >> 2 & 0x7FFF
            run_p[index] = (address & 2) - 1
        n_valid += n_records
    return n_valid, n_blank
