"""Pictures as an MP4 or a GIF."""

import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.formats.sinks.base import Content, Marks, Sink

_BT709 = 1
# From RGB to its luma and chroma, in the range of video.
_TO_YUV = np.array([[46.56, 156.63, 15.81], [-25.66, -86.34, 112], [112, -101.73, -10.27]]) / 255
_YUV_BLACK = np.array([16, 128, 128])


@contextmanager
def _encoding() -> Iterator[None]:
    """Report an encoder's failure as any other failure to write."""
    try:
        yield
    except av.FFmpegError as error:
        raise error if isinstance(error, OSError) else OSError(str(error)) from None


class _VideoSink(Sink):
    container_format: ClassVar[str]
    container_options: ClassVar[dict[str, str]] = {}
    max_fps: ClassVar[int]

    def __init__(self, path: Path, content: Content, resources: ExitStack) -> None:
        super().__init__(path, content, resources)
        if not content.fps or not 0.01 <= content.fps <= self.max_fps:
            raise SettingsError(
                f"--fps must be from 0.01 to {self.max_fps} for {self.container_format.upper()}"
            )
        self._container = av.open(str(path), "w", self.container_format, self.container_options)
        resources.callback(self._abandon)
        self._stream = self._add_stream(Fraction(content.fps).limit_denominator(1001))
        self._n_frames = 0

    @abstractmethod
    def _add_stream(self, rate: Fraction) -> Any: ...

    def write(self, encoded: av.VideoFrame) -> None:
        encoded.pts = self._n_frames
        self._n_frames += 1
        with _encoding():
            self._container.mux(self._stream.encode(encoded))

    def finish(self, windows: Mapping[str, Array]) -> None:
        with _encoding():
            self._container.mux(self._stream.encode(None))
            self._container.close()

    def _abandon(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()


class Mp4Sink(_VideoSink):
    """H.264 in 4:2:0 with its index first, which is what browsers play."""

    container_format = "mp4"
    container_options: ClassVar = {"movflags": "+faststart"}
    max_fps = 240

    def _add_stream(self, rate: Fraction) -> Any:
        # One picture of events says little about the next, so predicting between them only
        # costs time and sharpness. Every frame is a key frame, which also makes seeking exact.
        options = {"preset": "ultrafast", "qp": "30", "g": "1"}
        stream = self._container.add_stream("libx264", rate, options)
        self._per_thread = threading.local()
        context = stream.codec_context
        # 4:2:0 needs even sides.
        context.height, context.width = (side + side % 2 for side in self.content.shape[-2:])
        context.pix_fmt = "yuv420p"
        context.colorspace = context.color_primaries = context.color_trc = _BT709
        # Fixed, because x264's output depends on its number of threads.
        context.thread_type, context.thread_count = "FRAME", 4
        return stream

    def encode(self, number: int, array: Array) -> av.VideoFrame:
        array = _with_even_sides(array)
        if array.ndim == 2:
            return av.VideoFrame.from_numpy_buffer(_grey_as_yuv(array), "yuv420p")
        # A reformatter is slow to set up, and serves one thread.
        if not hasattr(self._per_thread, "reformatter"):
            self._per_thread.reformatter = VideoReformatter()
        frame = av.VideoFrame.from_ndarray(array.transpose(1, 2, 0), "gbrp")
        return self._per_thread.reformatter.reformat(
            frame, format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
        )

    def encode_marked(self, number: int, picture: Array, marks: Marks) -> av.VideoFrame:
        if picture.ndim == 3:
            return super().encode_marked(number, picture, marks)
        grey = _with_even_sides(picture)
        planes = _grey_as_yuv(grey)
        luma, *chroma = np.split(planes.reshape(-1), [grey.size, grey.size * 5 // 4])
        colours = np.rint(marks.palette @ _TO_YUV.T + _YUV_BLACK).astype(np.uint8)
        y, x = np.divmod(marks.places, picture.shape[1])
        luma[y * grey.shape[1] + x] = colours[:, 0].take(marks.inks)
        # Four pixels share their chroma. A mark takes all of it, so that thin lines do not fade.
        is_tinted = (colours[:, 1:] != _YUV_BLACK[1:]).any(axis=1).take(marks.inks)
        shared, inks = (
            ((y >> 1) * (grey.shape[1] // 2) + (x >> 1))[is_tinted],
            marks.inks[is_tinted],
        )
        for plane, levels in zip(chroma, colours.T[1:], strict=True):
            plane[shared] = levels.take(inks)
        return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")


def _with_even_sides(array: Array) -> Array:
    missing = [(0, side % 2) for side in array.shape[-2:]]
    return np.pad(array, [(0, 0)] * (array.ndim - 2) + missing) if np.any(missing) else array


def _grey_as_yuv(grey: Array) -> Array:
    """Luma from 16 to 235 and neutral chroma; FFmpeg's scaler takes longer than the encoder."""
    height, width = grey.shape
    planes = np.full((height * 3 // 2, width), 128, np.uint8)
    planes[:height] = np.multiply(grey, 220, dtype=np.uint16) >> 8
    planes[:height] += 16
    return planes


# The palette of colour GIFs: a cube of 5 levels a channel, then 131 greys.
_CUBE_LEVELS, _GREY_LEVELS = 5, 131


def _levels(n_levels: int) -> tuple[Array, Array]:
    """Evenly spread values from 0 to 255, and the nearest of them for each byte."""
    values = np.rint(np.linspace(0, 255, n_levels)).astype(np.uint8)
    return values, np.rint(np.linspace(0, n_levels - 1, 256)).astype(np.uint8)


def _palette(colours: Array) -> Array:
    return np.column_stack([np.full(256, 255), colours]).astype(np.uint8)


_CUBE_VALUES, _NEAREST_IN_CUBE = _levels(_CUBE_LEVELS)
_GREY_VALUES, _NEAREST_GREY = _levels(_GREY_LEVELS)
_CUBE = _CUBE_VALUES[np.indices((_CUBE_LEVELS,) * 3).reshape(3, -1).T]
_COLOUR_PALETTE = _palette(np.concatenate([_CUBE, np.column_stack([_GREY_VALUES] * 3)]))
_GREY_PALETTE = _palette(np.column_stack([np.arange(256)] * 3))


class GifSink(_VideoSink):
    """A fixed palette needs no pass over the pictures, and keeps event colours exact."""

    container_format = "gif"
    # Browsers slow down any GIF that is faster.
    max_fps = 50

    def _add_stream(self, rate: Fraction) -> Any:
        # Marking unchanged pixels as transparent only adds detail to pictures of events.
        stream = self._container.add_stream("gif", rate, {"gifflags": "0"})
        context = stream.codec_context
        context.height, context.width = self.content.shape[-2:]
        context.pix_fmt = "pal8"
        return stream

    def encode(self, number: int, array: Array) -> av.VideoFrame:
        if array.ndim == 2:
            return _paletted(array, _GREY_PALETTE)
        red, green, blue = _NEAREST_IN_CUBE.take(array)
        in_cube = (red * _CUBE_LEVELS + green) * _CUBE_LEVELS + blue
        is_grey = (array[0] == array[1]) & (array[1] == array[2])
        indices = np.where(is_grey, len(_CUBE) + _NEAREST_GREY.take(array[0]), in_cube)
        return _paletted(indices, _COLOUR_PALETTE)

    def encode_marked(self, number: int, picture: Array, marks: Marks) -> av.VideoFrame:
        if picture.ndim == 3:
            return super().encode_marked(number, picture, marks)
        # The marks' colours take the place of the darkest greys but black.
        palette, n_inks = _GREY_PALETTE.copy(), len(marks.palette)
        palette[1 : n_inks + 1, 1:] = marks.palette
        indices = picture * (picture > n_inks)
        indices.reshape(-1)[marks.places] = marks.inks + 1
        return _paletted(indices, palette)


def _paletted(indices: Array, palette: Array) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray((indices, palette), "pal8")  # type: ignore[arg-type, unused-ignore]
