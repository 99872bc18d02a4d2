"""Writing Prophesee DAT."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numba import njit

from evtools.core.columns import Array, rebatch
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.parallel import ordered_map
from evtools.core.track import Track
from evtools.formats.blocks import MIN_HOLE_BYTES
from evtools.formats.clock import CLOCK_RANGE_US
from evtools.formats.prophesee.writing import BATCH_EVENTS, check_times, header_lines

_CHANGE_EVENTS, _RECORD_BYTES = 12, 8
# This many records of zeros in a row read as the hole that a crash leaves.
_HOLE_RECORDS = MIN_HOLE_BYTES // _RECORD_BYTES


def write(file: BinaryIO, tracks: Sequence[Track]) -> None:
    (track,) = tracks
    size = track.size()
    sides = [f"Height {size[1]}", f"Width {size[0]}"] if size else []
    file.write(header_lines(["Data file containing CD events.", "Version 2", *sides]))
    file.write(bytes([_CHANGE_EVENTS, _RECORD_BYTES]))
    for records in ordered_map(_records, _checked(track), track.threads):
        file.write(records.data)


def _checked(track: Track) -> Iterator[Events]:
    n_zeros = 0
    for events in rebatch(track.events(), BATCH_EVENTS):
        check_times(track, "DAT", int(events.t[0]), int(events.t[-1]), CLOCK_RANGE_US)
        if events.t[0] == 0:
            at_zero = _records(events[: events.t.searchsorted(1)])
            edges = np.r_[-1 - n_zeros, np.flatnonzero(at_zero), len(at_zero)]
            runs = np.diff(edges) - 1
            n_zeros = runs[-1]
            if runs.max() >= _HOLE_RECORDS:
                raise InputError(
                    f"{track.source}: has {runs.max():,} OFF events in a row at x=0, y=0 and time "
                    "0, which DAT stores as zeros and so like a damaged file. Thin them with "
                    "--refractory in `evtools filter`, or write another format"
                )
        yield events


def _records(events: Events) -> Array:
    records = np.empty(len(events), np.uint64)
    _join(events.t, events.x, events.y, events.p, records)
    return records


@njit(cache=True, nogil=True)
def _join(t: Array, x: Array, y: Array, p: Array, records: Array) -> None:
    for index in range(len(records)):
        address = np.uint32(x[index] | np.uint32(y[index]) << 14 | np.uint32(p[index] > 0) << 28)
        records[index] = np.uint64(address) << np.uint64(32) | np.uint64(t[index])
