"""The bytes or the fixed-size records that follow a header, a block at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.reader import Request
from evtools.core.source import Source
from evtools.core.stdout import FAILURE_MARK, PRODUCER_FAILED

# Small enough that a block and its events stay in the processor's cache.
BLOCK_BYTES = 2**19
# A record of zeros is a valid event, but no camera repeats one for this long.
MIN_HOLE_BYTES = 512
_MARK_BYTES = len(FAILURE_MARK) // 2


def byte_blocks(
    source: Source, request: Request, offset: int = 0, multiple: int = 1
) -> Iterator[Array]:
    """Fresh uint8 arrays from `offset` on. All but the last have a multiple of `multiple` bytes."""
    length = max(BLOCK_BYTES - BLOCK_BYTES % multiple, multiple)
    with source.open(request.last) as file:
        file.read(offset)
        n_bytes = length
        while n_bytes == length:
            block = np.empty(length, np.uint8)
            n_bytes = file.readinto(block.data)  # type: ignore[attr-defined]
            request.advance(source.fraction(file))
            # Half, since the mark may lie across two blocks.
            if block[:n_bytes][-_MARK_BYTES:].tobytes() == FAILURE_MARK[:_MARK_BYTES]:
                raise InputError(PRODUCER_FAILED)
            if n_bytes:
                yield block[:n_bytes]
    if source.ended_early:
        request.damage("is cut short inside its compressed data")


def record_blocks(
    source: Source, request: Request, offset: int, record_type: DTypeLike
) -> Iterator[Array]:
    """The whole records from `offset` on, without the runs of zeros that a crash leaves."""
    size = np.dtype(record_type).itemsize
    n_zeros = n_spare = 0
    for block in byte_blocks(source, request, offset, size):
        n_spare = len(block) % size
        for piece in _data_and_zeros(block[: len(block) - n_spare], size, n_zeros > 0):
            if isinstance(piece, int):
                n_zeros += piece
                continue
            if n_zeros >= MIN_HOLE_BYTES:
                request.damage(f"has {n_zeros:,} zero bytes at byte {offset:,}, which are left out")
            elif n_zeros:
                yield np.zeros(n_zeros, np.uint8).view(record_type)
            offset += n_zeros + len(piece)
            n_zeros = 0
            yield piece.view(record_type)
    if n_zeros + n_spare >= MIN_HOLE_BYTES:
        request.damage(
            f"ends in {n_zeros + n_spare:,} zero bytes, as after a crash, from byte {offset:,} on"
        )
        return
    if n_zeros:
        yield np.zeros(n_zeros, np.uint8).view(record_type)
    if n_spare and not source.ended_early:
        request.damage(f"is cut short inside a record, after byte {offset + n_zeros:,}")


def _data_and_zeros(block: Array, size: int, after_zeros: bool) -> Iterator[Array | int]:
    """The block in parts, with each run of zero records that may be a hole given as its length."""
    # Any hole inside the block covers one of these probes.
    probes = block[: len(block) // 8 * 8].view(np.uint64)[:: MIN_HOLE_BYTES // 8 - 1]
    if not after_zeros and np.count_nonzero(probes) == len(probes) and any(block[-size:].data):
        yield block
        return
    is_zero = ~block.reshape(-1, size).any(axis=1)
    runs = np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2) * size
    starts, stops = runs.T
    taken = 0
    for start, stop in runs[
        (stops - starts >= MIN_HOLE_BYTES) | (starts == 0) | (stops == len(block))
    ].tolist():
        if start > taken:
            yield block[taken:start]
        yield stop - start
        taken = stop
    if taken < len(block):
        yield block[taken:]
