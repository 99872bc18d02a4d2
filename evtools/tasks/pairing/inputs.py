"""What a network is shown of a recording at one time."""

from dataclasses import dataclass, replace

import numpy as np

from evtools.core.choices import Anchor, InputKind, check_choice
from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.core.limits import MAX_BINS, Size, check_cells, check_positive
from evtools.core.reader import Band
from evtools.core.units import format_seconds
from evtools.core.window import Window
from evtools.ops.colour import Levels, check_levels
from evtools.ops.representations import EventImage, StackedHistogram, VoxelGrid
from evtools.ops.windows import DEFAULT_DURATION_US, Windows, cut

PAPER_COUNT = 25_000
# Ten slices in all, as without a context.
BINS_BESIDE_CONTEXT = 3
# As in RVT, so that a hot pixel does not drown the rest.
_HISTOGRAM_CUTOFF = 10
_OF_EVENTS = "bins", "count", "duration_us", "context_us"


@dataclass(frozen=True)
class NetworkInput:
    """A grid of `count` events or of `duration_us`, or else frames.

    Unless given, a voxel grid has the 25,000 events around its time, and a binary frame or a
    histogram the 50 ms up to it.

    context_us: the length of a second voxel grid, of `context_bins`. It follows the first, which
        then takes its events from within this time.
    levels: the values of frames that become black and white.
    """

    kind: InputKind = "voxel"
    bins: int = 10
    count: int | None = None
    duration_us: int | None = None
    anchor: Anchor | None = None
    standardize: bool = True
    context_us: int = 0
    context_bins: int = 7
    levels: Levels | None = None

    def __post_init__(self) -> None:
        check_choice("--input", self.kind, InputKind)
        is_centred = self.kind in ("voxel", "frames")
        object.__setattr__(self, "anchor", self.anchor or ("center" if is_centred else "end"))
        object.__setattr__(self, "levels", check_levels(self.levels))
        if self.kind == "frames":
            is_set = any(getattr(self, name) != getattr(NetworkInput, name) for name in _OF_EVENTS)
            if is_set or self.anchor != "center":
                raise SettingsError(
                    "--bins, --count, --duration, --anchor and --context go with events"
                )
            return
        if self.levels:
            raise SettingsError("--levels goes with --input frames")
        if self.context_us and self.kind != "voxel":
            raise SettingsError("--context goes with --input voxel")
        if self.kind == "binary" and self.bins != NetworkInput.bins:
            raise SettingsError("--bins goes with --input voxel or histogram")
        if self.count is None and self.duration_us is None:
            usual = ("count", PAPER_COUNT) if is_centred else ("duration_us", DEFAULT_DURATION_US)
            object.__setattr__(self, *usual)
        check_positive("--bins", self.bins, MAX_BINS)
        check_positive("context_bins", self.context_bins, MAX_BINS)
        # It checks its own settings.
        self.own_windows(np.empty(0, np.int64))
        if self.context_us:
            check_positive("--context (in microseconds)", self.context_us)
        if 0 < self.context_us <= (self.duration_us or 0):
            raise SettingsError("--context must be longer than --duration")

    def __str__(self) -> str:
        if self.kind == "frames":
            return "frames"
        length = f"{self.count:,} events" if self.count else format_seconds(self.duration_us or 0)
        if self.kind == "binary":
            return f"binary frames of {length}"
        context = f", and of {self.context_bins} over {format_seconds(self.context_us)}"
        name = "grids" if self.kind == "voxel" else "histograms"
        return f"{name} of {self.bins} bins over {length}{context * bool(self.context_us)}"

    def own_windows(self, times: Array) -> Windows:
        """Those of the first grid."""
        return Windows(self.duration_us, self.count, at=times, anchor=self.anchor or "end")

    def windows(self, times: Array) -> Windows:
        """Those that `draw` takes."""
        own = self.own_windows(times)
        return replace(own, count=None, duration_us=self.context_us) if self.context_us else own

    def channels(self, n_bands: int) -> int:
        """Frames with no choice of bands are RGB."""
        if self.kind == "frames":
            return n_bands or 3
        slices = self.bins + self.context_bins * bool(self.context_us)
        return {"binary": 1, "histogram": 2 * self.bins}.get(self.kind, slices) * max(n_bands, 1)

    def channel_bands(self, n_bands: int) -> Array:
        """For each channel, the place of its band."""
        own = replace(self, context_us=0).channels(1)
        return np.concatenate([np.arange(n_bands).repeat(n) for n in (own, self.channels(1) - own)])

    def draw(self, window: Window, size: Size, bands: tuple[Band, ...]) -> Array:
        """(C, H, W) float32, as `voxelize` gives it. A binary frame has 0 and 1."""
        check_cells(shape := (self.channels(len(bands)), *size[::-1]))
        if self.kind == "binary":
            return (EventImage().draw(window, size, bands) > 0).reshape(shape).astype(np.float32)
        if self.kind == "histogram":
            counts = StackedHistogram(self.bins, _HISTOGRAM_CUTOFF).draw(window, size, bands)
            return counts.astype(np.float32)
        grids, split = np.empty(shape, np.float32), self.bins * max(len(bands), 1)
        if self.context_us:
            # Each slice then lies at a fixed time from the frame, however the events fall.
            longer = VoxelGrid(self.context_bins, "window", standardize=self.standardize)
            longer.draw(window, size, bands, grids[split:])
            window = self._within(window)
        VoxelGrid(self.bins, standardize=self.standardize).draw(window, size, bands, grids[:split])
        return grids

    def without_context(self, grids: Array) -> Array:
        return grids[: len(grids) * self.bins // self.channels(1)] if self.context_us else grids

    def _within(self, longer: Window) -> Window:
        times = np.array([longer.t_anchor])
        return next(cut([longer.events], self.own_windows(times), times))
