"""Moving a photograph in front of the sensor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evtools.core.choices import MotionName, check_choice
from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.limits import MAX_SIDE, Size, check_positive
from evtools.core.samples import Boxes, Frame
from evtools.ops.geometry import Move, as_pixels, move_boxes
from evtools.ops.simulation.sensor import check_range

MAX_STILL_FRAMES = 1_000
# Where N-MNIST's digits go, in amplitudes: down to the right, up to the right, and back.
_TRIANGLE = np.array([(-0.5, -0.5), (0, 0.5), (0.5, -0.5), (-0.5, -0.5)])
_N_LEGS = 3
_AMPLITUDE_SHARE = 0.025
# With a multiple of this, the middle of each saccade is on whole pixels, and its frame is sharp.
_AMPLITUDE_UNIT_PX = 4
_STEPS_PER_PX = 1.6
_STEPS_PER_LEG = 16, 128


@dataclass(frozen=True)
class Motion:
    """`amplitude_px` is the triangle's width and height, or the pan's length."""

    name: MotionName
    amplitude_px: float | None = None
    duration_us: int = 300_000
    n_frames: int = 3

    def __post_init__(self) -> None:
        check_choice("--motion", self.name, MotionName)
        if self.amplitude_px is not None:
            check_range("--amplitude", self.amplitude_px, 0.01, MAX_SIDE)
        check_positive("--n-frames", self.n_frames, MAX_STILL_FRAMES)
        check_range("--duration (in microseconds)", self.duration_us, 2 * MAX_STILL_FRAMES, 10**10)


class MovingPicture:
    """A picture of this size on its way. A pan takes its direction from `random`."""

    def __init__(self, motion: Motion, size: Size, random: np.random.Generator) -> None:
        self._motion = motion
        self._size = size
        is_pan = motion.name == "pan"
        units = max(round(max(size) * _AMPLITUDE_SHARE / _AMPLITUDE_UNIT_PX), 1)
        usual_px = units * _AMPLITUDE_UNIT_PX * (_N_LEGS if is_pan else 1)
        self.amplitude_px = motion.amplitude_px or usual_px
        angle = random.uniform(0, 2 * math.pi)
        line = np.outer(np.linspace(-0.5, 0.5, _N_LEGS + 1), (math.cos(angle), math.sin(angle)))
        self._corners = self.amplitude_px * (line if is_pan else _TRIANGLE)
        # The middles of equal parts, so that each frame has events on both sides.
        halves = range(1, 2 * motion.n_frames, 2)
        self.frame_times = [motion.duration_us * half // (2 * motion.n_frames) for half in halves]

    def shift_at(self, t_us: int) -> Shift:
        legs = _N_LEGS * t_us / self._motion.duration_us
        leg = min(int(legs), _N_LEGS - 1)
        share = legs - leg
        if self._motion.name == "saccade":
            share = (1 - math.cos(math.pi * share)) / 2
        start, end = self._corners[leg : leg + 2]
        return Shift(self._size, *(start + (end - start) * share).round(9))

    def frames(self, pixels: Array) -> list[Frame]:
        return [Frame(t, self.shift_at(t).pixels(pixels)) for t in self.frame_times]

    def views(self, pixels: Array) -> Iterator[Frame]:
        """Unrounded frames from start to end, about a pixel of motion apart at most."""
        leg_px = math.dist(*self._corners[-2:])
        n_steps = _N_LEGS * int(np.clip(leg_px * _STEPS_PER_PX, *_STEPS_PER_LEG))
        values = pixels.astype(np.float32)
        for step in range(n_steps + 1):
            t_us = self._motion.duration_us * step // n_steps
            yield Frame(t_us, self.shift_at(t_us).pixels(values))

    def boxes(self, boxes: Boxes) -> Boxes:
        """The picture's boxes, once for each frame."""
        return Boxes.concatenate(
            [
                move_boxes(replace(boxes, t=np.full(len(boxes), t)), [self.shift_at(t)])
                for t in self.frame_times
            ]
        )


class Shift(Move):
    """The border's own pixels fill what is uncovered, which makes no edge there."""

    def __init__(self, size: Size, right: float, down: float) -> None:
        self.size = size
        self._offset = float(right), float(down)

    def events(self, events: Events) -> Events:
        raise NotImplementedError("events are made after the shift")

    def pixels(self, pixels: Array) -> Array:
        moved = pixels.astype(np.promote_types(pixels.dtype, np.float32), copy=False)
        for axis, offset in zip((1, 0), self._offset, strict=True):
            whole, part = divmod(-offset, 1)
            rows = moved.take(np.arange(moved.shape[axis] + 1) + int(whole), axis, mode="clip")
            near, far = ((slice(None),) * axis + (each,) for each in (slice(-1), slice(1, None)))
            moved = rows[near] + (rows[far] - rows[near]) * part if part else rows[near]
        return moved if moved.dtype == pixels.dtype else as_pixels(moved, pixels)

    def points(self, points: Array) -> Array:
        return points + self._offset
