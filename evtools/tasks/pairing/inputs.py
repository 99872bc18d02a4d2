"""What a network is shown of a recording at one time."""

from dataclasses import dataclass

import numpy as np

from evtools.core.choices import Anchor, InputKind, check_choice
from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.ops.colour import Levels, check_levels
from evtools.ops.representations import VoxelGrid
from evtools.ops.windows import Windows

DEFAULT_COUNT = 25_000


@dataclass(frozen=True)
class NetworkInput:
    """A voxel grid of `count` events (25,000 unless given) or of `duration_us`, or else frames.

    `levels` are the values of frames that become black and white.
    """

    kind: InputKind = "voxel"
    bins: int = 10
    count: int | None = None
    duration_us: int | None = None
    anchor: Anchor = "center"
    standardize: bool = True
    levels: Levels | None = None

    def __post_init__(self) -> None:
        check_choice("--input", self.kind, InputKind)
        object.__setattr__(self, "levels", check_levels(self.levels))
        if self.kind == "frames":
            of_events = ("bins", "count", "duration_us", "anchor", "standardize")
            if any(getattr(self, name) != getattr(NetworkInput, name) for name in of_events):
                raise SettingsError("--bins, --count, --duration and --anchor go with events")
            return
        if self.levels:
            raise SettingsError("--levels goes with --input frames. Is --teacher-levels meant?")
        # These check their own settings.
        _ = self.grid, self.windows(np.empty(0, np.int64))

    @property
    def is_open(self) -> bool:
        """Whether it takes events, and leaves their number open."""
        return self.kind != "frames" and self.count is None and self.duration_us is None

    @property
    def grid(self) -> VoxelGrid:
        return VoxelGrid(self.bins, standardize=self.standardize)

    def windows(self, times: Array) -> Windows:
        count = DEFAULT_COUNT if self.is_open else self.count
        return Windows(self.duration_us, count, at=times, anchor=self.anchor)

    def channels(self, n_bands: int) -> int:
        return 3 if self.kind == "frames" else self.bins * max(n_bands, 1)
