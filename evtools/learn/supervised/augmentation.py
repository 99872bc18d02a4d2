"""How an example is cut and varied for training. Nothing here imports torch."""

from dataclasses import dataclass

from evtools.core.errors import SettingsError
from evtools.core.limits import Size, check_fraction, check_positive
from evtools.learn.cropping import MAX_CROP

# BatchNorm needs several cells at the coarsest level.
MIN_CROP = 64


@dataclass(frozen=True)
class Augmentation:
    """Crops of (width, height), at random places. With None, they are fitted to the boxes.

    flip: mirror half of them, left to right.
    zoom: scale most by a factor from exp(-zoom / 2) to exp(zoom).
    degrees: turn each by up to this, either way.
    focus: the share of crops that are laid over one of the boxes.
    """

    crop: Size | None = None
    flip: bool = True
    zoom: float = 0.5
    degrees: float = 0.0
    focus: float = 0.7

    def __post_init__(self) -> None:
        for side in self.crop or ():
            if check_positive("--crop", side, MAX_CROP) < MIN_CROP:
                raise SettingsError(f"--crop must be {MIN_CROP} or more, not {side}")
        check_fraction("zoom", self.zoom)
        check_fraction("focus", self.focus)
        if not 0 <= self.degrees <= 180:
            raise SettingsError(f"--degrees must be from 0 to 180, not {self.degrees}")
