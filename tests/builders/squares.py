"""Labelled recordings of a square, and a detector that learns it in seconds."""

from pathlib import Path

import h5py
import numpy as np

import evtools
from tests.builders.grafting import SIZE

TINY = Path(__file__).parents[2] / "examples/detector/tiny.yaml"
PERIOD_US = 60_000
# Eyes, nose and mouth, as shares of the box.
FACE = np.array([(0.3, 0.3), (0.7, 0.3), (0.5, 0.5), (0.35, 0.75), (0.65, 0.75)])


def write_squares(path, n_frames=24, seed=0, shows_in=(True,), faces=False, silent=()):
    """A device for each of `shows_in`, named gray and ir. Where it is False, there is only noise.

    The events of each frame come in the 40 ms before it, and the frames in `silent` have none.
    Returns the boxes' descriptors.
    """
    random = np.random.default_rng(seed)
    times = PERIOD_US * np.arange(1, n_frames + 1)
    sides = random.integers(16, 28, (n_frames, 1))
    corners = random.integers(0, np.array(SIZE) - sides)
    points = (corners[:, None] + sides[:, None] * FACE - 0.5).reshape(-1, 10)
    rows = np.hstack([corners, corners + sides, points if faces else points * np.nan])
    with h5py.File(path, "w") as file:
        for device, is_shown in enumerate(shows_in):
            frames = random.integers(0, 60, (n_frames, *SIZE[::-1], 1), np.uint8)
            for frame, (left, top, right, bottom) in zip(
                frames, rows[:, :4].astype(int), strict=True
            ):
                frame[top:bottom, left:right] += np.uint8(180 * is_shown)
            fires = random.random(frames.shape[:3]) < np.where(frames[..., 0] > 99, 0.7, 0.02)
            fires[list(silent)] = False
            owners, y, x = np.nonzero(fires)
            t = times[owners] - random.integers(0, 40_000, len(x))
            order = t.argsort()
            group = file.create_group(f"device{device}/events_ch0")
            group.update(xs=x[order], ys=y[order], ts=t[order] / 1e6, ps=(x + y)[order] % 2)
            group.attrs.update(resolution=SIZE[::-1], name=["gray", "ir"][device])
            file[f"device{device}/images/frames"] = frames
            file[f"device{device}/images/ts"] = times / 1e6
        labels = file.create_group("device0/gt/bbox_landmarks")
        labels.update(descriptor=rows.astype(np.float32), ts=times / 1e6)
    return rows


def train(sources, output, model=TINY, *arguments, **options):
    quick = {"steps": 2, "batch_size": 4, "crop": (64, 64), "image_size": 80}
    options = quick | {"threads": 1, "accelerator": "cpu"} | options
    return evtools.train_detector(sources, output, model, *arguments, **options)
