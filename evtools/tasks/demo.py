"""`demo`: a generated recording, and the main job run on it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.events import Events
from evtools.core.output import publishing
from evtools.core.reader import Packet
from evtools.core.samples import Frame
from evtools.core.track import Track
from evtools.formats.packed.writer import write
from evtools.ops.representations import EventImage
from evtools.ops.simulation.sensor import Sensor
from evtools.ops.simulation.simulator import Simulator
from evtools.tasks.opening import AnyPath
from evtools.tasks.tensors import render, voxelize

_WIDTH, _HEIGHT = 346, 260
_DURATION_US = 2_000_000
_STEP_US = 5_000
_FRAME_INTERVAL_US = 50_000
_THRESHOLD = 0.25


def demo(folder: AnyPath, *, force: bool = False) -> list[Path]:
    """Write a generated recording, its voxel grids and a GIF into a folder; return their paths."""
    names = "recording.h5", "voxels.h5", "events.gif"
    with publishing(Path(folder), force=force, owns=names.__contains__) as staged:
        staged.mkdir()
        recording, voxels, gif = (staged / name for name in names)
        track = Track(
            packets=lambda: ((None, packet) for packet in _record()),
            size=lambda: (_WIDTH, _HEIGHT),
            source=recording,
            provenance={"source": "evtools demo"},
        )
        with recording.open("wb") as file:
            write(file, [track])
        voxelize(recording, voxels)
        render(recording, gif, EventImage("overlay"))
    return [Path(folder) / name for name in names]


def _scene(t_us: int) -> Array:
    """Brightness from 0 to 1: a dark fan that turns, and a bright ball that bounces under it."""
    phase = t_us / _DURATION_US
    y, x = (axis.astype(np.float32) for axis in np.ogrid[:_HEIGHT, :_WIDTH])
    radius = np.hypot(x - 173, y - 90)
    blades = np.sin(3 * np.arctan2(y - 90, x - 173) - 6 * np.pi * phase) * radius / 3
    fan = np.minimum(blades, 70 - radius).clip(0, 1)
    ball_x = 173 - 140 * float(np.cos(2 * np.pi * phase))
    ball_y = 235 - 45 * abs(float(np.sin(6 * np.pi * phase)))
    ball = (20 - np.hypot(x - ball_x, y - ball_y)).clip(0, 1)
    return 0.4 - 0.28 * fan + 0.55 * ball


def _record() -> Iterator[Packet]:
    # The steps are so short that there is no need to follow the motion between them.
    camera = Simulator(Sensor(threshold=_THRESHOLD), upsample="off", detect_cuts=False)
    views = (Frame(t_us, _scene(t_us)) for t_us in range(0, _DURATION_US + 1, _STEP_US))
    for _, packet in camera.stream(views):
        if isinstance(packet, Events):
            yield packet
        elif packet.t % _FRAME_INTERVAL_US == _FRAME_INTERVAL_US // 2:
            yield Frame(packet.t, (packet.pixels[..., np.newaxis] * 255).astype(np.uint8))
