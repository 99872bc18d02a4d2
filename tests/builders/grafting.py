"""A tiny teacher, and recordings of moving blotches to graft it on."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

import evtools
from tests.builders.models import blotches, write_yolo

SIZE = 80, 64
PERIOD_US = 20_000
_TINY = """
nc: 3
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [8, 3, 2]]
head:
  - [[2, 3], 1, Detect, [nc]]
reg_max: 2
"""


def write_teacher(path, **options):
    (architecture := Path(path).with_suffix(".yaml")).write_text(_TINY)
    return write_yolo(path, architecture, **{"size": 96, "bias": -1.0} | options)


def write_scene(path, n_frames=24, seed=0, size=SIZE, bands=(), n_events=600):
    """Each frame is followed by events of its own, ON where it is bright and OFF where dark."""
    random = np.random.default_rng(seed)
    frames = np.stack(blotches(n_frames, size, seed))
    times = PERIOD_US * np.arange(1, n_frames + 1)
    with h5py.File(path, "w") as file:
        file["device0/images/frames"], file["device0/images/ts"] = frames, times / 1e6
        for channel, name in enumerate(bands or [None]):
            owners = np.arange(n_frames).repeat(n_events)
            t = times[owners] + np.tile(np.linspace(-9_000, 9_000, n_events, dtype=int), n_frames)
            x, y = (random.integers(0, side, len(t)) for side in size)
            group = file.create_group(f"device0/events_ch{channel}" if name else "device0/events")
            group.update(xs=x, ys=y, ts=t / 1e6, ps=frames[owners, y, x].mean(axis=1) > 127)
            group.attrs.update(resolution=size[::-1], **({"name": name} if name else {}))
    return Path(path)


def write_two_cameras(path, n_frames=16, delay_us=0, is_grey=False):
    """The second sees the first's pictures in grey, and inverted."""
    frames = np.stack(blotches(n_frames, SIZE))
    times = PERIOD_US * np.arange(1, n_frames + 1)
    other = 255 - frames.mean(axis=3, keepdims=True).astype(np.uint8)
    frames = 255 - other if is_grey else frames
    with h5py.File(path, "w") as file:
        for device, (pixels, t) in enumerate([(frames, times), (other, times + delay_us)]):
            file[f"device{device}/images/frames"] = pixels
            file[f"device{device}/images/ts"] = t / 1e6
    return frames, other


def quick(steps=4, name="default"):
    recipe = evtools.Recipe.named(name).with_length(None, steps)
    crops, schedule = replace(recipe.crops, side=64), replace(recipe.schedule, batch_size=4)
    return replace(recipe, crops=crops, schedule=schedule)


def train(sources, output, teacher, steps=4, network_input=None, **options):
    seen = network_input or evtools.NetworkInput(bins=3, count=600)
    options = {"threads": 1, "accelerator": "cpu", "controls": False} | options
    return evtools.graft(sources, output, teacher, seen, quick(steps), **options)
