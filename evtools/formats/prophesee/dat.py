"""Prophesee DAT: a 32-bit time and a 32-bit address per record."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.parallel import batches, ordered_map
from evtools.core.reader import Device, Hints, Packet, Reader, Request, Surveyed
from evtools.core.samples import Triggers
from evtools.core.source import Source
from evtools.formats.blocks import record_blocks
from evtools.formats.clock import CLOCK_RANGE_US, Unwrapper
from evtools.formats.prophesee.header import read_header

_KIND_OF_TYPE: dict[int, type] = {0: Events, 12: Events, 14: Triggers}
# Bits of x, of y and of polarity, from bit 0 up.
_LAYOUT = (14, 14, 4)
_LAYOUT_BEFORE_VERSION_2 = (9, 8, 1)
# One block is split in less time than it takes to hand it to a thread.
_BLOCKS_A_JOB = 2
_TILE_RECORDS = 1024


class DatReader(Reader):
    format = "dat"
    clock_range_us = CLOCK_RANGE_US

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        header = read_header(source)
        if header.following[0] not in _KIND_OF_TYPE:
            raise InputError(
                f"holds DAT records of type {header.following[0]}, which are neither change "
                "events nor triggers. Use the file that ends in _td.dat or _cd.dat"
            )
        self._kind = _KIND_OF_TYPE[header.following[0]]
        self._offset = header.length + len(header.following)
        self._layout = _LAYOUT_BEFORE_VERSION_2 if header.integer("version") in (0, 1) else _LAYOUT
        width, height = header.integer("width"), header.integer("height")
        self.origin_us = header.origin_us
        self.devices = [Device((width, height) if width and height else None, (), header.fields)]

    def may_hold(self, kind: type) -> bool:
        return kind is self._kind

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        if self._kind not in request.kinds:
            return
        unwrap = Unwrapper(self.max_disorder_us)
        blocks = record_blocks(self.source, request, self._offset, "<u8")
        if self._kind is Triggers:
            for records in blocks:
                t = unwrap(records.view("<u4")[::2])
                yield Triggers.from_edges(t, records >> 32 & 0xF, records >> 58)
            return
        jobs = batches(blocks, lambda block: 1, _BLOCKS_A_JOB)
        for events, in_order, extent in ordered_map(self._decode, jobs, request.threads):
            t = events.t
            if in_order and unwrap.stored_us <= t[0] and t[-1] - unwrap.stored_us < 2**31:
                # Times that only rise, and by under half the range, hold no rollover.
                unwrap.stored_us = int(t[-1])
                if unwrap.wrapped_us:
                    t += unwrap.wrapped_us
            else:
                t[:], in_order = unwrap(t), False
            yield Surveyed(events, in_order, extent)

    def _decode(self, blocks: list[Array]) -> Surveyed:
        """Events with their times as stored."""
        events = Events.empty(sum(map(len, blocks)))
        first, in_order, width, height = 0, True, 0, 0
        for records in blocks:
            rises, x_max, y_max = _split(
                records, *self._layout, first, events.t, events.x, events.y, events.p
            )
            first, in_order = first + len(records), in_order and rises
            width, height = max(width, x_max + 1), max(height, y_max + 1)
        return Surveyed(events, in_order, (width, height))


@njit(cache=True, nogil=True)
def _split(
    records: Array,
    x_bits: int,
    y_bits: int,
    p_bits: int,
    first: int,
    t: Array,
    x: Array,
    y: Array,
    p: Array,
) -> tuple[bool, int, int]:
    """Fill the columns from `first` on; return whether the times rise, and the top x and y."""
    x_mask, y_mask = np.uint16((1 << x_bits) - 1), np.uint16((1 << y_bits) - 1)
    p_mask = np.uint32((1 << p_bits) - 1 << x_bits + y_bits)
    addresses = np.empty(_TILE_RECORDS, np.uint32)
    steps, x_max, y_max = 0, np.uint16(0), np.uint16(0)
    for tile in range(0, len(records), _TILE_RECORDS):
        start, length = first + tile, min(_TILE_RECORDS, len(records) - tile)
        # A loop for each width of column, so that the compiler picks wide vectors.
        for offset in range(length):
            record = records[np.uint64(tile + offset)]
            t[np.uint64(start + offset)] = np.uint32(record)
            addresses[offset] = record >> np.uint64(32)
        for index in range(max(start, 1), start + length):
            steps |= t[np.uint64(index)] - t[np.uint64(index - 1)]
        for offset in range(length):
            column = np.uint16(np.uint16(addresses[offset]) & x_mask)
            row = np.uint16(np.uint16(addresses[offset] >> (x_bits & 15)) & y_mask)
            x[np.uint64(start + offset)], y[np.uint64(start + offset)] = column, row
            x_max, y_max = max(x_max, column), max(y_max, row)
        for offset in range(length):
            p[np.uint64(start + offset)] = 1 if np.uint32(addresses[offset] & p_mask) else -1
    return steps >= 0, int(x_max), int(y_max)
