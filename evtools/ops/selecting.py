"""Keeping some of a chunk's events and looking up their pixels, several times as fast as NumPy."""

import numpy as np
from numba import njit

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.ops.checks import kernel_columns, plain_columns

_EIGHT_KEPT = np.uint64(0x0101010101010101)


def room_for_rows(n_events: int) -> Array:
    return np.empty(n_events, np.uint32 if n_events <= 2**32 else np.uint64)


def rows_of(mask: Array) -> Array:
    rows = room_for_rows(len(mask))
    return rows[: _list_rows(mask, rows)]


def taken(events: Events, rows: Array) -> Events:
    """The events at the ascending rows that a kernel listed; `events` itself if those are all."""
    if len(rows) == len(events):
        return events
    if events.band is not None:
        return events[rows]
    kept = Events.empty(len(rows))
    _gather(rows, *plain_columns(events), kept.t, kept.x, kept.y, kept.p)
    return kept


def looked_up(events: Events, table: Array) -> tuple[Array, Array]:
    """The two numbers at each event's pixel, in a contiguous (height, width, 2) uint16 table."""
    _, x, y, _ = kernel_columns(events, table.shape[1::-1])
    found = np.empty_like(x), np.empty_like(y)
    _look_up(x, y, table.reshape(len(table), -1), *found)
    return found


@njit(cache=True, nogil=True)
def _look_up(x: Array, y: Array, pairs: Array, new_x: Array, new_y: Array) -> None:
    for i in range(len(x)):
        row, column = y[i], np.uint64(2) * x[i]
        new_x[i], new_y[i] = pairs[row, column], pairs[row, column + np.uint64(1)]


@njit(cache=True, nogil=True)
def _list_rows(mask: Array, rows: Array) -> int:
    # Every row is written, and the next overwrites it if it is not kept: no branch to mispredict.
    n_kept = np.uint64(0)
    words = mask[: len(mask) // 8 * 8].view(np.uint64)
    for i, word in enumerate(words):
        if word == _EIGHT_KEPT:
            for j in range(8):
                rows[n_kept + np.uint64(j)] = 8 * i + j
            n_kept += np.uint64(8)
        else:
            for j in range(8):
                rows[n_kept] = 8 * i + j
                n_kept += word >> np.uint64(8 * j) & np.uint64(1)
    for i in range(8 * len(words), len(mask)):
        rows[n_kept] = i
        n_kept += np.uint64(mask[i])
    return int(n_kept)


@njit(cache=True, nogil=True)
def _gather(
    rows: Array, t: Array, x: Array, y: Array, p: Array, ts: Array, xs: Array, ys: Array, ps: Array
) -> None:
    # Stores set the pace, so four narrow values go out as one little-endian word.
    n_grouped = len(rows) // 4 * 4
    x_words, y_words = xs[:n_grouped].view(np.uint64), ys[:n_grouped].view(np.uint64)
    p_words, q = ps[:n_grouped].view(np.uint32), p.view(np.uint8)
    for i in range(len(x_words)):
        a, b, c, d = rows[4 * i], rows[4 * i + 1], rows[4 * i + 2], rows[4 * i + 3]
        ts[4 * i], ts[4 * i + 1], ts[4 * i + 2], ts[4 * i + 3] = t[a], t[b], t[c], t[d]
        x_words[i] = x[a] | x[b] << 16 | x[c] << 32 | x[d] << 48
        y_words[i] = y[a] | y[b] << 16 | y[c] << 32 | y[d] << 48
        p_words[i] = q[a] | q[b] << 8 | q[c] << 16 | q[d] << 24
    for i in range(n_grouped, len(rows)):
        ts[i], xs[i], ys[i], ps[i] = t[rows[i]], x[rows[i]], y[rows[i]], p[rows[i]]
