"""Frames in, events out."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.events import Events, whole_numbers
from evtools.core.limits import check_pixels, check_positive, check_time_range
from evtools.core.ordering import merge_bands
from evtools.core.parallel import ordered_map, thread_count
from evtools.core.samples import Frame
from evtools.core.units import format_seconds
from evtools.ops.simulation import motion
from evtools.ops.simulation.crossings import NO_MOTION, Paths
from evtools.ops.simulation.cuts import Change, compare, is_cut
from evtools.ops.simulation.levels import DARK_STEPS, Response, dark_value, gray_weights, usable
from evtools.ops.simulation.pixel_array import PixelArray
from evtools.ops.simulation.sensor import Sensor

MAX_UPSAMPLE = 256
Upsample = Literal["auto", "off"] | int
Bands = Literal["gray", "each"] | Sequence[int]


class _Shot(NamedTuple):
    """A frame as given, its pixels as the sensor sees them, and small pictures of its levels."""

    frame: Frame
    pixels: Array
    response: Response
    sketches: dict[int | None, Array]


class _Step(NamedTuple):
    """How the picture gets to a frame from the one before."""

    shot: _Shot
    paths: dict[int | None, Paths]
    change: Change | None


class Simulator:
    """An event camera that watches frames; see docs/simulate.md.

    bands: "gray" for one stream, "each" for one a channel, or the numbers of some channels.
    gray_from: the channels that make grey: red, green and blue, or any other number to average.
    upsample: "auto" follows optical flow in as many steps as the motion needs, a number in that
        many, and "off" not at all.
    detect_cuts: make no events of a scene cut.
    seed: a whole number from 0, or several.

    Each run starts afresh, and leaves the times of the frames after cuts in `cuts_us`, and the
    number of threshold crossings, which leaves out noise, in `n_scene_events`.
    """

    def __init__(
        self,
        sensor: Sensor = Sensor(),  # noqa: B008 (it is frozen)
        *,
        bands: Bands = "gray",
        gray_from: Sequence[int] | None = None,
        upsample: Upsample = "auto",
        detect_cuts: bool = True,
        seed: int | Sequence[int] = 0,
        threads: int | None = None,
    ) -> None:
        self.sensor = sensor
        self._bands = bands
        self._gray_from = gray_from
        self._n_steps = check_upsample(upsample)
        self._detect_cuts = detect_cuts
        self._seed = check_seed(seed)
        self._threads = thread_count(threads)
        self.cuts_us: list[int] = []
        self.n_scene_events = 0
        self.dark = sensor.dark

    def __call__(self, frames: Iterable[ArrayLike], t_us: ArrayLike) -> Events:
        """All the events of (height, width) or (height, width, channels) pictures at these times.

        Unless `bands` is "gray", the column `band` has each event's channel.
        """
        times = whole_numbers("t_us", t_us, np.int64).tolist()
        pictures = [np.asarray(picture) for picture in frames]
        if len(pictures) != len(times):
            raise InputError(f"there are {len(pictures):,} frames and {len(times):,} times")
        chunks: dict[int | None, list[Events]] = {}
        for channel, packet in self.stream(map(Frame, times, pictures)):
            if isinstance(packet, Events):
                chunks.setdefault(channel, []).append(packet)
        banded = {channel: iter(each) for channel, each in chunks.items() if channel is not None}
        parts = chunks.get(None) or list(merge_bands(dict(sorted(banded.items()))))
        if parts:
            return Events.concatenate(parts)
        return Events([], [], [], [], None if self._bands == "gray" else [])

    def stream(self, frames: Iterable[Frame]) -> Iterator[tuple[int | None, Events | Frame]]:
        """Each frame, after the events that lead up to it, which come with their channel."""
        self.cuts_us, self.n_scene_events = [], 0
        shots = self._shots(frames)
        if (first := next(shots, None)) is None:
            return
        weights = self._weights(first.pixels.shape[2])
        arrays = {
            channel: PixelArray(
                self.sensor,
                first.response.levels(first.pixels, mix),
                first.frame.t,
                np.random.default_rng([0 if channel is None else channel + 1, *self._seed]),
                self._threads,
            )
            for channel, mix in weights.items()
        }
        yield None, first.frame
        looks = self._detect_cuts or self._n_steps != 1
        threads = self._threads if looks else 1
        shots = chain([first], shots)
        if looks:
            shots = map(partial(_sketched, weights if self._n_steps != 1 else {}), shots)
        for (shot, paths, _), follows_cut in _with_cuts(
            ordered_map(self._step, pairwise(shots), threads)
        ):
            self.cuts_us += [shot.frame.t] * follows_cut
            for channel, array in arrays.items():
                levels = shot.response.levels(shot.pixels, weights[channel])
                path = None if follows_cut else paths.get(channel, NO_MOTION)
                yield from ((channel, each) for each in array.advance(levels, shot.frame.t, path))
            self.n_scene_events = sum(array.n_crossings for array in arrays.values())
            yield None, shot.frame

    def _weights(self, n_channels: int) -> dict[int | None, Array]:
        every = range(n_channels)
        named = {"gray": self._gray_from or every, "each": every}
        channels = named.get(self._bands, ()) if isinstance(self._bands, str) else self._bands
        if not channels or not all(channel in every for channel in channels):
            raise SettingsError(
                f"bands must be gray, each or channels from 0 to {n_channels - 1}, "
                f"not {channels or self._bands!r}"
            )
        if self._bands == "gray":
            return {None: gray_weights(n_channels, channels)}
        return {int(channel): np.eye(n_channels)[int(channel)] for channel in channels}

    def _shots(self, frames: Iterable[Frame]) -> Iterator[_Shot]:
        self.dark, last = self.sensor.dark, None
        # Black has one level whatever the dark value, so that can wait for a lit frame.
        response = Response(self.dark or DARK_STEPS)
        for frame in frames:
            pixels = usable(_checked(frame, last))
            if self.dark is None and (dark := dark_value(pixels)):
                self.dark, response = dark, Response(dark)
            last = frame
            yield _Shot(frame, pixels, response, {})

    def _step(self, shots: tuple[_Shot, _Shot]) -> _Step:
        before, after = (shot.sketches for shot in shots)
        paths = {}
        if self._n_steps != 1:
            height, width, n_channels = shots[1].pixels.shape
            bits = motion.cell_bits((width, height))
            paths = {
                channel: motion.find_paths(before[channel], after[channel], bits, self._n_steps)
                for channel in self._weights(n_channels)
            }
        change = compare(before[None], after[None]) if self._detect_cuts else None
        return _Step(shots[1], paths, change)


def check_upsample(upsample: Upsample) -> int | None:
    """The number of steps, or None if it follows the motion."""
    if isinstance(upsample, str):
        if upsample not in ("auto", "off"):
            raise SettingsError(f"--upsample must be auto, off or a number, not {upsample!r}")
        return None if upsample == "auto" else 1
    return check_positive("--upsample", upsample, MAX_UPSAMPLE)


def check_seed(seed: int | Sequence[int]) -> list[int]:
    parts = list(seed) if isinstance(seed, Sequence) else [seed]
    if not all(isinstance(part, Integral) and part >= 0 for part in parts):
        raise SettingsError(f"--seed must be a whole number from 0, not {seed!r}")
    return [int(part) for part in parts]


def _checked(frame: Frame, last: Frame | None) -> Array:
    pixels, at = frame.pixels, format_seconds(frame.t)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or not pixels.size:
        raise InputError(
            "a frame must be (height, width) or (height, width, channels) numbers, "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    check_pixels((pixels.shape[1], pixels.shape[0]))
    check_time_range(frame.t, frame.t)
    if last and (last.pixels.shape, last.pixels.dtype) != (pixels.shape, pixels.dtype):
        raise InputError(
            f"frames change from {last.pixels.dtype} {last.pixels.shape} to {pixels.dtype} "
            f"{pixels.shape} at {at}. Simulate the parts apart, with --start and --end"
        )
    if last and frame.t <= last.t:
        raise InputError(
            f"the frame at {at} follows one at {format_seconds(last.t)}, and times must rise. "
            "Give others with --fps or --timestamps"
        )
    return np.atleast_3d(pixels)


def _sketched(weights: dict[int | None, Array], shot: _Shot) -> _Shot:
    cells = motion.cell_means(shot.pixels)
    mixes = {None: gray_weights(cells.shape[2])} | weights
    sketches = {key: motion.sketch(cells, mix, shot.response) for key, mix in mixes.items()}
    return shot._replace(sketches=sketches)


def _with_cuts(steps: Iterator[_Step]) -> Iterator[tuple[_Step, bool]]:
    earlier = None
    for step, later in pairwise(chain(steps, [None])):
        assert step
        neighbours = [each for each in (earlier, later and later.change) if each]
        yield step, bool(step.change and is_cut(step.change, neighbours))
        earlier = step.change
