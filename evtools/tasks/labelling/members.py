"""The detectors of an ensemble, each with its name and its threshold."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import NamedTuple

from evtools.core.detector import Detector
from evtools.core.errors import SettingsError
from evtools.core.labels import DEFAULT_SOURCE
from evtools.core.limits import check_fraction
from evtools.ops.boxes.tracks import FILLED_SOURCE

Confidence = float | str | Sequence[float | str] | Mapping[str, float]
"""One for all, one for each in order, or by name: `0.8,yunet=0.6` or `{"yunet": 0.6}`."""

DEFAULT_CONFIDENCE = 0.8
MAX_DETECTORS = 64
# Boxes are saved down to this score, so that another threshold needs no inference.
_SAVED_SCORE = 0.05


class Member(NamedTuple):
    detector: Detector
    name: str
    confidence: float

    @property
    def min_score(self) -> float:
        return min(self.confidence, _SAVED_SCORE)


def members_of(detectors: Sequence[Detector], confidence: Confidence) -> list[Member]:
    if not 0 < len(detectors) <= MAX_DETECTORS:
        raise SettingsError(f"name 1 to {MAX_DETECTORS} detectors, each with -d MODEL")
    keys = [detector.key for detector in detectors]
    for detector in detectors:
        if detector.key is not None and keys.count(detector.key) > 1:
            raise SettingsError(f"{detector.name} is named twice, and would vote twice")
    names = _distinct([detector.name for detector in detectors])
    return list(map(Member, detectors, names, _thresholds(confidence, names), strict=True))


def _distinct(names: Sequence[str]) -> list[str]:
    """Two training runs both leave a `best.pt`."""
    taken = [DEFAULT_SOURCE, FILLED_SOURCE]
    for name in names:
        numbered = (f"{name}-{number}" for number in range(2, len(taken) + 2))
        taken.append(next(each for each in (name, *numbered) if each not in taken))
    return taken[2:]


def _thresholds(given: Confidence, names: Sequence[str]) -> list[float]:
    if isinstance(given, Mapping):
        items = [f"{name}={value}" for name, value in given.items()]
    else:
        parts = [given] if isinstance(given, str | float | Real) else given
        items = [item for part in parts for item in str(part).split(",")]
    pairs = [
        (name.strip(), _fraction(text)) for name, _, text in (i.rpartition("=") for i in items)
    ]
    plain = [value for name, value in pairs if not name] or [DEFAULT_CONFIDENCE]
    if len(plain) not in (1, len(names)):
        raise SettingsError(
            f"--conf has {len(plain)} values for {len(names)} detectors. Give one for all, one for "
            f"each, or name them as in {names[0]}=0.5"
        )
    values = dict(zip(names, plain * (len(names) // len(plain)), strict=True))
    for name, value in pairs:
        if name:
            values[_named(name, names)] = value
    return list(values.values())


def _named(given: str, names: Sequence[str]) -> str:
    """Also by the MODEL as it was typed: `hf:facebook/detr-resnet-50`, `runs/best.pt`."""
    last = given.replace(":", "/").rpartition("/")[2]
    is_ambiguous = f"{last.rpartition('.')[0]}-2" in names
    short = [] if is_ambiguous else [last, last.rpartition(".")[0], given.partition(":")[0]]
    for spelling in given, *short:
        for name in names:
            if name.casefold() == spelling.casefold():
                return name
    raise SettingsError(f"--conf names {given}, but the detectors are {', '.join(names)}")


def _fraction(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise SettingsError(f"--conf takes 0.8 or NAME=0.8, and not {text!r}") from None
    return check_fraction("--conf", value)
