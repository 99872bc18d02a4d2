"""A temporary file of numbers, which threads and worker processes read in any order.

Training reads each window hundreds of times. Inflating it would take longer than drawing it, and
most formats cannot seek at all.
"""

import os
import shutil
import tempfile
import weakref
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from evtools.core.columns import Array
from evtools.core.errors import OutputError


class Spool:
    """A growing column of numbers. It has no name, so even a killed process leaves nothing."""

    def __init__(self, dtype: DTypeLike) -> None:
        with tempfile.TemporaryFile() as file:
            self._own(os.dup(file.fileno()))
        self._dtype, self._n_bytes = np.dtype(dtype), 0

    def __getstate__(self) -> Any:
        return DupFd(self._descriptor), self._dtype

    def __setstate__(self, state: Any) -> None:
        self._own(state[0].detach())
        self._dtype = state[1]

    def __len__(self) -> int:
        return self._n_bytes // self._dtype.itemsize

    def append(self, values: Array) -> None:
        data = np.ascontiguousarray(values, self._dtype).reshape(-1).view(np.uint8)
        try:
            while len(data):
                n_written = os.pwrite(self._descriptor, data.data, self._n_bytes)
                self._n_bytes, data = self._n_bytes + n_written, data[n_written:]
        except OSError as error:
            raise _no_room(str(error.strerror)) from error

    def read(self, start: int, stop: int) -> Array:
        values = np.empty(stop - start, self._dtype)
        os.preadv(self._descriptor, [values.view(np.uint8).data], start * values.itemsize)
        return values

    def _own(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)


def check_room(n_bytes: int) -> None:
    if n_bytes > shutil.disk_usage(tempfile.gettempdir()).free:
        raise _no_room(f"{n_bytes / 1e9:.1f} GB more")


def _no_room(detail: str) -> OutputError:
    return OutputError(
        f"the pairs need a temporary file, which {tempfile.gettempdir()} cannot hold ({detail}). "
        "Set TMPDIR to a folder with room, or take fewer frames with --every"
    )
