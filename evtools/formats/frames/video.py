"""Video, through PyAV."""

from collections.abc import Iterator
from functools import cached_property

import av
import numpy as np

from evtools.core.columns import Array
from evtools.core.reader import Hints, Request
from evtools.core.source import Source
from evtools.formats.frames.base import FrameReader


class VideoReader(FrameReader):
    format = "video"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._describe(next(self._pictures(range(1), Request(0, ())))[1])

    @cached_property
    def _stamps(self) -> Array:
        with self.source.open_seekable() as file, av.open(file, "r") as container:
            stamps = [p.pts * p.time_base for p in container.demux(video=0) if p.size]
        return np.array([round(stamp * 10**6) for stamp in sorted(stamps)], np.int64)

    def _count(self) -> int:
        return len(self._stamps)

    def _own_times(self) -> Array:
        return self._stamps

    def _pictures(self, wanted: range, request: Request) -> Iterator[tuple[int, Array]]:
        with self.source.open_seekable() as file, av.open(file, "r") as container:
            for number, frame in zip(range(wanted.stop), container.decode(video=0), strict=False):
                if number in wanted:
                    is_grey = frame.format.name.startswith("gray")
                    yield (
                        number,
                        np.atleast_3d(frame.to_ndarray(format="gray" if is_grey else "rgb24")),
                    )
