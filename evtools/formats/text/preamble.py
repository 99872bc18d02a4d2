"""What stands above the rows of a text file: titles, comments, a size and the columns' names."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from evtools.core.errors import InputError
from evtools.core.limits import Size
from evtools.formats.naming import ROLES, Order, columns_named, named_order, unit_in

MAX_PREAMBLE_BYTES = 2**18
MAX_PREAMBLE_LINES = 1_000
MAX_COLUMNS = 256
_NO_ROWS = "opens as text, but with no rows of a time, x, y and polarity"
_SHOWN_ROWS = 100

_SEPARATORS = ";\t,| "
_VALUE = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|true|false|on|off", re.IGNORECASE)
_COMMENT = re.compile(r"\s*(%|#(?![A-Z/0]+[!?]|N/A))")
# What pandas, R and spreadsheets call columns that were given no names.
_NUMBERED = re.compile(r"\D*\d+")
_SIZES = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"[%#]\s*(?:geometry|resolution)\W*(\d{1,9})(?:x|\W{1,4})(\d{1,9})",
        r"x@(\d{1,9})\b.*y@(\d{1,9})\b",
        r"(?:^|\n)\W*(?:sensor.)?width[ \t:=,;]+(\d{1,9})\b.*\bheight[ \t:=,;]+(\d{1,9})\b",
    )
]
_HEIGHT_FIRST = re.compile(r"(\bheight[ \t:=,;]+\d+)(.*?)(\bwidth[ \t:=,;]+\d+)", re.I | re.DOTALL)
_SIZE_LINE = re.compile(r'[\s"]*(\d{1,5})[\s,;"]+(\d{1,5})[\s,;"]*')
_UNIT_COMMENT = re.compile(
    r"^[#%\s]*(?:(?:time[ _]?)?units?\s*[:=]|(?:t|times?|timestamps?) (?:is |are )?in\b)\s*(\S+)",
    re.IGNORECASE | re.MULTILINE,
)
_TXYP, _XYPT = (0, 1, 2, 3), (3, 0, 1, 2)


@dataclass(frozen=True)
class Preamble:
    """`rows` are the first rows as cells, and `length` the bytes before them."""

    length: int
    lines: frozenset[str]
    separator: str
    rows: list[list[str]]
    names: list[str] | None
    size: Size | None
    unit: str | None
    usual_order: Order | None
    has_noise_labels: bool


def read_preamble(head: bytes, is_whole: bool, order: Order | None) -> Preamble:
    """`order` is the user's, which lets a row hold other cells that are not numbers."""
    raw_lines = head.splitlines(keepends=True)[: None if is_whole else -1]
    start = _first_row(map(decoded, raw_lines[:MAX_PREAMBLE_LINES]), order)
    if start is None and (not is_whole or len(raw_lines) > MAX_PREAMBLE_LINES):
        raise InputError(_NO_ROWS)
    start = len(raw_lines) if start is None else start
    above = list(map(decoded, raw_lines[:start]))
    filled = list(islice(filter(is_content, map(decoded, raw_lines[start:])), _SHOWN_ROWS))
    filled = list(map(_bare_row, filled))
    separator = separator_of(filled[:10])
    rows = [split_cells(line, separator) for line in filled]
    if rows and len(rows[0]) > MAX_COLUMNS:
        raise InputError(f"has {len(rows[0]):,} columns, and the limit is {MAX_COLUMNS}")
    text = "\n".join(above)
    is_v2e, is_prophesee = "#!events.txt" in text, "%geometry" in text
    names = None if is_v2e else _names(above, separator, len(rows[0]) if rows else None)
    if is_v2e and not rows:
        names = list(ROLES)
    if names is None and not rows:
        raise InputError(_NO_ROWS)
    size_line = None if names else _size_line(above)
    length = sum(map(len, raw_lines[:start]))
    return Preamble(
        length=length or len(head) - len(head.removeprefix("\ufeff".encode())),
        lines=frozenset(map(str.strip, above)),
        separator=separator,
        rows=rows,
        names=names,
        size=size_line or _named_size(text),
        unit=next(filter(None, map(unit_in, _UNIT_COMMENT.findall(text))), None),
        usual_order=_XYPT if is_prophesee else _TXYP if is_v2e or size_line else None,
        has_noise_labels=is_v2e and bool(rows) and len(rows[0]) == 5,
    )


def decoded(line: bytes) -> str:
    return line.decode("utf-8-sig", errors="replace").rstrip("\r\n")


