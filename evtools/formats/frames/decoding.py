"""The whole frames of a video stream, and their pixels."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from av.video.reformatter import VideoReformatter

from evtools.core.columns import Array
from evtools.core.source import Source
from evtools.formats.frames.containers import ERRORS, video_stream
from evtools.formats.frames.pixels import NO_TURN, Turn, check_picture, from_palette, upright

# No codec shows a frame later than this many frames after it was decoded.
MAX_REORDERING = 16
# These hide damage unless they are told to fail. The others flag the frame.
_SILENT_CODECS = ("hevc", "mjpeg")


def packets_of(stream: Any, failed: Callable[[], None]) -> Iterator[Any]:
    try:
        yield from (packet for packet in stream.container.demux(stream) if packet.size)
    except (*ERRORS, IndexError):
        failed()


class _Damaged(Exception):
    pass


def whole_frames(source: Source, threads: int, damaged: set[int]) -> Generator[Any]:
    """In the order of display, each with its packet's number as `pts`.

    `damaged` gets the numbers of bad packets. Frames that build on one are left out.
    """
    n_given = 0
    if threads > 1:
        with suppress(_Damaged):
            for frame in _unspoiled(source, threads, set()):
                yield frame
                n_given += 1
            return
    # Threads report an error late and lose frames around it, so one thread starts again.
    for number, frame in enumerate(_unspoiled(source, 1, damaged)):
        if number >= n_given:
            yield frame


def ends_in_damage(source: Source, first: int, last: int) -> bool:
    damaged: set[int] = set()
    for _ in _unspoiled(source, 1, damaged, first):
        pass
    return last in damaged


def _unspoiled(source: Source, threads: int, damaged: set[int], first: int = 0) -> Iterator[Any]:
    def spoil(number: int) -> None:
        if threads > 1:
            raise _Damaged
        damaged.add(number)
        recent.add(number)

    recent: set[int] = set()
    with video_stream(source) as stream:
        codec = stream.codec_context
        codec.thread_type, codec.thread_count = "FRAME", threads
        if codec.name in _SILENT_CODECS:
            codec.options = {**codec.options, "err_detect": "explode"}
        for frame in _decoded(stream, spoil, first):
            if frame.key_frame or codec.codec.intra_only:
                recent -= {number for number in recent if number < frame.pts}
            if not recent or frame.pts < min(recent):
                yield frame


def _decoded(stream: Any, spoil: Callable[[int], None], first: int) -> Iterator[Any]:
    """A frame is held back until those that it may build on have shown whether they are sound."""
    awaited: set[int] = set()
    held: deque[Any] = deque()

    def decode(packet: Any, number: int) -> None:
        try:
            frames = stream.codec_context.decode(packet)
        except ERRORS:
            frames = []
            awaited.discard(number)
            spoil(number)
        for frame in frames:
            frame.pts = number if frame.pts is None else frame.pts
            awaited.discard(frame.pts)
            if frame.is_corrupt:
                spoil(frame.pts)
            held.append(frame)

    number = -1
    for number, packet in islice(enumerate(packets_of(stream, lambda: None)), first, None):
        if packet.is_corrupt or (number == 0 and not packet.is_keyframe):
            spoil(number)
        packet.pts = packet.dts = number
        if not packet.is_corrupt:
            awaited.update([] if packet.is_discard else [number])
            decode(packet, number)
        while held and (
            held[0].pts < min(awaited, default=number + 1) or len(held) > MAX_REORDERING
        ):
            awaited -= {each for each in awaited if each < held[0].pts}
            yield held.popleft()
    decode(None, number)
    yield from held


class Converter:
    """Turns frames into upright grey or RGB. More than 8 bits become 16, with white at 65535."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._reformatter = VideoReformatter()

    def __call__(self, frame: Any) -> Array:
        check_picture((frame.height, frame.width, 1))
        stored = frame.format
        is_deep = stored.components[0].bits > 8
        if stored.has_palette:
            indices, palette = frame.to_ndarray()
            return upright(from_palette(indices, palette[:, 1:]), self._turn)
        if stored.name.startswith(("gray", "ya", "mono")):
            name = "grayf32le" if "f" in stored.name else "gray16le" if is_deep else "gray"
        else:
            name = "rgb48le" if is_deep else "rgb24"
        converted = self._reformatter.reformat(frame, format=name, threads=1)
        pixels = converted.to_ndarray()
        # The decoder goes on using a frame that needed no conversion.
        return upright(pixels.copy() if converted is frame else pixels, self._turn)


def turn_of(frame: Any) -> Turn:
    """What its display matrix asks for, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return NO_TURN
    # It takes (x, y) to (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)
