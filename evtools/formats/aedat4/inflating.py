"""Decompressing a run of AEDAT 4 payloads, in bounded memory."""

import lz4.frame
import numpy as np
import zstandard

from evtools.formats.aedat4.container import Run
from evtools.formats.aedat4.flatbuffer import Buffers
from evtools.formats.aedat4.schema import MAX_PACKET_BYTES

# Events inflate about twofold. What inflates further than this is taken in several goes.
_USUAL_RATIO = 4
_SPARE_BYTES = 2**22


def usual_bytes(run: Run) -> int:
    return _USUAL_RATIO * int((run.stops - run.starts).sum())


def inflate(run: Run, compression: str, at_least_one: bool) -> Buffers:
    """As many of the first payloads as there is room for. A damaged one comes out empty."""
    if compression == "none":
        return Buffers(run.data, run.starts, run.stops, np.ones(len(run.starts), bool))
    room = usual_bytes(run) + _SPARE_BYTES
    if compression == "lz4" and run.is_cut:
        # The library gives nothing of a block that is cut.
        from evtools.formats.aedat4.kernels import inflate_lz4

        return Buffers.of([inflate_lz4(run, room)[0]])
    decoder = _Lz4() if compression == "lz4" else _Zstd()
    contents: list[bytes] = []
    for payload in run.payloads():
        try:
            content = decoder.first(payload, _USUAL_RATIO * len(payload) + 256)
            # The content opens with its own length.
            length = 4 + int.from_bytes(content[:4], "little")
            if length > MAX_PACKET_BYTES:
                content = b""
            elif length > room and (contents or not at_least_one):
                break
            elif not decoder.has_ended:
                content += decoder.more(max(length - len(content), 0) + 1)
        except RuntimeError, zstandard.ZstdError:
            content = b""
        contents.append(content if decoder.has_ended or run.is_cut else b"")
        room -= len(content)
    return Buffers.of(contents)


class _Lz4:
    has_ended = False

    def first(self, payload: memoryview, n_bytes: int) -> bytes:
        if not self.has_ended:
            self._context = lz4.frame.create_decompression_context()
        self._rest, self.has_ended = payload, False
        return self.more(n_bytes)

    def more(self, n_bytes: int) -> bytes:
        content, n_read, self.has_ended = lz4.frame.decompress_chunk(
            self._context, self._rest, n_bytes
        )
        self._rest = self._rest[n_read:]
        return content


class _Zstd:
    has_ended = False

    def __init__(self) -> None:
        self._decompressor = zstandard.ZstdDecompressor()

    def first(self, payload: memoryview, n_bytes: int) -> bytes:
        self._reader = self._decompressor.stream_reader(payload)
        return self.more(n_bytes)

    def more(self, n_bytes: int) -> bytes:
        content = self._reader.read(n_bytes)
        self.has_ended = len(content) < n_bytes
        return content
