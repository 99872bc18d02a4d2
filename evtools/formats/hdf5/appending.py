"""Appending rows to many gzip datasets, with the compression on threads."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.parallel import ordered_map
from evtools.formats.hdf5.chunks import Chunk, ChunkWriter, compress

# Small enough that a training window costs little more to read than its own events.
CHUNK_ROWS = 2**14
BATCH_ROWS = 16 * CHUNK_ROWS
# Above this many events per microsecond, times repeat whole, and shuffling hides that from gzip.
_REPEATING_TIMES = 2


class _Leaf(NamedTuple):
    """Compressed rows that continue a dataset."""

    path: str
    template: Array
    n_rows: int
    chunk_rows: int
    chunks: list[Chunk]


class Appender:
    def __init__(self, group: h5py.Group) -> None:
        self._group = group
        self._datasets: dict[str, ChunkWriter] = {}

    def append_all(self, batches: Iterable[Mapping[str, Array]], threads: int) -> None:
        """Each batch has rows by path. All but a path's last fill whole chunks; a frame is one."""
        for leaves in ordered_map(_compress_batch, batches, threads):
            for leaf in leaves:
                self._append(*leaf)

    def _append(
        self, path: str, template: Array, n_rows: int, chunk_rows: int, chunks: list[Chunk]
    ) -> None:
        if path not in self._datasets:
            row_shape = template.shape[1:]
            self._datasets[path] = ChunkWriter(
                self._group,
                path,
                row_shape,
                template.dtype,
                chunk_shape=(chunk_rows, *row_shape),
                shuffle=template.itemsize > 1,
            )
        dataset = self._datasets[path]
        first_row = dataset.grow(n_rows)
        for number, chunk in enumerate(chunks):
            dataset.write(chunk, first_row + number * chunk_rows)


def _compress_batch(batch: Mapping[str, Array]) -> list[_Leaf]:
    return [_compress_leaf(path, values) for path, values in batch.items()]


def _compress_leaf(path: str, values: Array) -> _Leaf:
    chunk_rows = 1 if values.ndim > 2 else CHUNK_ROWS
    chunks = []
    is_seconds = path.endswith("/ts")
    for start in range(0, len(values), chunk_rows):
        rows = values[start : start + chunk_rows]
        repeating = is_seconds and len(rows) > _REPEATING_TIMES * 1e6 * (rows[-1] - rows[0])
        if len(rows) < chunk_rows:
            padding = np.zeros((chunk_rows - len(rows), *rows.shape[1:]), rows.dtype)
            rows = np.concatenate([rows, padding])
        chunks.append(compress(rows, shuffle=rows.itemsize > 1 and not repeating))
    return _Leaf(path, values[:0].copy(), len(values), chunk_rows, chunks)
