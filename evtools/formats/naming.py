"""What the names of columns mean, in any table, and the order of numbered names."""

import re
from collections.abc import Sequence

from evtools.core.errors import SettingsError

ROLES = ("t", "x", "y", "p")
Order = tuple[int, ...]
"""The places of t, x, y and p among a table's columns."""

UNITS = {
    spelling: unit
    for unit, stem in {"s": "", "ms": "milli", "us": "micro", "ns": "nano"}.items()
    for spelling in (unit, f"{unit}ec", f"{unit}ecs", f"{stem}second", f"{stem}seconds", f"{stem}s")
} | {"min": "min", "minutes": "min"}
_TIME = re.compile(
    rf"(?:frame|image|label|trigger)?(?:timestamps?|times?|stamp|ts|t)?({'|'.join(UNITS)})?"
)
_FILLERS = set(
    "event events ev in is pixel pixels px coord coords coordinate coordinates pos position "
    "addr address frame image label trigger".split()
)
# Each role's usual names, then those that count only if no column has a usual one.
_NAMES = {
    "x": ({"x", "xs"}, {"col", "column", "u"}),
    "y": ({"y", "ys"}, {"row", "v"}),
    "p": ({"p", "ps", "pol", "polarity", "polarities"}, {"on", "onoff", "offon", "sign"}),
}


def parse_columns(columns: Sequence[str] | str) -> tuple[str, ...]:
    """--columns as a role or `_` for each column."""
    if isinstance(columns, str):
        packed = re.fullmatch("[txyp_]+", columns.lower())
        columns = list(columns) if packed else re.split(r"\s*[,;\s]\s*", columns.strip())
    order = named_order(columns)
    if order is None:
        raise SettingsError(
            f"--columns must name t, x, y and p once each, such as x,y,p,t, with _ for a column "
            f"to skip; not {','.join(columns)!r}"
        )
    return tuple(ROLES[order.index(n)] if n in order else "_" for n in range(len(columns)))


def named_order(names: Sequence[str]) -> Order | None:
    """The order, if the names give each role to exactly one column."""
    places = [columns_named(role, names) for role in ROLES]
    return tuple(found[0] for found in places) if all(len(f) == 1 for f in places) else None


def columns_named(role: str, names: Sequence[str]) -> list[int]:
    if role == "t":
        return [place for place, name in enumerate(names) if _is_time(_words(name))]
    joined = ["".join(_words(re.sub(r"(?<=\S)\s*[(\[].*", "", name))) for name in names]
    usual, other = ([n for n, name in enumerate(joined) if name in group] for group in _NAMES[role])
    return usual or other


def unit_in(name: str) -> str | None:
    """The unit of time that a column's name ends in."""
    words = _words(name)
    if words and words[-1] in UNITS:
        return UNITS[words[-1]]
    match = _TIME.fullmatch("".join(words))
    return UNITS.get(match[1]) if match else None


def _words(name: str) -> list[str]:
    # A micro sign in an encoding other than UTF-8 arrives as the replacement character.
    spelled = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\ufffd]", "u", name)
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", spelled).casefold())
    return [word for word in words if word not in _FILLERS]


def _is_time(words: list[str]) -> bool:
    return bool(words and _TIME.fullmatch("".join(words)))


def by_numbers(name: str) -> str:
    """A key that sorts `part_2` before `part_10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
