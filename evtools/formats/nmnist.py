"""N-MNIST and N-Caltech101: x, y, then a polarity bit and 23 bits of time, with no header.

These files are tiny, so they are read without a kernel.
"""

from collections.abc import Iterator

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events, to_signs
from evtools.core.reader import Device, Hints, Reader, Request
from evtools.core.source import Source
from evtools.formats.blocks import record_blocks

# The word is y, polarity and time.
_RECORD = np.dtype([("x", "u1"), ("word", ">u4")])
# A record in the row past the ATIS sensor's last is no event, and delays all that follow.
_OVERFLOW_ROW = 240
_OVERFLOW_US = 2**13
_CHECKED_BYTES = 256 * _RECORD.itemsize


class NmnistReader(Reader):
    format = "nmnist"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        if flaw := self._flaw(source.head(_CHECKED_BYTES)):
            raise InputError(
                f"has the name of an N-MNIST file, but {flaw}. It is not a recording that "
                "evtools reads"
            )
        self.devices = [Device(None)]

    def _flaw(self, head: bytes) -> str | None:
        """The format has no mark, so only the events can show that a file is something else."""
        if len(head) < _RECORD.itemsize:
            return "is shorter than one event"
        events, _ = _decode(np.frombuffer(head, _RECORD, len(head) // _RECORD.itemsize), 0)
        falls = events.t[:-1] - events.t[1:]
        if (n_falls := np.count_nonzero(falls > 0)) > 1 and (
            3 * n_falls > len(events)
            or 16 * np.count_nonzero(falls > self.max_disorder_us) > len(events)
        ):
            return "its times are not in order"
        if max(head[1 :: _RECORD.itemsize]) > _OVERFLOW_ROW:
            return f"it has rows past {_OVERFLOW_ROW}"
        return None

    def may_hold(self, kind: type) -> bool:
        return kind is Events

    def packets(self, request: Request) -> Iterator[Events]:
        if Events not in request.kinds:
            return
        delay_us = 0
        for records in record_blocks(self.source, request, 0, _RECORD):
            events, delay_us = _decode(records, delay_us)
            yield events


def _decode(records: Array, delay_us: int) -> tuple[Events, int]:
    """The events, and the delay that overflows have added up to by their end."""
    words = records["word"].astype(np.uint32)
    events = Events.unchecked(
        t=(words & 0x7FFFFF).astype(np.int64),
        x=records["x"].astype(np.uint16),
        y=(words >> 24).astype(np.uint16),
        p=to_signs(words & 0x800000 != 0),
    )
    is_overflow = events.y == _OVERFLOW_ROW
    if not delay_us and not np.count_nonzero(is_overflow):
        return events, 0
    delays_us = delay_us + _OVERFLOW_US * is_overflow.cumsum()
    events.t[:] += delays_us
    return events[~is_overflow], int(delays_us[-1])
