"""The rows of a MOT-style table, by their place or under a header."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.formats.labels.images import first_lines, text_of
from evtools.formats.text.preamble import count_values, is_content, separator_of, split_cells

_BY_PLACE = "frame", "id", "left", "top", "width", "height", "score", "class"
_HEADINGS = {
    "frame": "frame frameid frameno framenumber frameidx frameindex",
    "id": "id trackid objectid objid targetid track identity",
    "left": "left bbleft bboxleft boxleft xmin x1 bboxx x",
    "top": "top bbtop bboxtop boxtop ymin y1 bboxy y",
    "width": "width bbwidth bboxwidth boxwidth bboxw w",
    "height": "height bbheight bboxheight boxheight bboxh h",
    "right": "right xmax x2",
    "bottom": "bottom ymax y2",
    "score": "conf confidence score notignored consider flag active",
    "class": "classname categoryname label class category cls classid categoryid",
    "name": "name",
    "recording": "recording video videoname videoid sequence seq clip",
    "visibility": "visibility vis",
}
_LEAST_COLUMNS = 6
_LAYOUT = "frame, id, left, top, width, height"


class Rows(NamedTuple):
    """`cells` are the columns that there are, as text, and `lines` each row's line number."""

    cells: dict[str, list[str]]
    lines: list[int]
    has_visibility: bool

    def numbers(self, name: str, default: float = np.nan) -> Array:
        cells = self.cells.get(name)
        if cells is None:
            return np.full(len(self.lines), default)
        try:
            return np.array(cells, float)
        except ValueError:
            return np.array([self._number(name, row) for row in range(len(cells))])

    def _number(self, name: str, row: int) -> float:
        cell = self.cells[name][row]
        try:
            # 1,250 may be a decimal, or have a mark for thousands.
            if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) and not self._has_decimal_commas():
                raise ValueError
            return float(cell.replace(",", "."))
        except ValueError:
            raise InputError(
                f"line {self.lines[row]:,} has {cell!r} for its {name}, which is not a plain "
                "number. Correct it"
            ) from None

    def _has_decimal_commas(self) -> bool:
        plain = re.compile(r"\d,(\d{1,2}|\d{4,})$|^-?0,")
        return any(plain.search(cell) for cells in self.cells.values() for cell in cells)


def looks_like_mot(path: Path) -> bool:
    """YOLO's rows have spaces between their cells, and fractions for sizes."""
    for line in first_lines(path):
        if len(cells := line.split()) in range(_LEAST_COLUMNS, 11) and count_values(cells) == len(
            cells
        ):
            return all(re.match(r"([3-9]|[1-9]\d+)\b", cell) for cell in cells[4:6])
        if re.match(r'\d[\d.e+"]*\s*[,;]', line.lstrip('"')) or _places(re.split("[,;\t]", line)):
            rows = (split_cells(line, mark) for mark in ",;\t")
            return any(count_values(row) >= _LEAST_COLUMNS or _places(row) for row in rows)
    return False


def read_rows(path: Path) -> Rows:
    lines = text_of(path).splitlines()
    filled = [number for number, line in enumerate(lines) if is_content(line)]
    separator = separator_of([lines[number] for number in filled[:20]])
    start, places = _start(lines, separator)
    filled = [number for number in filled if number >= start]
    rows = list(_split((lines[number] for number in filled), separator))
    has_visibility = "visibility" in (places or ())
    if places is None:
        first = split_cells(lines[filled[0]], separator) if filled else []
        # With ten columns, the last three are a place in the world, or a class and two of -1.
        has_class = len(first) in (8, 9) or all(_is_unused(row[8:10]) for row in rows)
        n_known = max(min(len(first), len(_BY_PLACE) - (not has_class)), _LEAST_COLUMNS)
        places = {name: place for place, name in enumerate(_BY_PLACE[:n_known])}
        has_visibility = len(first) == 9
    needed = max(places.values()) + 1
    for number, row in zip(filled, rows, strict=True):
        if len(row) < needed:
            raise InputError(
                f"line {number + 1:,} ({lines[number][:80]!r}) has {len(row)} columns, and "
                f"{needed} are needed. Write {_LAYOUT} and the rest in every row"
            )
    cells = {name: [row[place].strip() for row in rows] for name, place in places.items()}
    if len(recordings := set(cells.get("recording", ()))) > 1:
        raise InputError(
            f"has rows for {len(recordings):,} recordings, such as {min(recordings)}. Save a table "
            "for each, under its name"
        )
    return Rows(cells, [number + 1 for number in filled], has_visibility)


def _split(lines: Iterable[str], separator: str) -> Iterable[list[str]]:
    for line in lines:
        is_plain = '"' not in line and separator != " "
        yield line.split(separator) if is_plain else split_cells(line, separator)


def _is_unused(cells: list[str]) -> bool:
    return all(re.fullmatch(r"\s*-1([.,]0*(e\+0+)?)?\s*", cell) for cell in cells)


def _start(lines: list[str], separator: str) -> tuple[int, dict[str, int] | None]:
    """Where the rows begin, below any titles, and the columns that a header names."""
    unknown = None
    for number, line in enumerate(lines):
        cells = split_cells(line.lstrip("#% "), separator)
        if places := _places(cells):
            return number + 1, places
        is_numbering = len(cells) > 2 and cells == list(map(str, range(len(cells))))
        if is_content(line) and count_values(cells) >= 3 and not is_numbering:
            break
        if is_content(line) and len(cells) >= 5 and all(cells[1:]) and not is_numbering:
            unknown = line if separator != " " else None
    else:
        if any(map(is_content, lines)):
            raise InputError(f"has no rows of {_LAYOUT}. Check that it was saved whole")
        return len(lines), None
    if unknown:
        raise InputError(
            f"has {unknown[:80]!r} where its columns should be {_LAYOUT}. Name them so"
        )
    return number, None


def _places(cells: list[str]) -> dict[str, int] | None:
    keys = [re.sub(r"\(.*|\[.*|[^a-z0-9]", "", cell.lower()) for cell in cells]
    found = {
        name: next((keys.index(heading) for heading in headings.split() if heading in keys), None)
        for name, headings in _HEADINGS.items()
    }
    places = {name: place for name, place in found.items() if place is not None}
    has_size = places.keys() >= {"width", "height"} or places.keys() >= {"right", "bottom"}
    return places if has_size and places.keys() >= {"frame", "left", "top"} else None
