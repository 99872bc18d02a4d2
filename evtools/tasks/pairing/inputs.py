"""What a network is shown of a recording at one time."""

from dataclasses import dataclass, replace

import numpy as np

from evtools.core.choices import Anchor, InputKind, check_choice
from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.core.limits import MAX_BINS, Size, check_cells, check_positive
from evtools.core.reader import Band
from evtools.core.window import Window
from evtools.ops.colour import Levels, check_levels
from evtools.ops.representations import VoxelGrid
from evtools.ops.windows import Windows, cut

PAPER_COUNT = 25_000
# Ten slices in all, as without a context.
BINS_BESIDE_CONTEXT = 3
_OF_EVENTS = "bins", "count", "duration_us", "anchor", "context_us"


@dataclass(frozen=True)
class NetworkInput:
    """A voxel grid of `count` events (25,000 unless given) or of `duration_us`, or else frames.

    context_us: the length of a second grid, of `context_bins`. It follows the first, which then
        takes its events from within this time.
    levels: the values of frames that become black and white.
    """

    kind: InputKind = "voxel"
    bins: int = 10
    count: int | None = None
    duration_us: int | None = None
    anchor: Anchor = "center"
    standardize: bool = True
    context_us: int = 0
    context_bins: int = 7
    levels: Levels | None = None

    def __post_init__(self) -> None:
        check_choice("--input", self.kind, InputKind)
        object.__setattr__(self, "levels", check_levels(self.levels))
        if self.kind == "frames":
            if any(getattr(self, name) != getattr(NetworkInput, name) for name in _OF_EVENTS):
                raise SettingsError(
                    "--bins, --count, --duration, --anchor and --context go with events"
                )
            return
        if self.levels:
            raise SettingsError("--levels goes with --input frames. Is --teacher-levels meant?")
        if self.count is None and self.duration_us is None:
            object.__setattr__(self, "count", PAPER_COUNT)
        check_positive("--bins", self.bins, MAX_BINS)
        check_positive("context_bins", self.context_bins, MAX_BINS)
        # It checks its own settings.
        self.own_windows(np.empty(0, np.int64))
        if self.context_us:
            check_positive("--context (in microseconds)", self.context_us)
        if 0 < self.context_us <= (self.duration_us or 0):
            raise SettingsError("--context must be longer than --duration")

    def own_windows(self, times: Array) -> Windows:
        """Those of the first grid."""
        return Windows(self.duration_us, self.count, at=times, anchor=self.anchor)

    def windows(self, times: Array) -> Windows:
        """Those that `draw` takes."""
        own = self.own_windows(times)
        return replace(own, count=None, duration_us=self.context_us) if self.context_us else own

    def channels(self, n_bands: int) -> int:
        bins = self.bins + self.context_bins * bool(self.context_us)
        return 3 if self.kind == "frames" else bins * max(n_bands, 1)

    def draw(self, window: Window, size: Size, bands: tuple[Band, ...]) -> Array:
        """(C, H, W) float32: each grid as `voxelize` gives it."""
        check_cells(shape := (self.channels(len(bands)), *size[::-1]))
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
