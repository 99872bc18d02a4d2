"""Decompressing within a limit, and as far as cut data goes."""

import bz2
import struct
from collections.abc import Callable
from compression import zstd
from typing import Any

import lz4.frame

MAX_CHUNK_BYTES = 2**30
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": zstd.ZstdDecompressor,
}


def check_length(n_bytes: int) -> int:
    if n_bytes > MAX_CHUNK_BYTES:
        raise struct.error(f"it claims {n_bytes:,} bytes, and the limit is {MAX_CHUNK_BYTES:,}")
    return n_bytes


def decompress(data: bytes | memoryview, compression: str, at_most: int = MAX_CHUNK_BYTES) -> bytes:
    if compression not in _DECOMPRESSORS:
        raise struct.error(f"its compression, {compression[:20]!r}, is unknown")
    try:
        # The spare byte makes the decompressor go on to the checksum.
        return _DECOMPRESSORS[compression]().decompress(data, check_length(at_most) + 1)
    except (OSError, RuntimeError, zstd.ZstdError) as error:
        raise struct.error(str(error)) from error
