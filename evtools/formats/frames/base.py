"""What every recording of frames alone shares: its times, and one size and depth throughout."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.reader import Device, Hints, Reader, Request
from evtools.core.samples import Frame
from evtools.core.source import Source
from evtools.formats.frames.timing import check_rising, given_times


class FrameReader(Reader):
    """Times are worked out when they are first needed, so the size is known without them."""

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self.hints = hints

    @abstractmethod
    def _count(self) -> int: ...

    @abstractmethod
    def _own_times(self) -> Array | None:
        """The times that the file tells, if it does."""

    @abstractmethod
    def _pictures(self, wanted: range, request: Request) -> Iterator[tuple[int, Array]]:
        """Each wanted frame that can be read, with its number."""

    def _name_of(self, number: int) -> str:
        return f"frame {number:,}"

    def _describe(self, first: Array, **device: object) -> None:
        self._form = form_of(first)
        self.devices = [Device(first.shape[1::-1], **device)]  # type: ignore[arg-type]

    @cached_property
    def _times(self) -> Array:
        times = given_times(self.hints, self._count())
        if times is None:
            times = self._own_times()
        if times is None and self._count() > 1:
            raise InputError(
                f"tells no times for its {self._count():,} frames. Give their rate with --fps, or "
                "a file with a time for each with --timestamps"
            )
        times = np.zeros(1, np.int64) if times is None else times
        check_rising(times, self._name_of)
        return times

    def frame_files(self) -> Sequence[Path]:
        return [self.path] if self._count() == 1 else []

    def may_hold(self, kind: type) -> bool:
        return kind is Frame

    def frame_times(self, device: int) -> Array:
        return self._times

    def packets(self, request: Request) -> Iterator[Frame]:
        if Frame not in request.kinds:
            return
        wanted = range(*self._times.searchsorted([request.start_us, request.end_us]))
        for number, pixels in self._pictures(wanted, request) if wanted else ():
            if form_of(pixels) != self._form:
                raise InputError(
                    f"its frames change from {self._form} to {form_of(pixels)} at "
                    f"{self._name_of(number)}. A recording has one size and depth: read the "
                    "parts apart"
                )
            request.advance((number + 1 - wanted.start) / len(wanted))
            yield Frame(int(self._times[number]), pixels)


def form_of(pixels: Array) -> str:
    height, width, n_channels = pixels.shape
    return f"{width}x{height} with {n_channels} {pixels.dtype} channel{'s' * (n_channels > 1)}"
