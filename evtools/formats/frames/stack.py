"""Frames that are stored as one array, with its axes in any order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, ClassVar, Self

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.reader import Band, Hints, Request
from evtools.core.source import Source
from evtools.formats.frames.base import Form, FrameReader, Numbered
from evtools.formats.frames.pixels import check_picture, upright
from evtools.formats.frames.timing import check_count

# Where time is not the first axis, this much is gathered in one sweep over the file.
_SWEEP_BYTES = 2**26


class Stack(ABC):
    """An open file. `shape` and `axes` are in the order in which its values are stored."""

    shape: tuple[int, ...]
    axes: str
    dtype: np.dtype
    n_stored: int
    """How many values are there, from the first on."""
    bands: tuple[Band, ...] = ()
    damage: str | None = None

    @abstractmethod
    def __init__(self, file: IO[bytes], hints: Hints, is_one_frame: bool = False) -> None: ...

    @abstractmethod
    def _fill(self, start: int, values: Array) -> None:
        """Read consecutive values of the flattened array."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:  # noqa: B027 (the file is the caller's)
        pass

    def times(self) -> Array | None:
        return None

    def length(self, axis: str) -> int:
        return math.prod(n for n, name in zip(self.shape, self.axes, strict=True) if name == axis)

    def n_whole(self) -> int:
        n_sweeps, n_frames, run = self._runs()
        return min(max(self.n_stored // run - (n_sweeps - 1) * n_frames, 0), n_frames)

    def check(self) -> None:
        if self.dtype.kind not in "buif" or self.dtype.itemsize > 8:
            raise InputError(f"holds {self.dtype} values. Frames are integers or floats")
        check_picture((self.length("Y"), self.length("X"), self.length("C")))
        check_count(self.length("T"))
        if not self.n_whole():
            raise InputError("is cut short before its first whole frame. Copy it again")

    def only_frame(self) -> Array:
        self.check()
        if self.length("T") > 1:
            raise InputError(
                f"holds {self.length('T'):,} frames, and not one. Name that file alone, or give "
                "--axes CYX if they are channels"
            )
        return next(self.frames(range(1)))[1]

    def frames(self, wanted: range) -> Iterator[Numbered]:
        return ((number, self._finished(pixels)) for number, pixels in self._as_stored(wanted))

    def _as_stored(self, wanted: range) -> Iterator[Numbered]:
        n_runs, n_frames, run = self._runs()
        step = 1 if n_runs == 1 else max(_SWEEP_BYTES // (n_runs * run * self.dtype.itemsize), 1)
        axes = self.axes.replace("T", "")
        shape = [n for n, name in zip(self.shape, self.axes, strict=True) if name != "T"]
        order = sorted(range(len(axes)), key=lambda place: "YXC".index(axes[place]))
        for first in wanted[::step]:
            block = np.empty((n_runs, min(step, wanted.stop - first), run), self.dtype)
            for place, values in enumerate(block):
                self._fill((place * n_frames + first) * run, values.reshape(-1))
            for number, values in enumerate(block.swapaxes(0, 1), first):
                pixels = values.reshape(shape).transpose(order)
                yield number, pixels.reshape(*pixels.shape[:2], -1)

    def _finished(self, pixels: Array) -> Array:
        return upright(pixels)

    def _runs(self) -> tuple[int, int, int]:
        """The shape as (what comes before time, time, what comes after it)."""
        if (place := self.axes.find("T")) < 0:
            return 1, 1, math.prod(self.shape)
        return math.prod(self.shape[:place]), self.shape[place], math.prod(self.shape[place + 1 :])


def fill_from(file: IO[bytes], offset: int, values: Array) -> None:
    file.seek(offset)
    if file.readinto(values.view(np.uint8)) < values.nbytes:  # type: ignore[attr-defined]
        raise InputError("became shorter while it was read")


class StackReader(FrameReader):
    _stack: ClassVar[type[Stack]]

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with self._opened() as stack:
            stack.check()
            self._n_frames, self._n_whole = stack.length("T"), stack.n_whole()
            self._stated_times = stack.times()
            self._describe(Form.of(next(stack.frames(range(1)))[1]), stack.bands, axes=stack.axes)
            if stack.axes == "TYX":
                self._other_fix = ". If they are the bands of one picture, give --axes CYX"

    @contextmanager
    def _opened(self) -> Iterator[Stack]:
        with self.source.open_seekable() as file, self._stack(file, self._hints) as stack:
            yield stack

    def _count(self) -> int:
        return self._n_frames

    def _own_times(self) -> Array | None:
        return self._stated_times

    def _pictures(self, wanted: range, request: Request) -> Iterator[Numbered]:
        def read() -> Iterator[Numbered]:
            with self._opened() as stack:
                stack.check()
                if (n_whole := stack.n_whole()) < self._n_frames:
                    request.damage(f"is cut short after {n_whole:,} of {self._n_frames:,} frames")
                elif stack.damage:
                    request.damage(stack.damage)
                yield from stack.frames(wanted)

        return self._ahead(read(), request)
