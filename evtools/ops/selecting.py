"""Keeping the events that a mask picks, several times as fast as indexing each column."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.ops.checks import plain_columns


def selected(events: Events, keep: Array) -> Events:
    """`events[keep]`, or `events` itself if nothing is lost."""
    if keep.shape != events.t.shape:
        raise ValueError("a mask must have one entry for each event")
    n_kept = int(np.count_nonzero(keep))
    if n_kept == len(events):
        return events
    if events.band is not None:
        return events[np.flatnonzero(keep)]
    kept = Events.empty(n_kept)
    _compact(keep, *plain_columns(events), kept.t, kept.x, kept.y, kept.p)
    return kept


@njit(cache=True, nogil=True)
def _compact(
    keep: Array, t: Array, x: Array, y: Array, p: Array, ts: Array, xs: Array, ys: Array, ps: Array
) -> None:
    # Every event is written, and the next one overwrites it if it is not kept: no branch to miss.
    row = n_kept = np.uint64(0)
    while n_kept < np.uint64(len(ts)):
        ts[n_kept], xs[n_kept], ys[n_kept], ps[n_kept] = t[row], x[row], y[row], p[row]
        n_kept += np.uint64(keep[row])
        row += np.uint64(1)
