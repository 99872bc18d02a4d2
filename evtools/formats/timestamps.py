"""Files that list timestamps: text with a time on each row, or a NumPy array."""

import re
from collections.abc import Collection
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.limits import check_time_range
from evtools.core.units import NANOSECONDS_PER
from evtools.formats.naming import UNITS, columns_named, unit_in

MAX_FILE_BYTES = 2**28
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")


def read_timestamps(path: Path, unit: str | None = None, whole_unit: str = "us") -> Array:
    """Microseconds. With no unit given or in a header, `exact_microseconds` chooses one."""
    if unit is not None and unit not in NANOSECONDS_PER:
        raise SettingsError(f"--time-unit must be s, ms, us or ns, not {unit!r}")
    _check_length(path)
    values, header_unit = (_from_npy if path.suffix.lower() == ".npy" else _from_text)(path)
    if not values:
        raise InputError("holds no timestamps. Write one number on each row")
    return np.array(exact_microseconds(values, unit or header_unit, whole_unit), np.int64)


def exact_microseconds(values: list[str], unit: str | None, whole_unit: str = "us") -> list[int]:
    """With no unit given, decimals are seconds, and a list of integers is in `whole_unit`."""
    integers = all(value.lstrip("+-").isdigit() for value in values)
    scale = Decimal(NANOSECONDS_PER[unit or (whole_unit if integers else "s")]) / 1000
    times = [round(Decimal(value) * scale) for value in values]
    check_time_range(float(Decimal(min(times, default=0))), float(Decimal(max(times, default=0))))
    return times


def data_rows(path: Path) -> list[str]:
    """The rows of a text file that are not comments."""
    _check_length(path)
    return [line for line in _text(path).splitlines() if not _is_comment(line)]


def _check_length(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"is larger than the limit of {MAX_FILE_BYTES:,} bytes for timestamps")


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text. Save it as UTF-8, or as .npy") from error


def _from_npy(path: Path) -> tuple[list[str], None]:
    try:
        array = np.atleast_1d(np.lib.format.open_memmap(path, "r").squeeze())
    except ValueError as error:
        raise InputError(f"is not a NumPy array of numbers ({error})") from error
    if array.ndim != 1 or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f"must hold one column of finite times, not {array.dtype} {array.shape}")
    return list(map(str, array.tolist())), None


def _from_text(path: Path) -> tuple[list[str], str | None]:
    lines = _text(path).casefold().splitlines()
    data = [line for line in lines if re.search(r"\d", line) and not _is_comment(line)]
    if not data:
        return [], None
    # The last row shows what data looks like, and so what above it is a title or a header.
    separator = next((mark for mark in "\t;," if mark in data[-1]), None)
    model = _cells(data[-1], separator)
    header: list[str] = []
    units: dict[int, str | None] = {}
    values: list[str] = []
    for line_number, line in enumerate(lines, 1):
        cells = _cells(line, separator)
        where = f"line {line_number} ({line!r})"
        if cells and not _is_comment(line) and (values or not _is_heading(cells, model)):
            values.append(_time_cell(cells, units if len(cells) <= len(header) else {}, where))
        elif header and not _is_comment(line) and re.search(r"\d", line):
            # Below a header, a row with a digit in it is mistyped data and not a title.
            raise _no_time(where)
        elif not values:
            header = _updated(header, [" ".join(cells)] if len(model) == 1 else cells)
            units = _time_columns(header)
    return values, next(iter(units.values()), None)


def _is_comment(line: str) -> bool:
    # Spreadsheets write a failed formula with a # too.
    return line.lstrip().startswith("#") and not re.match(r"#([a-z/0]+[!?]|n/a)", line)


def _cells(line: str, separator: str | None) -> list[str]:
    # A unit in brackets belongs to the name before it.
    line = re.sub(r" +(?=[\[(])", "", line.strip("# ").replace("\N{GREEK SMALL LETTER MU}", "u"))
    cells = [cell.strip(" \"'") for cell in line.split(separator)]
    while cells and not cells[-1].strip(",;"):
        cells.pop()
    # A comma inside a cell is a decimal mark, unless it could as well be grouping thousands.
    return [re.sub(r"^(-?\d+),(?!\d{3}$)(\d+)$", r"\1.\2", cell) for cell in cells]


def _is_heading(cells: list[str], model: list[str]) -> bool:
    """Whether a row lacks a number, or a mistyped one, where the model row has its first."""
    column = next((n for n, cell in enumerate(model) if _NUMBER.fullmatch(cell)), 0)
    if column >= len(cells):
        return True
    mistyped = len(cells) == len(model) and re.search(r"^\S*\d\S*$|^(nan|n/a|inf)$", cells[column])
    return not _NUMBER.fullmatch(cells[column]) and not mistyped


def _time_columns(header: list[str]) -> dict[int, str | None]:
    """The columns that are named as a time, each with its unit if the name has one."""
    return {column: unit_in(header[column]) for column in columns_named("t", header)}


def _updated(header: list[str], names: list[str]) -> list[str]:
    """The header, after one more row above the data, which may be a row of units."""
    if any(names[n].strip("[]()") in UNITS for n in _time_columns(header) if n < len(names)):
        return [" ".join(pair) for pair in zip_longest(header, names, fillvalue="")]
    return names if _time_columns(names) else header


def _no_time(where: str) -> InputError:
    return InputError(f"{where} has no time. Write plain numbers, with a point for decimals")


def _time_cell(cells: list[str], named: Collection[int], where: str) -> str:
    if any(cell in UNITS for cell in cells):
        raise InputError(f"{where} has a unit. Write plain numbers, and give --time-unit")
    candidates = [
        cell
        for column, cell in enumerate(cells)
        if _NUMBER.fullmatch(cell) and (column in named or not named)
    ]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise _no_time(where)
    raise InputError(
        f"{where} has several numbers that could be the time. Keep one column or name it `t` in "
        "a header, and write decimals with a point"
    )
