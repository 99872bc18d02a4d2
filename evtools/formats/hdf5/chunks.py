"""Gzip datasets in HDF5, coded with isal outside the HDF5 library.

h5py runs one thread at a time through zlib. Chunks coded here are several times faster, use
all cores, and are plain gzip and shuffle to any other reader.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError
from numpy.typing import DTypeLike

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError

MAX_READ_BYTES = 2**30
# No codec packs real data this densely; a shape that claims it is damaged.
MAX_INFLATION = 100_000
_LEVEL = 1
_PROBE_BYTES = 2**22
_METADATA_CACHE_BYTES = 2**17
_SHUFFLE, _GZIP = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
_BLOSC = 32001
# A chunk's filter mask has a bit set for each filter that it skips. Shuffle comes first.
_SKIP_SHUFFLE = 1


class Chunk(NamedTuple):
    data: bytes
    shuffled: bool


@contextmanager
def create_file(path: Path) -> Iterator[h5py.File]:
    try:
        with _created(path) as file:
            yield file
    except (OSError, RuntimeError) as error:
        # HDF5 does not always pass on why a write failed, and one of our own shows it.
        with path.open("ab") as probe:
            probe.write(bytes(_PROBE_BYTES))
        raise OSError(str(error)) from error


@contextmanager
def _created(path: Path) -> Iterator[h5py.File]:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)
    # Nobody else knows this path yet, and many cluster file systems have no locks.
    access.set_file_locking(False, True)
    # Data that is held back is written by a finalizer, which cannot report a full disk.
    access.set_sieve_buf_size(0)
    if path.is_symlink():
        # HDF5's usual driver insists on the file's real name, which an unnamed file lacks.
        access.set_fapl_stdio()
    file = h5py.File(h5py.h5f.create(bytes(path), h5py.h5f.ACC_TRUNC, fapl=access))
    # Appending revisits only the newest index nodes, and a cached node takes ten times its size.
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = _METADATA_CACHE_BYTES
    file.id.set_mdc_config(cache)
    try:
        yield file
    except BaseException:
        # On a full disk closing fails too, and would hide the cause.
        with suppress(OSError, RuntimeError):
            file.close()
        raise
    file.close()


def compress(values: Array, shuffle: bool = False) -> Chunk:
    """One whole chunk. Safe on any thread."""
    data: Array = np.ascontiguousarray(values).reshape(-1)
    if shuffle and data.itemsize == 2:
        # Casts are vectorized, and a strided copy is not.
        halves = data.view("<u2")
        data = np.concatenate([halves, halves >> 8], dtype=np.uint8, casting="unsafe")
    elif shuffle:
        data = data.view(np.uint8).reshape(len(data), -1).T.copy()
    return Chunk(isal_zlib.compress(data.data, _LEVEL), shuffle)


class ChunkWriter:
    """A dataset that grows along its first axis by compressed chunks. Absent chunks are zero."""

    def __init__(
        self,
        group: h5py.Group,
        name: str,
        row_shape: tuple[int, ...],
        dtype: DTypeLike,
        chunk_shape: tuple[int, ...],
        shuffle: bool = False,
    ) -> None:
        self._id = group.create_dataset(
            name,
            shape=(0, *row_shape),
            maxshape=(None, *row_shape),
            dtype=dtype,
            chunks=chunk_shape,
            compression="gzip",
            compression_opts=_LEVEL,
            shuffle=shuffle,
        ).id
        self._row_shape = row_shape
        self._unshuffled_mask = _SKIP_SHUFFLE if shuffle else 0
        self.n_rows = 0

    def grow(self, n_rows: int) -> int:
        """Add rows, and return the index of the first new one."""
        self.n_rows += n_rows
        self._id.set_extent((self.n_rows, *self._row_shape))
        return self.n_rows - n_rows

    def write(self, chunk: Chunk, *corner: int) -> None:
        """Store the chunk that starts at these leading indices."""
        offsets = corner + (0,) * (1 + len(self._row_shape) - len(corner))
        mask = 0 if chunk.shuffled else self._unshuffled_mask
        self._id.write_direct_chunk(offsets, chunk.data, mask)


def _from_blosc(data: bytes, n_bytes: int) -> bytes:
    import blosc

    if not blosc.cbuffer_validate(data) or blosc.get_cbuffer_sizes(data)[0] != n_bytes:
        raise ValueError("its Blosc header is wrong")
    # Each call then has a context of its own, and our threads are the only ones.
    blosc.set_releasegil(True)
    blosc.set_nthreads(1)
    try:
        return bytes(blosc.decompress(data))
    except blosc.blosc_extension.error as error:
        raise ValueError(error) from error


class ChunkReader:
    """Rows of any dataset: decoded here if it is gzip or Blosc in whole rows, and else by h5py."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset = dataset
        self.name: str = dataset.name.lstrip("/")
        self.shape: tuple[int, ...] = dataset.shape
        self.dtype: np.dtype = dataset.dtype
        chunks = dataset.chunks
        self.chunk_rows: int = chunks[0] if chunks else 1
        settings = dataset.id.get_create_plist()
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if settings.get_external_count() or settings.get_layout() == h5py.h5d.VIRTUAL:
            raise InputError(f"{self.name} is kept in other files. Copy it into this one")
        if len(self) * self._row_bytes > MAX_INFLATION * dataset.file.id.get_filesize():
            raise LimitError(f"{self.name} claims the shape {self.shape}, far more than it stores")
        self._check_bytes(math.prod(chunks or ()) * self.dtype.itemsize)
        self._filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
        if not all(map(h5py.h5z.filter_avail, self._filters)):
            import hdf5plugin  # noqa: F401 (importing it registers Blosc, Zstd, LZ4 and more)
        self._direct = (
            self._filters in ([_GZIP], [_SHUFFLE, _GZIP], [_BLOSC])
            and chunks[1:] == self.shape[1:]
            and self.dtype.kind in "iuf"
        )

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        return self.fetch(start, len(self) if stop is None else stop)()

    def fetch(self, start: int, stop: int) -> Callable[[], Array]:
        """Take rows from the file now. The function returned decodes them, on any thread."""
        self._check_bytes((stop - start) * self._row_bytes)
        first = start - start % self.chunk_rows
        if self._direct and start < stop:
            # A chunk that was never written has nothing to fetch; h5py knows its fill value.
            with suppress(OSError, RuntimeError):
                rest = (0,) * (len(self.shape) - 1)
                stored = [
                    self._dataset.id.read_direct_chunk((row, *rest))
                    for row in range(first, stop, self.chunk_rows)
                ]
                return lambda: self._decode(stored)[start - first : stop - first]
        return partial(np.asarray, self._read_plainly(start, stop))

    def _read_plainly(self, start: int, stop: int) -> Array:
        stop = min(stop, len(self))
        if self.dtype.kind not in "biuf" or start >= stop:
            return self._dataset[start:stop]
        # Unlike slicing, this lets other threads run meanwhile.
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        stored = self._dataset.id.get_space()
        stored.select_hyperslab((start, *[0] * (values.ndim - 1)), values.shape)
        self._dataset.id.read(h5py.h5s.create_simple(values.shape), stored, values)
        return values

    def _check_bytes(self, n_bytes: int) -> None:
        if n_bytes > MAX_READ_BYTES:
            raise LimitError(
                f"{self.name} needs {n_bytes:,} bytes at once, and the limit is {MAX_READ_BYTES:,}"
            )

    def _decode(self, stored: list[tuple[int, bytes]]) -> Array:
        values = np.empty((len(stored), self.chunk_rows * math.prod(self.shape[1:])), self.dtype)
        for target, (skipped, data) in zip(values, stored, strict=True):
            applied = [code for bit, code in enumerate(self._filters) if not skipped >> bit & 1]
            try:
                if _GZIP in applied:
                    data = isal_zlib.decompress(data, bufsize=target.nbytes + 1)
                if _BLOSC in applied:
                    data = _from_blosc(data, target.nbytes)
                planes = np.frombuffer(data, np.uint8).reshape(target.itemsize, len(target))
            except (IsalError, ValueError) as error:  # type: ignore[misc]
                raise InputError(f"{self.name} has a damaged chunk ({error})") from error
            if _SHUFFLE in applied:
                for byte, plane in enumerate(planes):
                    target.view(np.uint8)[byte :: target.itemsize] = plane
            else:
                target.view(np.uint8)[:] = planes.reshape(-1)
        return values.reshape(-1, *self.shape[1:])
