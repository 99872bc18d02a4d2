"""Reading frames from a dataset that stacks them."""

import math
from collections.abc import Iterator

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import check_cells
from evtools.core.reader import Request
from evtools.core.samples import Frame
from evtools.formats.hdf5.chunks import ChunkReader

_BLOCK_BYTES = 2**26


def stacked_frames(
    dataset: h5py.Dataset, times: Array, request: Request, exposures: Array | None = None
) -> Iterator[Frame]:
    frames = ChunkReader(dataset)
    if len(frames.shape) not in (3, 4) or len(frames) != len(times):
        raise InputError(f"{frames.name}, of shape {frames.shape}, is not {len(times):,} frames")
    check_cells(frames.shape[1:])
    wanted = np.flatnonzero((request.start_us <= times) & (times < request.end_us)).tolist()
    frame_bytes = math.prod(frames.shape[1:]) * frames.dtype.itemsize
    most_frames = max(_BLOCK_BYTES // max(frame_bytes, 1), 1)
    block_start, block = -1, np.empty(0)
    for number in wanted:
        # A chunk may span many frames, and is decompressed once for all of them.
        if not 0 <= number - block_start < len(block):
            block_start = number
            chunk_end = number - number % frames.chunk_rows + frames.chunk_rows
            block = frames.read(number, min(chunk_end, wanted[-1] + 1, number + most_frames))
        pixels = np.atleast_3d(block[number - block_start])
        yield Frame(int(times[number]), pixels, 0 if exposures is None else int(exposures[number]))
