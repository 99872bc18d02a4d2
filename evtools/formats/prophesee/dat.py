"""Prophesee DAT: a 32-bit time and a 32-bit address per record."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.reader import Device, Hints, Packet, Reader, Request
from evtools.core.samples import Triggers
from evtools.core.source import Source
from evtools.formats.blocks import record_blocks
from evtools.formats.prophesee.header import read_header

_KIND_OF_TYPE: dict[int, type] = {0: Events, 12: Events, 14: Triggers}
_CLOCK_RANGE = 2**32
# Bits of x, of y and of polarity, from bit 0 up.
_LAYOUT = (14, 14, 4)
_LAYOUT_BEFORE_VERSION_2 = (9, 8, 1)


class DatReader(Reader):
    format = "dat"
    clock_range_us = _CLOCK_RANGE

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
        previous_us = 0
        for records in record_blocks(self.source, request, self._offset, "<u8"):
            events = Events.empty(len(records))
            previous_us = _unwrap(records, previous_us, self.max_disorder_us, events.t)
            if self._kind is Triggers:
                yield Triggers.from_edges(events.t, records >> 32 & 0xF, records >> 58)
            else:
                _split(records, *self._layout, events.x, events.y, events.p)
                yield events


@njit(cache=True, nogil=True)
def _unwrap(records: Array, previous_us: int, jitter_us: int, t: Array) -> int:
    stored = previous_us % _CLOCK_RANGE
    wrapped = previous_us - stored
    for index in range(len(records)):
        step: Any = np.int64(np.uint32(records[index])) - stored
        stored += step
        if abs(step) >= _CLOCK_RANGE // 2:
            if step < 0:
                wrapped += _CLOCK_RANGE
            elif wrapped and step >= _CLOCK_RANGE - jitter_us:
                # A late event from just before the wrap, not a pause of 71 minutes.
                wrapped -= _CLOCK_RANGE
        t[index] = wrapped + stored
    return wrapped + stored


@njit(cache=True, nogil=True)
def _split(
    records: Array, x_bits: int, y_bits: int, p_bits: int, x: Array, y: Array, p: Array
) -> None:
    for index in range(len(records)):
        address = np.int64(records[index] >> np.uint64(32))
        x[index] = address & ((1 << x_bits) - 1)
        y[index] = address >> x_bits & ((1 << y_bits) - 1)
        p[index] = 1 if address >> (x_bits + y_bits) & ((1 << p_bits) - 1) else -1
