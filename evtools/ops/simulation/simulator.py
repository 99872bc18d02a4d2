"""Frames in, events out."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from evtools.core.errors import InputError, SettingsError
from evtools.core.events import Events, whole_numbers
from evtools.core.limits import check_positive, check_seed
from evtools.core.ordering import merge_bands
from evtools.core.parallel import Crew, thread_count
from evtools.core.samples import Frame
from evtools.ops.simulation.crossings import NO_MOTION
from evtools.ops.simulation.levels import gray_weights
from evtools.ops.simulation.pixel_array import PixelArray
from evtools.ops.simulation.sensor import Sensor, check_range
from evtools.ops.simulation.shots import Mixes, shots_of

MAX_UPSAMPLE = 256
Upsample = Literal["auto", "off"] | int
Bands = Literal["gray", "each"] | Sequence[int]


class Simulator:
    """An event camera that watches frames; see docs/simulate.md.

    bands: "gray" for one stream, "each" for one a channel, or the numbers of some channels.
    gray_from: the channels that make grey: red, green and blue, or any other number to average.
    upsample: "auto" follows optical flow in as many steps as the motion needs, a number in that
        many, and "off" not at all.
    detect_cuts: make no events of a scene cut.
    dark_value: the sensor's `dark` in the frames' own values; found unless given.
    seed: a whole number from 0, or several.

    Each run starts afresh. It leaves the times of the frames after cuts in `cuts_us`, the number
    of threshold crossings in `n_scene_events`, and in `is_still` whether those were next to none.
    """

    def __init__(
        self,
        sensor: Sensor = Sensor(),  # noqa: B008 (it is frozen)
        *,
        bands: Bands = "gray",
        gray_from: Sequence[int] | None = None,
        upsample: Upsample = "auto",
        detect_cuts: bool = True,
        dark_value: float | None = None,
        seed: int | Sequence[int] = 0,
        threads: int | None = None,
    ) -> None:
        self.sensor = sensor
        self._bands = bands
        self._gray_from = gray_from
        self._n_steps = check_upsample(upsample)
        self._detect_cuts = detect_cuts
        self._dark_value = dark_value and check_range("dark_value", dark_value, 1e-30, 1e30)
        self._seed = check_seeds(seed)
        self._threads = thread_count(threads)
        self.cuts_us: list[int] = []
        self.n_scene_events = 0
        self.is_still = True

    def __call__(self, frames: Iterable[ArrayLike], t_us: ArrayLike) -> Events:
        """All the events of (height, width) or (height, width, channels) pictures at these times.

        Unless `bands` is "gray", the column `band` has each event's channel.
        """
        times = whole_numbers("t_us", t_us, np.int64).tolist()
        pictures = [np.asarray(picture) for picture in frames]
        if len(pictures) != len(times):
            raise InputError(f"there are {len(pictures):,} frames and {len(times):,} times")
        chunks: dict[int | None, list[Events]] = {}
        for channel, packet in self.stream(map(Frame, times, pictures, strict=True)):
            if isinstance(packet, Events):
                chunks.setdefault(channel, []).append(packet)
        banded = {channel: iter(each) for channel, each in chunks.items() if channel is not None}
        parts = chunks.get(None) or list(merge_bands(dict(sorted(banded.items()))))
        if parts:
            return Events.concatenate(parts)
        return Events([], [], [], [], None if self._bands == "gray" else [])

    def stream(self, frames: Iterable[Frame]) -> Iterator[tuple[int | None, Events | Frame]]:
        """Each frame, after the events that lead up to it, which come with their channel."""
        self.cuts_us, self.n_scene_events, self.is_still = [], 0, True
        shots = shots_of(frames, self.sensor.dark, self._dark_value)
        if (first := next(shots, None)) is None:
            return
        mixes = self._mixes(first.pixels.shape[2])
        crew = Crew(self._threads)
        arrays = {
            channel: PixelArray(
                self.sensor,
                first.response.levels(first.pixels, weights),
                first.frame.t,
                np.random.default_rng([0 if channel is None else channel + 1, *self._seed]),
                crew,
            )
            for channel, weights in mixes.items()
        }
        yield None, first.frame
        if self._detect_cuts or self._n_steps != 1:
            # Only this needs OpenCV.
            from evtools.ops.simulation.following import Follower

            follower = Follower(mixes, self._n_steps, self._detect_cuts)
            shots = follower.follow(chain([first], shots), self._threads)
        for shot in shots:
            self.cuts_us += [shot.frame.t] * shot.follows_cut
            for channel, array in arrays.items():
                levels = shot.response.levels(shot.pixels, mixes[channel])
                paths = None if shot.follows_cut else shot.paths.get(channel, NO_MOTION)
                yield from ((channel, each) for each in array.advance(levels, shot.frame.t, paths))
            self.n_scene_events = sum(array.n_crossings for array in arrays.values())
            self.is_still = all(array.is_still for array in arrays.values())
            yield None, shot.frame

    def _mixes(self, n_channels: int) -> Mixes:
        every = range(n_channels)
        named = {"gray": self._gray_from or every, "each": every}
        channels = named.get(self._bands, ()) if isinstance(self._bands, str) else self._bands
        if not channels or not all(channel in every for channel in channels):
            raise SettingsError(
                f"bands must be gray, each or channels from 0 to {n_channels - 1}, "
                f"not {channels or self._bands!r}"
            )
        if len(set(channels)) < len(channels):
            raise SettingsError(f"name each channel once, not as in {channels!r}")
        if self._bands == "gray":
            return {None: gray_weights(n_channels, list(map(int, channels)))}
        return {int(channel): np.eye(n_channels)[int(channel)] for channel in channels}


def check_upsample(upsample: Upsample) -> int | None:
    """The number of steps, or None if it follows the motion."""
    if isinstance(upsample, str):
        if upsample not in ("auto", "off"):
            raise SettingsError(f"--upsample must be auto, off or a number, not {upsample!r}")
        return None if upsample == "auto" else 1
    return check_positive("--upsample", upsample, MAX_UPSAMPLE)


def check_seeds(seed: int | Sequence[int]) -> list[int]:
    return list(map(check_seed, seed if isinstance(seed, Sequence) else [seed]))
