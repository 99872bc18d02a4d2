"""The settings of `filter`, and the ways in which people spell them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import SettingsError
from evtools.core.limits import Size, check_positive

_FLIPS = {
    **dict.fromkeys(["x", "horizontal", "h", "lr"], "x"),
    **dict.fromkeys(["y", "vertical", "v", "ud"], "y"),
    **dict.fromkeys(["xy", "both", "yx", "x,y", "y,x"], "xy"),
}
_POLARITIES = {
    **dict.fromkeys(["on", "+1", "1", "positive", "true"], "on"),
    **dict.fromkeys(["off", "-1", "0", "negative", "false"], "off"),
}
_ROTATIONS = {str(degrees): degrees % 360 for degrees in range(-270, 361, 90)}
# Finds 1/3 in 0.3333333333333333, and keeps products with coordinates small.
_MAX_DENOMINATOR = 10**6


@dataclass(frozen=True)
class Filters:
    """What to do to events. The steps run in the order of these fields; see docs/filters.md.

    hot_pixels: True to find them, or a boolean (height, width) mask of known ones.
    hot_ratio: how many times its neighbours' count makes a pixel hot; 5 unless given.
    hot_learn_us: judge once, by this much of the start, and not anew as the events come.
    refractory_from: whether the period counts from a pixel's last kept event, or from any.
    polarity: the one to keep, "on" or "off".
    rectify: a (height, width, 2) map of each pixel's new x and y, or the path of one.
    crop: (x, y, width, height).
    flip: "x" swaps left and right, "y" top and bottom, and "xy" both.
    rotate: 90, 180 or 270 degrees clockwise.
    scale: a factor up to 1, or the (width, height) to end with.

    `polarity`, `crop`, `flip`, `rotate` and `scale` also take the command line's spellings.
    """

    hot_pixels: bool | Array = False
    hot_ratio: float | None = None
    hot_learn_us: int | None = None
    background_us: int | None = None
    refractory_us: int | None = None
    refractory_from: Literal["kept", "any"] = "kept"
    polarity: str | int | None = None
    rectify: str | PathLike[str] | Array | None = None
    crop: Sequence[int] | str | None = None
    flip: str | None = None
    rotate: int | str | None = None
    scale: float | Fraction | Size | str | None = None

    def __post_init__(self) -> None:
        checks = {
            "hot_pixels": _hot_pixels,
            "hot_ratio": _hot_ratio,
            "hot_learn_us": lambda us: check_positive("--hot-learn (in microseconds)", us),
            "background_us": lambda us: check_positive("--background (in microseconds)", us),
            "refractory_us": lambda us: check_positive("--refractory (in microseconds)", us),
            "polarity": lambda word: _meaning("--polarity", word, _POLARITIES, "on or off"),
            "crop": _crop,
            "flip": lambda word: _meaning("--flip", word, _FLIPS, "x, y or xy"),
            "rotate": lambda word: _meaning("--rotate", word, _ROTATIONS, "90, 180 or 270"),
            "scale": _scale,
        }
        for name, check in checks.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check(getattr(self, name)))
        if self.refractory_from not in ("kept", "any"):
            raise SettingsError(
                f"--refractory-from must be kept or any, not {self.refractory_from!r}"
            )
        if self.refractory_from != "kept" and not self.refractory_us:
            raise SettingsError("--refractory-from goes with --refractory, which is not given")
        if (self.hot_ratio or self.hot_learn_us) and self.hot_pixels is not True:
            raise SettingsError("--hot-ratio and --hot-learn go with --hot-pixels; add it")

    @property
    def moves_pixels(self) -> bool:
        steps = self.rectify, self.crop, self.flip, self.rotate, self.scale
        return any(step is not None for step in steps)

    def __str__(self) -> str:
        """As options of the command; empty if there is nothing to do."""
        words = []
        for name, value in vars(self).items():
            if value is None or value is False or (name, value) == ("refractory_from", "kept"):
                continue
            words.append("--" + name.removesuffix("_us").replace("_", "-"))
            if isinstance(value, np.ndarray):
                words.append("(array)")
            elif isinstance(value, tuple):
                words.append(("x" if name == "scale" else ",").join(map(str, value)))
            elif name == "rectify":
                words.append(Path(value).name)
            elif value is not True:
                words.append(f"{value}{'us' * name.endswith('_us')}")
        return " ".join(words)


def _meaning[Meaning](
    option: str, word: object, meanings: Mapping[str, Meaning], usual: str
) -> Meaning:
    if (key := str(word).strip().casefold()) not in meanings:
        raise SettingsError(f"{option} must be {usual}, not {word!r}")
    return meanings[key]


def _hot_pixels(value: object) -> bool | Array:
    mask = np.array(value, order="C")
    if mask.dtype != np.bool_ or mask.ndim not in (0, 2):
        raise SettingsError("hot_pixels must be True, False or a boolean (height, width) mask")
    return mask if mask.ndim else bool(mask)


def _hot_ratio(value: object) -> float:
    if not isinstance(value, Real) or not 1 < float(value) < 1e9:
        raise SettingsError(f"--hot-ratio must be a number above 1, not {value!r}")
    return float(value)


def _spelled(value: object) -> str:
    parts = value if isinstance(value, tuple | list | np.ndarray) else [value]
    return re.sub(r"\s*([,x+/%])\s*", r"\1", ",".join(map(str, parts)).strip().casefold())


def _crop(value: object) -> tuple[int, ...]:
    x, y, width, height = (rf"(?P<{name}>\d{{1,9}})" for name in "xywh")
    text = _spelled(value)
    match = re.fullmatch(f"{x},{y},{width}[,x]{height}", text) or re.fullmatch(
        rf"{width}x{height}\+{x}\+{y}", text
    )
    if not match or not int(match["w"]) * int(match["h"]):
        raise SettingsError(
            f"--crop must be X,Y,W,H or WxH+X+Y in whole pixels, with X,Y the top left corner "
            f"and a size above 0, such as 100,50,320,240; not {value!r}"
        )
    return tuple(int(match[name]) for name in "xywh")


def _scale(value: object) -> Fraction | Size:
    text = _spelled(value)
    if match := re.fullmatch(r"([1-9]\d{0,8})[x,]([1-9]\d{0,8})", text):
        if isinstance(value, str) and "," in text:
            raise SettingsError(f"--scale {value} is unclear. Write a size as 320x240")
        return int(match[1]), int(match[2])
    factor = Fraction(0)
    if re.fullmatch(r"\d{1,9}/[1-9]\d{0,8}|(\d{1,9}\.?|\d{0,9}\.\d{1,30})(e-\d\d?)?%?", text):
        factor = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if factor > 1:
        raise SettingsError(
            f"--scale only shrinks, as enlarging would leave pixels that never fire. "
            f"To divide the sides by {factor}, give --scale {1 / factor}"
        )
    if not (factor := factor.limit_denominator(_MAX_DENOMINATOR)):
        raise SettingsError(
            f"--scale must be a factor above 0, such as 0.5 or 1/2, or a size such as 320x240; "
            f"not {value!r}"
        )
    return factor
