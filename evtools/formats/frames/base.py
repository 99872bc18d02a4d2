"""What every recording of frames alone shares: its times, and one size and depth throughout."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from pathlib import Path
from threading import get_ident
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.reader import Band, Device, Hints, Reader, Request
from evtools.core.samples import Frame
from evtools.core.source import Source
from evtools.formats.frames.pixels import check_picture
from evtools.formats.frames.timing import check_rising, given_times

Numbered = tuple[int, Array]
_FRAMES_AHEAD = 3


class Form(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, pixels: Array) -> Form:
        return cls(pixels.shape, pixels.dtype)

    def __str__(self) -> str:
        height, width, n_channels = self.shape
        return f"{width}x{height} with {n_channels} {self.dtype} channel{'s' * (n_channels > 1)}"


class FrameReader(Reader):
    """Times are worked out when they are first needed, so the size is known without them."""

    _n_whole: int | None = None
    """The number of frames that a cut file still has, where `_count` is of those it had."""
    _other_fix = ""

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._hints = hints

    @abstractmethod
    def _count(self) -> int: ...

    @abstractmethod
    def _pictures(self, wanted: range, request: Request) -> Iterator[Numbered]:
        """Each wanted frame that can be read, with its number."""

    def _own_times(self) -> Array | None:
        return None

    def _given_times(self) -> Array | None:
        return given_times(self._hints, self._count())

    def _name_of(self, number: int) -> str:
        return f"frame {number:,}"

    def _describe(self, form: Form, bands: tuple[Band, ...] = (), **metadata: str) -> None:
        check_picture(form.shape)
        self._form = form
        self.devices = [Device((form.shape[1], form.shape[0]), bands, metadata)]

    @cached_property
    def _times(self) -> Array:
        times = self._given_times()
        times = self._own_times() if times is None else times
        if times is None and self._count() > 1:
            raise InputError(
                f"tells no times for its {self._count():,} frames. Give their rate with --fps, or "
                f"a file with a time for each with --timestamps{self._other_fix}"
            )
        times = np.zeros(1, np.int64) if times is None else times[: self._n_whole]
        check_rising(times, self._name_of)
        return times

    def may_hold(self, kind: type) -> bool:
        return kind is Frame

    def frame_times(self, device: int) -> Array:
        return self._times

    def frame_files(self) -> Sequence[Path]:
        return [self.path] if self._count() == 1 else []

    def packets(self, request: Request) -> Iterator[Frame]:
        if Frame not in request.kinds:
            return
        wanted = range(*self._times.searchsorted([request.start_us, request.end_us]))
        for number, pixels in self._pictures(wanted, request) if wanted else ():
            if Form.of(pixels) != self._form:
                raise InputError(
                    f"its frames change from {self._form} to {Form.of(pixels)} at "
                    f"{self._name_of(number)}. A recording has one size and depth: convert the "
                    "frames to one, or split them there"
                )
            request.advance((number + 1 - wanted.start) / len(wanted))
            yield Frame(int(self._times[number]), pixels)

    def _ahead(self, pictures: Iterator[Numbered], request: Request) -> Iterator[Numbered]:
        """The same pictures, made on another thread while the caller works on earlier ones."""
        # The passes over a pipe share one position in it.
        if request.threads == 1 or not self.source.is_file or self._count() == 1:
            yield from pictures
            return
        pool, owner = ThreadPoolExecutor(1), get_ident()

        def take() -> Numbered | None:
            return next(pictures, None)

        coming = deque(pool.submit(take) for _ in range(_FRAMES_AHEAD))
        try:
            while picture := coming[0].result():
                coming.popleft()
                coming.append(pool.submit(take))
                yield picture
        finally:
            # The garbage collector may end this on any thread, where waiting is not safe.
            pool.shutdown(wait=False, cancel_futures=True)
            if get_ident() == owner:
                wait([future for future in coming if not future.cancelled()])
