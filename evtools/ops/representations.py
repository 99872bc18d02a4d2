"""Representations: the settings that turn a window into one array."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from evtools.core.bands import usual_wavelength_nm
from evtools.core.choices import Scaling, StyleName, VoxelType, check_choice
from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.core.events import Events
from evtools.core.limits import MAX_BINS, Size, check_positive
from evtools.core.reader import Band
from evtools.core.window import Window
from evtools.ops import images, voxels
from evtools.ops.checks import output_array
from evtools.ops.selecting import rows_of, taken


class Representation(ABC):
    name: ClassVar[str]

    @property
    @abstractmethod
    def channels(self) -> tuple[int, ...]:
        """The axes that come before height and width, for one band."""

    @property
    def array_type(self) -> str:
        return "uint8"

    @abstractmethod
    def _fill(self, events: Events, window: Window, size: Size, out: Array) -> None: ...

    def stacked_channels(self, bands: Sequence[Band] = ()) -> tuple[int, ...]:
        if len(bands) < 2:
            return self.channels
        return (len(bands) * (self.channels[0] if self.channels else 1),)

    def draw(
        self, window: Window, size: Size, bands: Sequence[Band] = (), out: Array | None = None
    ) -> Array:
        """The window's array. Several bands stack on the channel axis, band by band."""
        out = output_array(self.stacked_channels(bands), size, self.array_type, out)
        events = window.events
        if self.stacked_channels(bands) == self.channels or not len(events):
            parts = [events] * max(len(bands), 1)
        elif events.band is None:
            raise SettingsError("to draw several bands, give events that have a `band` column")
        else:
            plain = Events.unchecked(**events.columns() | {"band": None})
            parts = [taken(plain, rows_of(events.band == band.channel)) for band in bands]
        layers = out.reshape(-1, *self.channels, *out.shape[-2:])
        for layer, part in zip(layers, parts, strict=False):
            self._fill(part, window, size, layer)
        return out


@dataclass(frozen=True)
class VoxelGrid(Representation):
    """The settings of `voxel_grid`."""

    name = "voxel-grid"
    bins: int = 10
    scaling: Scaling = "events"
    split_polarity: bool = False
    standardize: bool = False
    dtype: VoxelType = "float32"

    def __post_init__(self) -> None:
        check_positive("--bins", self.bins, MAX_BINS)
        check_choice("--scaling", self.scaling, Scaling)
        object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        check_choice("--dtype", self.dtype, VoxelType)

    @property
    def channels(self) -> tuple[int, ...]:
        return (2 * self.bins if self.split_polarity else self.bins,)

    @property
    def array_type(self) -> str:
        return self.dtype

    def _fill(self, events: Events, window: Window, size: Size, out: Array) -> None:
        bounds_us = (window.t_start, window.t_end) if self.scaling == "window" else None
        voxels.voxel_grid(events, size, **vars(self), bounds_us=bounds_us, out=out)


@dataclass(frozen=True)
class StackedHistogram(Representation):
    """The settings of `stacked_histogram`."""

    name = "stacked-histogram"
    bins: int = 10
    cutoff: int = 255

    def __post_init__(self) -> None:
        check_positive("--bins", self.bins, MAX_BINS)
        check_positive("--cutoff", self.cutoff, 255)

    @property
    def channels(self) -> tuple[int, ...]:
        return (2 * self.bins,)

    def _fill(self, events: Events, window: Window, size: Size, out: Array) -> None:
        voxels.stacked_histogram(events, size, self.bins, cutoff=self.cutoff, out=out)


_PLAIN_STYLES = {
    "binary": images.binary_frame,
    "count": images.count_frame,
    "polarity": images.polarity_frame,
}
_COLOUR_STYLES = ("polarity", "overlay", "frames")
# Counts are small numbers that would look black: one event shows at 40%, five at 92%.
_COUNT_BRIGHTNESS = np.rint(255 * (1 - np.exp(-np.arange(256) / 2))).astype(np.uint8)


@dataclass(frozen=True)
class EventImage(Representation):
    """A style of image. The colour styles draw all bands together."""

    name = "image"
    style: StyleName = "binary"
    decay_us: int | None = None

    def __post_init__(self) -> None:
        check_choice("--style", self.style, StyleName)
        if self.decay_us is not None:
            check_positive("--decay", self.decay_us)
            if self.style != "time-surface":
                raise SettingsError("--decay goes with --style time-surface")

    @property
    def channels(self) -> tuple[int, ...]:
        return (3,) if self.style in _COLOUR_STYLES else ()

    @property
    def shows_frames(self) -> bool:
        return self.style in ("overlay", "frames")

    def stacked_channels(self, bands: Sequence[Band] = ()) -> tuple[int, ...]:
        return self.channels or super().stacked_channels(bands)

    def for_viewing(self, image: Array, bands: Sequence[Band] = ()) -> Array:
        """A drawn image as a grey or RGB picture."""
        if self.style == "count":
            image = _COUNT_BRIGHTNESS.take(image)
        return image if self.channels or image.ndim == 2 else _false_colour(image, bands)

    def _fill(self, events: Events, window: Window, size: Size, out: Array) -> None:
        if self.style == "time-surface":
            bounds_us = window.t_start, window.t_end
            images.time_surface(events, size, decay_us=self.decay_us, bounds_us=bounds_us, out=out)
        elif not self.shows_frames:
            _PLAIN_STYLES[self.style](events, size, out=out)
        elif window.frame is None:
            raise SettingsError(f"the {self.style} style needs windows cut with with_frames=True")
        else:
            shown = events if self.style == "overlay" else events[:0]
            images.overlay_frame(shown, size, window.frame.pixels, out=out)


def _false_colour(layers: Array, bands: Sequence[Band]) -> Array:
    """As in MS-EVS: the shortest wavelength is blue, and the two longest are green and red."""
    wavelengths = [band.wavelength_nm or usual_wavelength_nm(band.name) for band in bands]
    order = np.argsort(wavelengths, kind="stable")
    return layers.take(order[[-1, -2, 0]], axis=0)
