"""Small videos and folders of frames, and reading them back."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

import evtools

WIDTH, HEIGHT = 64, 48


def noise(*shape, dtype=np.uint8, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.normal(20, 5, shape).astype(dtype)
    return rng.integers(0, np.iinfo(dtype).max, shape).astype(dtype)


def numbered(n_frames):
    """Frames whose number survives lossy coding, as the grey level of their top."""
    frames = np.stack([np.roll(noise(HEIGHT, WIDTH, 3), n, 1) for n in range(n_frames)])
    frames[:, -12:] = noise(n_frames, 12, WIDTH, 3)
    frames[:, :16] = 20 + 6 * np.arange(n_frames).reshape(-1, 1, 1, 1)
    return frames


def numbers_of(frames):
    return [round((frame[:8].mean() - 20) / 6) for frame in frames]


def write_video(
    path, frames, codec="libx264", stored="yuv420p", given="rgb24", ms=None, prepare=None, **options
):
    """At 25 frames a second, or at the times `ms`."""
    with av.open(str(path), "w", options=options.pop("container", {})) as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = container.add_stream(codec, 25, options=quiet | options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = stored
        tick = stream.codec_context.time_base = Fraction(1, 25 if ms is None else 1000)
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format=given)
            frame.pts, frame.time_base = number if ms is None else ms[number], tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_folder(folder, frames, names=None):
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(frames):
        Image.fromarray(pixels.squeeze()).save(
            folder / (names[number] if names else f"{number}.png")
        )
    return folder


def read_frames(path, **selection):
    """The times and the pixels, after checking that all ways to ask agree."""
    with evtools.open(path, **selection) as recording:
        frames = list(recording.frames())
        times = [frame.t for frame in frames]
        assert recording.frame_times().tolist() == times
        assert recording.size == frames[0].pixels.shape[1::-1]
        assert not list(recording.events())
    return times, np.stack([frame.pixels for frame in frames])


def same(pixels, expected):
    return pixels.dtype == expected.dtype and np.array_equal(pixels, expected)
