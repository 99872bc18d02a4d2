"""Video, through PyAV, with the container's own time for each frame."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.limits import check_time_range
from evtools.core.reader import Hints, Request
from evtools.core.source import Source
from evtools.formats.frames.axes import is_timed
from evtools.formats.frames.base import Form, FrameReader, Numbered
from evtools.formats.frames.containers import ERRORS, demuxer_of, reason, video_stream
from evtools.formats.frames.decoding import Converter, turn_of, whole_frames
from evtools.formats.frames.schedule import Schedule, schedule_of
from evtools.formats.frames.timing import given_times

_WITHOUT_CLOCK = ("h264", "hevc")


class VideoReader(FrameReader):
    format = "video"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with video_stream(source) as stream:
            self._tick = Fraction(stream.time_base or 0)
            codec = stream.codec_context.codec.canonical_name
            others = [each for each in stream.container.streams if each is not stream]
            self._unread = [f"{each.type} stream {each.index}" for each in others]
        with closing(whole_frames(source, 1, set())) as frames:
            first = next(frames, None)
        if first is None:
            raise InputError("has no frame that can be decoded. Copy or export it again")
        self._is_interlaced = first.interlaced_frame
        self._turn = turn_of(first)
        form = Form.of(_pixels(Converter(self._turn), first))
        self._describe(form, codec=codec, pixel_format=first.format.name)

    def unread(self) -> list[str]:
        return self._unread

    @cached_property
    def _schedule(self) -> Schedule:
        return schedule_of(self.source, self._is_interlaced, is_timed(self._hints))

    def _given_times(self) -> Array | None:
        times = given_times(self._hints, self._schedule.n_recorded)
        return None if times is None else times[self._schedule.places]

    def frame_files(self) -> Sequence[Path]:
        # Counting takes a pass, and only a GIF is likely to be a picture.
        return super().frame_files() if demuxer_of(self.source) == "gif" else []

    def _count(self) -> int:
        return len(self._schedule.stamps)

    def _own_times(self) -> Array | None:
        stamps = self._schedule.stamps
        known = np.flatnonzero(np.isfinite(stamps))
        known = known[np.diff(stamps[known], prepend=np.nan) != 0]
        if demuxer_of(self.source) in _WITHOUT_CLOCK or len(known) < min(len(stamps), 2):
            return None
        if len(known) < len(stamps):
            note(
                f"{self.path}: {len(stamps) - len(known):,} of its frames have no time of their "
                "own, and are spaced evenly between their neighbours"
            )
            stamps = _filled(stamps, known)
        times = stamps * (self._tick.numerator * 1e6) / self._tick.denominator
        check_time_range(times.min(), times.max())
        return np.rint(times).astype(np.int64)

    def _pictures(self, wanted: range, request: Request) -> Iterator[Numbered]:
        return self._ahead(self._decoded(wanted, request), request)

    def _decoded(self, wanted: range, request: Request) -> Iterator[Numbered]:
        numbers, cut = self._schedule.numbers, self._schedule.is_cut
        convert, damaged = Converter(self._turn), set[int]()
        last, n_given = -1, 0
        for count, frame in enumerate(whole_frames(self.source, request.threads, damaged)):
            number = count if numbers is None else int(numbers.take(frame.pts, mode="clip"))
            if number >= wanted.stop:
                break
            if number > last and number in wanted:
                yield number, _pixels(convert, frame)
                last, n_given = number, n_given + 1
        if cut:
            request.damage(f"is cut short after {self._count():,} whole frames")
        elif damaged or n_given < len(wanted):
            where = f" from its packet {min(damaged):,} on" if damaged else ""
            request.damage(f"is damaged{where}; the frames that cannot be decoded are left out")


def _pixels(convert: Converter, frame: Any) -> Array:
    try:
        return convert(frame)
    except ERRORS as error:
        raise InputError(
            f"its {frame.format.name} frames cannot be made RGB ({reason(error)}). Convert it"
        ) from error


def _filled(stamps: Array, known: Array) -> Array:
    """Between the known stamps, and beyond them at their usual step."""
    numbers = np.arange(len(stamps))
    step = np.median(np.diff(stamps[known]) / np.diff(known))
    beyond = numbers - numbers.clip(known[0], known[-1])
    return np.interp(numbers, known, stamps[known]) + beyond * step
