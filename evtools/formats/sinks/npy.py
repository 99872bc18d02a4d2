"""Arrays as one NumPy file."""

import math
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.formats.sinks.base import Content, Sink


class NpySink(Sink):
    def __init__(self, path: Path, content: Content, resources: ExitStack) -> None:
        super().__init__(path, content, resources)
        self._file = resources.enter_context(path.open("wb"))
        self._lock = threading.Lock()
        self._array_bytes = math.prod(content.shape) * np.dtype(content.dtype).itemsize
        # NumPy pads the header so that the first axis can grow without moving the data.
        self._write_header(0)
        self._data_start = self._file.tell()

    def encode(self, number: int, array: Array) -> None:
        with self._lock:
            self._file.seek(self._data_start + number * self._array_bytes)
            self._file.write(array.data)

    def encode_zeros(self, number: int) -> None:
        """A gap in a file reads as zeros."""

    def finish(self, windows: Mapping[str, Array]) -> None:
        n_windows = len(windows["t_start"])
        self._file.truncate(self._data_start + n_windows * self._array_bytes)
        self._write_header(n_windows)

    def _write_header(self, n_windows: int) -> None:
        header = {
            "descr": np.dtype(self.content.dtype).str,
            "fortran_order": False,
            "shape": (n_windows, *map(int, self.content.shape)),
        }
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(self._file, header)
