"""Durations and sizes as people write them."""

import re

from evtools.core.errors import SettingsError
from evtools.core.limits import Size

NANOSECONDS_PER = {
    "ns": 1,
    "us": 1_000,
    "ms": 1_000_000,
    "s": 1_000_000_000,
    "min": 60_000_000_000,
    "h": 3_600_000_000_000,
}


def parse_duration(text: str) -> int:
    """The microseconds in a text such as `50ms` or `1.5s`."""
    spelled = str(text).strip().casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    match = re.fullmatch(r"(?=\.?\d)(\d{0,30})(?:\.(\d{0,30}))? ?([a-z]*)", spelled)
    if match and not match[3] and float(spelled) == 0:
        return 0
    if not match or match[3] not in NANOSECONDS_PER:
        raise SettingsError(f"{text!r} is not a duration with a unit, such as 50ms, 2s or 500us")
    decimals = match[2] or ""
    microseconds, rest = divmod(
        int(match[1] + decimals) * NANOSECONDS_PER[match[3]], 1_000 * 10 ** len(decimals)
    )
    if rest:
        raise SettingsError(f"{text!r} is not a whole number of microseconds")
    return int(microseconds)


def parse_size(text: str) -> Size:
    match = re.fullmatch(r"\s*(\d{1,20})\s*[xX]\s*(\d{1,20})\s*", text)
    if not match:
        raise SettingsError(f"{text!r} is not a size such as 640x480 (width first)")
    return int(match[1]), int(match[2])


def format_seconds(microseconds: int) -> str:
    """Exact seconds, in a form that `parse_duration` reads back."""
    whole, fraction = divmod(abs(int(microseconds)), 1_000_000)
    digits = f"{whole}.{fraction:06d}".rstrip("0").rstrip(".")
    return f"{'-' if microseconds < 0 else ''}{digits}s"
