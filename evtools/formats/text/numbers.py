"""Rows of decimal numbers to integers, exactly: no float is involved."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from evtools.core.columns import Array

SKIPPED = -99
"""The exponent of a column whose cells may hold anything."""
# What a cell was like.
ROUNDED, DECIMAL, SCIENTIFIC, WORD, _EMPTY, _BAD = 1, 2, 4, 8, 16, 32

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH, _PERCENT = b'\t\n\r "#%'
_PLUS, _COMMA, _MINUS, _POINT, _ZERO, _E = b"+,-.0e"
_LOWER_CASE = 0x20
_MAX_DIGITS = 18
_POWERS = 10 ** np.arange(_MAX_DIGITS + 1, dtype=np.int64)
_TRUE, _ON, _FALSE, _OFF = (int.from_bytes(word) for word in (b"true", b"on", b"false", b"off"))


class Rows(NamedTuple):
    """`values` and `marks` are (columns, rows). `odd_line` is the span of a line that is no row."""

    values: Array
    marks: Array
    odd_line: tuple[int, int] | None


def parse_rows(data: Array, separator: str, exponents: Array, refused: Array) -> Iterator[Rows]:
    """Each cell times ten to its column's exponent, rounded, in runs that end at odd lines.

    `data` ends in a newline. Blank lines and comments are passed over. A line is odd if a cell is
    no number, or has a mark that `refused` has for its column. A space stands for any blanks.
    """
    if not len(data) or data[-1] != _NEWLINE:
        raise ValueError("the kernel relies on a final newline")
    # A row has a separator or a newline for each cell, and a digit for each of its four numbers.
    capacity = len(data) // 8 + 1
    values = np.empty((len(exponents), capacity), np.int64)
    marks = np.empty(values.shape, np.uint8)
    start = first = 0
    while start < len(data):
        stop, odd, start = _parse(
            data, start, ord(separator), exponents, refused, values, marks, first
        )
        rows = slice(first, stop)
        yield Rows(values[:, rows], marks[:, rows], (odd, start) if odd < start else None)
        first = stop


@njit(inline="always")
def _is_line_end(byte: Any) -> Any:
    return (byte == _NEWLINE) | (byte == _RETURN)


@njit(forceinline=True)
def _digits(data: Array, at: Any, number: Any) -> tuple[Any, Any]:
    while np.uint8(data[at] - _ZERO) < 10:
        number = number * 10 + (data[at] - _ZERO)
        at += np.uint64(1)
    return number, at


@njit(forceinline=True)
def _scaled(number: Any, exponent: Any, has_more: Any) -> tuple[Any, Any]:
    """With ties to even. `has_more` tells of further digits that are not all zero."""
    if exponent >= 0:
        if number and exponent and (exponent > _MAX_DIGITS or number >= 9 * _POWERS[-1 - exponent]):
            return 0, _BAD
        return number * _POWERS[min(exponent, _MAX_DIGITS)], ROUNDED if has_more else 0
    if exponent < -_MAX_DIGITS:
        return 0, ROUNDED if number else 0
    power = _POWERS[-exponent]
    whole = np.int64(np.uint64(number) // np.uint64(power))
    rest = number - whole * power
    return whole + (2 * rest + ((whole | has_more) & 1) > power), ROUNDED if rest | has_more else 0


@njit(cache=True, nogil=True)
def _parse(
    data: Array,
    start: int,
    separator: int,
    exponents: Array,
    refused: Array,
    values: Array,
    marks: Array,
    row: int,
) -> tuple[int, Any, int]:
    """Fill rows up to an odd line. Return the next row, and that line's start and end."""
    one = np.uint64(1)
    at, end, last = np.uint64(start), np.uint64(len(data)), len(exponents) - 1
    mark = _POINT if separator == _COMMA else _COMMA
    while at < end:
        line = at
        # Most lines hold bare numbers, one separator apart.
        is_plain = row < values.shape[1]
        for column in range(len(exponents) * is_plain):
            is_negative = data[at] == _MINUS
            at += np.uint64(is_negative)
            first = at
            number, at = _digits(data, at, 0)
            n_digits, exponent, seen = np.int64(at - first), exponents[column], 0
            if data[at] == _POINT or data[at] == mark:
                first = at + one
                number, at = _digits(data, first, number)
                n_digits += np.int64(at - first)
                exponent -= np.int64(at - first)
                seen = DECIMAL
            if exponent and exponents[column] != SKIPPED:
                number, rounded = _scaled(number, exponent, 0)
                seen |= rounded
            is_closed = _is_line_end(data[at]) if column == last else data[at] == separator
            if not (is_closed and 0 < n_digits <= _MAX_DIGITS) or seen & (refused[column] | _BAD):
                is_plain = False
                break
            values[np.uint64(column), np.uint64(row)] = -number if is_negative else number
            marks[np.uint64(column), np.uint64(row)] = seen
            at += one
        if is_plain:
            row += 1
            if data[at - one] == _RETURN and data[at] == _NEWLINE:
                at += one
            continue
        seen, after = _any_line(
            data, np.int64(line), separator, exponents, refused, values, marks, row
        )
        if seen == _BAD:
            return row, np.int64(line), after
        row += seen == 0
        at = np.uint64(after)
    return row, len(data), len(data)