def is_content(line: str) -> bool:
    return bool(line.strip(_SEPARATORS + '"')) and not _COMMENT.match(line.lstrip('"'))


def split_cells(line: str, separator: str) -> list[str]:
    """Without the empty cells at the end, which spreadsheets add."""
    if separator == " ":
        # A unit in brackets belongs to the name before it.
        line = re.sub(r"\s+", " ", re.sub(r"\s+(?=[\[(])", "", line)).strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def count_values(cells: list[str]) -> int:
    return sum(bool(_VALUE.fullmatch(cell)) for cell in cells)


def separator_of(lines: list[str]) -> str:
    """The one that gives the most numbers."""
    return max(_SEPARATORS, key=lambda s: sum(count_values(split_cells(row, s)) for row in lines))


def _splits(line: str) -> Iterator[list[str]]:
    """The line as names, by each separator, without a comment's mark and opening word."""
    bare = re.sub(r"^\s*[#%]+\s*(\w+:)?", "", line)
    # A remark in brackets, such as (0=off, 1=on), belongs to one name.
    bare = re.sub(r"\(.*?\)|\[.*?\]", lambda remark: re.sub(r"[\s,;|]", "_", remark[0]), bare)
    return (split_cells(bare, separator) for separator in _SEPARATORS)


def _header(line: str) -> list[str] | None:
    return next((names for names in _splits(line) if named_order(names)), None)


def _first_row(lines: Iterable[str], order: Order | None) -> int | None:
    """A mistyped first row must stay a row, so that it is reported and not taken for a title."""
    below_header = has_size = False
    suspect = None
    for number, line in enumerate(lines):
        if not is_content(line):
            continue
        cells = max((split_cells(_bare_row(line), mark) for mark in _SEPARATORS), key=count_values)
        filled = list(filter(None, cells))
        n_values = count_values(filled)
        if _header(line):
            below_header, suspect = True, None
        elif cells == ["0", "1", "2", "3"] and suspect is None and order is None:
            below_header = True
        elif below_header:
            if n_values or not any(map(unit_in, re.split(r"[\s,;|]", line))):
                return number
        elif n_values >= len(ROLES) and (n_values == len(filled) or _fills(cells, order)):
            return number if suspect is None else suspect
        elif suspect is None and not has_size and _SIZE_LINE.fullmatch(line):
            has_size = True
        elif suspect is None and n_values >= 2:
            is_row = count_values(filled[:1]) or len(filled) <= n_values + 1
            suspect = number if is_row else None
    return suspect


def _bare_row(line: str) -> str:
    return re.sub(r"\s+#.*", "", line)


def _fills(cells: list[str], order: Order | None) -> bool:
    """Whether a line has numbers where events have them, among other cells."""
    if order is None:
        return len(cells) - count_values(cells) == 1
    return len(cells) > max(order) and count_values([cells[place] for place in order]) == len(order)


def _names(above: list[str], separator: str, width: int | None) -> list[str] | None:
    for number, line in reversed(list(enumerate(above))):
        names = _header(line)
        if (order := named_order(names or ())) and names and not is_content(line):
            # A comment may have words around the names.
            names = names[min(order) : max(order) + 1] if width == len(ROLES) else names
        if names and (is_content(line) or width in (None, len(names))):
            time = columns_named("t", names)[0]
            for lower in filter(is_content, above[number + 1 :]):
                names[time] += " " + "".join(split_cells(lower, separator)[time : time + 1])
            return [name.strip() for name in names]
    # Other names are a header too, and may mean an order or a unit that the data cannot show.
    for line in reversed(above):
        for names in _splits(line):
            n_known = sum(bool(columns_named(role, names)) for role in ROLES)
            if (n_known >= 2 and len(names) == width) or n_known >= 3:
                return names
    cells = split_cells(next(filter(is_content, reversed(above)), ""), separator)
    if len(cells) != width or all(_NUMBERED.fullmatch(cell) for cell in cells if cell):
        return None
    return cells if separator != " " and all(cells[1:]) else None


def _size_line(above: list[str]) -> Size | None:
    """E2VID's line of the width and the height."""
    last = next(filter(is_content, reversed(above)), "")
    match = _SIZE_LINE.fullmatch(last)
    return (int(match[1]), int(match[2])) if match else None


def _named_size(text: str) -> Size | None:
    for spelled in text, _HEIGHT_FIRST.sub(r"\3\2\1", text, count=1):
        for pattern in _SIZES:
            if match := pattern.search(spelled):
                return int(match[1]), int(match[2])
    return None
