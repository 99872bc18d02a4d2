"""The settings of a simulated event camera."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from evtools.core.errors import SettingsError

MIN_THRESHOLD = 0.001
_IMPERFECTIONS = "mismatch", "refractory_us", "leak_hz", "shot_noise_hz", "bandwidth_hz", "dark"
# Each field's option, and its least and greatest value.
_RANGES = {
    "threshold": ("--threshold", MIN_THRESHOLD, 100),
    "threshold_on": ("--threshold-on", MIN_THRESHOLD, 100),
    "threshold_off": ("--threshold-off", MIN_THRESHOLD, 100),
    "mismatch": ("--mismatch (a share of the threshold)", 0, 1),
    "refractory_us": ("--refractory (in microseconds)", 0, 10**9),
    "leak_hz": ("--leak", 0, 10_000),
    "shot_noise_hz": ("--shot-noise", 0, 10_000),
    "bandwidth_hz": ("--bandwidth", 0, 10**9),
    "gamma": ("--gamma", 0.1, 10),
    "dark": ("--dark", 0, 255),
}


@dataclass(frozen=True)
class Sensor:
    """A pixel model; see docs/simulate.md. An imperfection of 0 is switched off.

    threshold: the change of log brightness that makes an event, unless `threshold_on` or
        `threshold_off` gives one polarity its own.
    mismatch: the standard deviation of the pixels' thresholds, as a share of the threshold.
    refractory_us: how long a pixel is silent after an event.
    leak_hz, shot_noise_hz: events a second at each pixel that do not come from the scene.
    bandwidth_hz: the corner of the pixel's first-order low-pass filter.
    dark: the value, in steps of 8-bit data, below which dark current makes the response linear.
    gamma: brightness is the stored value to this power.
    """

    threshold: float = 0.2
    threshold_on: float | None = None
    threshold_off: float | None = None
    mismatch: float = 0.1
    refractory_us: int = 100
    leak_hz: float = 0.05
    shot_noise_hz: float = 0.05
    bandwidth_hz: float = 300.0
    dark: float = 20.0
    gamma: float = 1.0

    def __post_init__(self) -> None:
        for name, (option, least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None or getattr(Sensor, name) is not None:
                object.__setattr__(self, name, check_range(option, value, least, most))
        object.__setattr__(self, "refractory_us", math.ceil(self.refractory_us))

    @classmethod
    def ideal(cls, **settings: Any) -> Self:
        """A sensor with no imperfections but those that `settings` name."""
        return cls(**dict.fromkeys(_IMPERFECTIONS, 0) | settings)

    @property
    def thresholds(self) -> tuple[float, float]:
        """For ON and for OFF events."""
        return self.threshold_on or self.threshold, self.threshold_off or self.threshold

    @property
    def time_constant_us(self) -> float:
        return 1e6 / (2 * math.pi * self.bandwidth_hz) if self.bandwidth_hz else 0.0


def check_range(name: str, value: object, least: float, most: float) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise SettingsError(f"{name} must be from {least:g} to {most:g}, not {value!r}")
    return float(value)
