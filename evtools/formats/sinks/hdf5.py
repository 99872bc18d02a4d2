"""Arrays as one gzip dataset, beside the table of windows."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from evtools.core.columns import Array
from evtools.formats.hdf5.chunks import Chunk, ChunkWriter, compress, create_file
from evtools.formats.sinks.base import Content, Sink

VERSION = 1
# A larger array is stored a channel at a time, which suits readers' caches.
_MAX_WHOLE_CELLS = 2**18


class Hdf5Sink(Sink):
    def __init__(self, path: Path, content: Content, resources: ExitStack) -> None:
        super().__init__(path, content, resources)
        shape = content.shape
        self._by_channel = len(shape) == 3 and math.prod(shape) > _MAX_WHOLE_CELLS
        chunk_shape = (1, 1, *shape[1:]) if self._by_channel else (1, *shape)
        self._file = resources.enter_context(create_file(path))
        self._file.attrs.update({"evtools_tensor_version": VERSION, **content.settings})
        self._dataset = ChunkWriter(self._file, content.name, shape, content.dtype, chunk_shape)

    def encode(self, number: int, array: Array) -> list[Chunk]:
        return [compress(part) for part in (array if self._by_channel else [array])]

    def encode_zeros(self, number: int) -> list[Chunk]:
        return []

    def write(self, encoded: list[Chunk]) -> None:
        row = self._dataset.grow(1)
        for channel, chunk in enumerate(encoded):
            self._dataset.write(chunk, row, channel)

    def finish(self, windows: Mapping[str, Array]) -> None:
        for name, column in windows.items():
            self._file[name] = column
