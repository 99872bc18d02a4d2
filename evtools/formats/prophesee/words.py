"""The words that follow a RAW or DAT header, a block at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import note

# A word's kind is its top four bits, and this kind is the same in EVT2 and EVT3.
_TIME_HIGH = 0x8
# Small enough that a block and its events stay in the processor's cache.
BLOCK_BYTES = 2**19
# A zero word is a valid event, but no camera repeats one this often.
_MIN_ZERO_TAIL_BYTES = 512


def word_blocks(
    path: Path, offset: int, word_type: str, advance: Callable[[float], None]
) -> Iterator[Array]:
    """The file's whole words from `offset` on."""
    word_bytes = np.dtype(word_type).itemsize
    with path.open("rb") as file:
        file_bytes = os.fstat(file.fileno()).st_size
        end = _end_of_data(file, offset, file_bytes)
        # The last real word may itself end in zero bytes.
        end += (offset - end) % word_bytes
        n_zeros = file_bytes - end if file_bytes - end >= _MIN_ZERO_TAIL_BYTES else 0
        end = file_bytes - n_zeros
        file.seek(offset)
        while offset < end:
            block = np.empty(min(BLOCK_BYTES, end - offset), np.uint8)
            n_bytes = file.readinto(block.data)
            offset += len(block)
            advance(offset / end)
            yield block[: n_bytes - n_bytes % word_bytes].view(word_type)
            if n_bytes % word_bytes or n_bytes < len(block):
                note(f"{path} is cut short inside its last word; every whole event was read")
                return
    if n_zeros:
        note(f"{path} ends in {n_zeros:,} zero bytes, as after a crash; they are not events")


def _end_of_data(file: BinaryIO, start: int, end: int) -> int:
    """The position after the last byte that is not zero."""
    while end > start:
        begin = file.seek(max(end - 2**14, start))
        if data := file.read(end - begin).rstrip(b"\0"):
            return begin + len(data)
        end = begin
    return start


def from_first_time_high(blocks: Iterable[Array]) -> Iterator[Array]:
    """The blocks without the words before the first TIME_HIGH, which have no time."""
    remaining = iter(blocks)
    for words in remaining:
        highs = np.flatnonzero(words >> (8 * words.itemsize - 4) == _TIME_HIGH)
        if len(highs):
            yield words[highs[0] :]
            break
    yield from remaining
