"""Prophesee DAT: a 32-bit time and a 32-bit address per record."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.reader import Device, Hints, Packet, Reader, Request
from evtools.core.samples import Triggers
from evtools.core.source import Source
from evtools.formats.blocks import record_blocks
from evtools.formats.clock import CLOCK_RANGE_US, Unwrapper
from evtools.formats.prophesee.header import read_header

_KIND_OF_TYPE: dict[int, type] = {0: Events, 12: Events, 14: Triggers}
# Bits of x, of y and of polarity, from bit 0 up.
_LAYOUT = (14, 14, 4)
_LAYOUT_BEFORE_VERSION_2 = (9, 8, 1)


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
        self.devices = [Device((width, height) if width and height else None, (), header.fields)]

    def packets(self, request: Request) -> Iterator[Packet]:
        if self._kind not in request.kinds:
            return
        unwrap = Unwrapper(self.max_disorder_us)
        for records in record_blocks(self.source, request, self._offset, "<u8"):
            t = unwrap(records.view("<u4")[::2])
            if self._kind is Triggers:
                yield Triggers.from_edges(t, records >> 32 & 0xF, records >> 58)
            else:
                room = Events.empty(len(records))
                _split(records, *self._layout, room.x, room.y, room.p)
                yield Events.unchecked(t=t, x=room.x, y=room.y, p=room.p)


@njit(cache=True, nogil=True)
def _split(
    records: Array, x_bits: int, y_bits: int, p_bits: int, x: Array, y: Array, p: Array
) -> None:
    for index in range(len(records)):
        address = np.int64(records[index] >> np.uint64(32))
        x[index] = address & ((1 << x_bits) - 1)
        y[index] = address >> x_bits & ((1 << y_bits) - 1)
        p[index] = 1 if address >> (x_bits + y_bits) & ((1 << p_bits) - 1) else -1
