"""How a pair is cut and varied for training. Nothing here imports torch."""

from dataclasses import dataclass

from evtools.core.errors import SettingsError
from evtools.core.limits import check_fraction, check_positive

MIN_CROP, MAX_CROP = 32, 4_096


@dataclass(frozen=True)
class Crops:
    """Squares of `side` pixels, at random places.

    flip: mirror half of them, left to right.
    zoom: scale each by a factor from exp(-zoom / 2) to exp(zoom).
    """

    side: int = 224
    flip: bool = False
    zoom: float = 0.0

    def __post_init__(self) -> None:
        if check_positive("--crop", self.side, MAX_CROP) < MIN_CROP:
            raise SettingsError(f"--crop must be {MIN_CROP} or more, not {self.side}")
        check_fraction("zoom", self.zoom)