@njit(cache=True, nogil=True)
def _any_line(
    data: Array,
    at: int,
    separator: int,
    exponents: Array,
    refused: Array,
    values: Array,
    marks: Array,
    row: int,
) -> tuple[int, int]:
    """0 for a row, or else _EMPTY or _BAD; and where the next line starts."""
    at = _after_blanks(data, at, separator)
    # Spreadsheets write a failed formula, such as #REF!, with a # too.
    is_comment = data[at] == _PERCENT or (data[at] == _HASH and not _is_failed_formula(data, at))
    n_cells = n_filled = n_good = 0
    while not is_comment and not (n_cells >= len(exponents) and data[at] == _HASH):
        first, stop, at = _cell(data, at, separator)
        n_filled += stop > first
        if n_cells >= len(exponents):
            n_good -= stop > first
        elif exponents[n_cells] == SKIPPED:
            n_good += 1
        else:
            number, seen = _number(data, first, stop, exponents[n_cells])
            if not seen & (refused[n_cells] | _EMPTY | _BAD) and row < values.shape[1]:
                values[n_cells, row], marks[n_cells, row] = number, seen
                n_good += 1
        n_cells += 1
        if _is_line_end(data[at]):
            break
        at = _after_blanks(data, at + 1, separator)
    while not _is_line_end(data[at]):
        at += 1
    # Columns to skip may be missing from the end of a line.
    for column in range(n_cells, len(exponents)):
        n_good += exponents[column] == SKIPPED
    return (_EMPTY if not n_filled else 0 if n_good == len(exponents) else _BAD), at + 1


@njit(inline="always")
def _is_blank(byte: Any, separator: int) -> Any:
    return byte == _SPACE or (byte == _TAB and separator != _TAB)


@njit(cache=True, nogil=True)
def _after_blanks(data: Array, at: int, separator: int) -> int:
    while _is_blank(data[at], separator):
        at += 1
    return at


@njit(cache=True, nogil=True)
def _is_failed_formula(data: Array, at: int) -> bool:
    first = at = at + 1
    while ord("/") <= data[at] <= _ZERO or ord("A") <= data[at] <= ord("Z"):
        at += 1
    is_not_available = at - first == 3 and data[first + 1] == ord("/")
    return bool(is_not_available or (at > first and (data[at] == ord("!") or data[at] == ord("?"))))


@njit(cache=True, nogil=True)
def _cell(data: Array, at: int, separator: int) -> tuple[int, int, int]:
    """The content's start and end, without quotes or blanks, and the place of the separator."""
    first, is_quoted = at, False
    while not _is_line_end(data[at]):
        is_separator = data[at] == separator or (separator == _SPACE and data[at] == _TAB)
        if is_separator and not is_quoted:
            break
        is_quoted ^= data[at] == _QUOTE and data[first] == _QUOTE
        at += 1
    stop = at
    while first < stop and (data[first] == _QUOTE or data[first] == _SPACE):
        first += 1
    while first < stop and (data[stop - 1] == _QUOTE or _is_blank(data[stop - 1], separator)):
        stop -= 1
    return first, stop, at


@njit(cache=True, nogil=True)
def _number(data: Array, at: int, stop: int, exponent: int) -> tuple[int, int]:
    if at == stop:
        return 0, _EMPTY
    if data[at] > ord("9"):
        word = 0
        for letter in data[at : min(stop, at + 6)]:
            word = word << 8 | letter | _LOWER_CASE
        is_on = word in (_TRUE, _ON)
        return int(is_on), WORD if not exponent and (is_on or word in (_FALSE, _OFF)) else _BAD
    sign = -1 if data[at] == _MINUS else 1
    at += data[at] == _MINUS or data[at] == _PLUS
    number = has_more = n_digits = seen = 0
    while at < stop:
        digit: Any = np.int64(data[at]) - _ZERO
        if 0 <= digit <= 9:
            n_digits += 1
            if number < 9 * _POWERS[-2]:
                number = number * 10 + digit
                exponent -= seen == DECIMAL
            else:
                has_more |= digit != 0
                exponent += seen != DECIMAL
        elif (data[at] == _POINT or data[at] == _COMMA) and not seen:
            seen = DECIMAL
        else:
            break
        at += 1
    if at < stop and data[at] | _LOWER_CASE == _E:
        first = at + 1 + (data[at + 1] == _MINUS or data[at + 1] == _PLUS)
        power, after = 0, first
        while after < first + 3 and _ZERO <= data[after] <= _ZERO + 9:
            power, after = power * 10 + data[after] - _ZERO, after + 1
        if after > first:
            exponent += -power if data[at + 1] == _MINUS else power
            at, seen = after, seen | SCIENTIFIC
    if at != stop or not n_digits:
        return 0, _BAD
    number, rounded = _scaled(number, exponent, has_more)
    return sign * number, seen | rounded
