"""Files that list timestamps: text with a time on each row, or a NumPy array."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.limits import check_time_range
from evtools.core.units import NANOSECONDS_PER

MAX_FILE_BYTES = 2**28
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_TIME_WORDS = {"t", "ts", "time", "times", "timestamp", "timestamps", "stamp"}
_UNIT_WORDS = {
    **{unit: unit for unit in ("s", "ms", "us", "ns")},
    **{"sec": "s", "seconds": "s", "msec": "ms", "milliseconds": "ms"},
    **{"usec": "us", "microseconds": "us", "nsec": "ns", "nanoseconds": "ns"},
}


def read_timestamps(path: Path, unit: str | None = None) -> Array:
    """Microseconds. With no unit given or in a header, decimals are seconds and integers us."""
    if unit is not None and unit not in NANOSECONDS_PER:
        raise SettingsError(f"--time-unit must be s, ms, us or ns, not {unit!r}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"is larger than the limit of {MAX_FILE_BYTES:,} bytes for timestamps")
    values, header_unit = (_from_npy if path.suffix.lower() == ".npy" else _from_text)(path)
    if not values:
        raise InputError("holds no timestamps. Write one number on each row")
    integers = all(value.lstrip("+-").isdigit() for value in values)
    scale = Decimal(NANOSECONDS_PER[unit or header_unit or ("us" if integers else "s")]) / 1000
    times = [round(Decimal(value) * scale) for value in values]
    check_time_range(float(Decimal(min(times))), float(Decimal(max(times))))
    return np.array(times, np.int64)


def _from_npy(path: Path) -> tuple[list[str], None]:
    try:
        array = np.atleast_1d(np.lib.format.open_memmap(path, "r").squeeze())
    except ValueError as error:
        raise InputError(f"is not a NumPy array of numbers ({error})") from error
    if array.ndim != 1 or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f"must hold one column of finite times, not {array.dtype} {array.shape}")
    return list(map(str, array.tolist())), None


def _from_text(path: Path) -> tuple[list[str], str | None]:
    try:
        lines = path.read_text("utf-8-sig").casefold().splitlines()
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text. Save it as UTF-8, or as .npy") from error
    header: list[str] = []
    values: list[str] = []
    for line_number, line in enumerate(lines, 1):
        cells = _cells(line)
        if not any(cells):
            continue
        numeric = [column for column, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
        if not values and (line.lstrip().startswith("#") or _is_heading(cells, numeric)):
            header = cells if _time_columns(cells) else header
        elif not line.lstrip().startswith("#"):
            values.append(cells[_column(header, cells, numeric, f"line {line_number} ({line!r})")])
    named = _time_columns(header)
    words = _words(header[named[0]]) if len(named) == 1 else []
    return values, next((_UNIT_WORDS[word] for word in words if word in _UNIT_WORDS), None)


def _cells(line: str) -> list[str]:
    # A unit in brackets belongs to the name before it.
    line = re.sub(r" +(?=[\[(])", "", line.strip("# "))
    separator = next((mark for mark in "\t;," if mark in line), None)
    cells = [cell.strip(" \"'") for cell in line.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_heading(cells: list[str], numeric: list[int]) -> bool:
    """A title or a header: it opens with a word, and not with a file name or a mistyped time."""
    opening = next(filter(None, cells))
    return not re.search(r"^[+\-.]?\d|\d\.[a-z]", opening) and not (numeric and opening.isdigit())


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.replace("\N{GREEK SMALL LETTER MU}", "u"))


def _time_columns(header: list[str]) -> list[int]:
    return [
        column
        for column, name in enumerate(header)
        if _TIME_WORDS.union(_UNIT_WORDS).intersection(_words(name))
    ]


def _column(header: list[str], cells: list[str], numeric: list[int], where: str) -> int:
    named = _time_columns(header) if len(cells) <= len(header) else []
    candidates = [column for column in named if column in numeric] if named else numeric
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(f"{where} has no time. Write plain numbers, with a point for decimals")
    raise InputError(
        f"{where} has several numbers that could be the time. Keep one column or name it `t` in "
        "a header, and write decimals with a point"
    )
