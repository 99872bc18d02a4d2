"""Text and CSV: a row for each event."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError
from evtools.core.events import Events, to_signs
from evtools.core.parallel import ordered_map
from evtools.core.reader import Device, Hints, Packet, Reader, Request, Surveyed
from evtools.core.samples import Frame
from evtools.core.source import Source
from evtools.formats.blocks import byte_blocks
from evtools.formats.clock import unwrapped
from evtools.formats.naming import ROLES, named_order, unit_in
from evtools.formats.tables import Block, choose_order, settle
from evtools.formats.text.images import ImageList
from evtools.formats.text.numbers import DECIMAL, ROUNDED, SKIPPED, WORD, parse_rows
from evtools.formats.text.preamble import MAX_PREAMBLE_BYTES, decoded, read_preamble

MAX_LINE_BYTES = 2**20
_EXPONENTS = {"s": 6, "ms": 3, "us": 0, "ns": -3}
_NEWLINE = np.frombuffer(b"\n", np.uint8)
_GROUPED = re.compile(r"\d(\.|\\xa0|\\u202f)\d{3}\1\d{3}|[\";]\d{1,3}(,\d{3}){2}")
_RANGES = {"x": (0, 2**16 - 1), "y": (0, 2**16 - 1), "p": (-1, 1)}


class _Lines(NamedTuple):
    """Whole lines, or else the file's last one, which lacked its newline and may be cut."""

    data: Array
    offset: int
    is_unfinished: bool


class _OddLineError(Exception):
    def __init__(self, offset: int, line: bytes) -> None:
        self.offset = offset
        self.line = line


class TextReader(Reader):
    format = "text"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        head = source.head(MAX_PREAMBLE_BYTES)
        given = named_order(hints.columns or ())
        preamble = self._preamble = read_preamble(
            head.rstrip(b"\0"), len(head) < MAX_PREAMBLE_BYTES, given
        )
        names = preamble.names
        if preamble.has_noise_labels and not names:
            names = [*ROLES, "signal or noise"]
        # A sheet's data need not start in its first column.
        self._n_blank = 0 if names else min(_n_leading_blanks(row) for row in preamble.rows[:20])
        width = max(len(names or ()), *map(len, preamble.rows[:1]), 0) - self._n_blank
        if names and len(names) < width and hints.columns is None:
            raise InputError(
                f"its header has {len(names)} names for {width} columns. Give their order with "
                "--columns, such as --columns _,t,x,y,p"
            )
        self._n_columns = width
        self._names = [*(names or ()), *[""] * width][:width]
        order = choose_order(names, self._n_columns, hints)
        unit = (
            hints.time_unit or (unit_in(self._names[order[0]]) if order else None) or preamble.unit
        )
        if unit not in (None, *_EXPONENTS):
            raise InputError(f"its times are in {unit}. Store them in s, ms, us or ns")
        self._layout = settle(self._sample(order), order, unit, preamble.usual_order)
        self._check_spelling()
        self._images = ImageList(source, hints.time_unit, self._layout.unit)
        self.devices = [Device(preamble.size or self._images.size())]

    def unread(self) -> list[str]:
        return [
            f"column {name or place + 1}"
            for place, name in enumerate(self._names)
            if place not in self._layout.order
        ]

    def may_hold(self, kind: type) -> bool:
        return kind is Events or (kind is Frame and self._images.n_listed > 0)

    def frame_times(self, device: int) -> Array:
        return np.array([t for t, _ in self._images.entries], np.int64)

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        if Events in request.kinds:
            chunks = ((chunk, False) for chunk in self._events(request))
            yield from unwrapped(chunks, request, self.max_disorder_us)
        if Frame in request.kinds:
            yield from self._images.frames(request)

    def _events(self, request: Request) -> Iterator[Surveyed]:
        layout = self._layout
        exponents, refused = self._cell_rules(layout.order)
        time = self._n_blank + layout.order[0]
        exponents[time] = _EXPONENTS[layout.unit]
        refused[time] = WORD | ROUNDED * (layout.is_unit_inferred and layout.unit == "us")
        for place in np.add(layout.order[1:3], self._n_blank):
            # Among whole pixels, 1.000 and 1,000 are more likely a thousand than a one.
            cells = [row[place] for row in self._preamble.rows if place < len(row)]
            is_whole = 2 * sum(map(str.isdecimal, cells)) >= len(cells)
            refused[place] |= WORD | DECIMAL * is_whole

        def parse(lines: _Lines) -> tuple[_Lines, Surveyed | _OddLineError]:
            try:
                values, _ = self._values(lines, exponents, refused)
                return lines, Surveyed.of(self._to_events(values))
            except _OddLineError as error:
                return lines, error

        last_us, previous = None, b""
        for lines, parsed in ordered_map(parse, self._lines(request), request.threads):
            if lines.is_unfinished and self._is_cut(lines, parsed, previous, last_us):
                request.damage(f"is cut short inside its last row, after byte {lines.offset:,}")
            elif isinstance(parsed, _OddLineError):
                raise self._explained(parsed, exponents, refused)
            elif len(parsed.events):
                last_us, previous = int(parsed.events.t[-1]), lines.data[-64:].tobytes()
                yield parsed

    def _is_cut(
        self, line: _Lines, row: Surveyed | _OddLineError, previous: bytes, last_us: int | None
    ) -> bool:
        """Of a last line that lacks its newline, given the end of the text before it."""
        if isinstance(row, _OddLineError) or self.source.ended_early:
            return True
        if last_us is None or not len(row.events) or self._layout.order[0] < self._n_columns - 1:
            return False
        # A time at the end of a row is still a number when it has lost digits.
        mine, before = (
            re.findall(rb"[\d.]+", b"0 " + text)[-1] for text in (line.data.tobytes(), previous)
        )
        return bool(row.events.t[0] < last_us) and len(mine) < len(before)

    def _cell_rules(self, wanted: tuple[int, ...]) -> tuple[Array, Array]:
        """For each cell of a row, its exponent and the marks that it may not have."""
        exponents = np.full(self._n_blank + self._n_columns, SKIPPED)
        exponents[np.add(wanted, self._n_blank)] = 0
        return exponents, np.where(exponents == SKIPPED, 0, ROUNDED)

    def _sample(self, order: tuple[int, ...] | None) -> Iterator[Block]:
        """Columns that are floats where the text has decimals, and otherwise integers."""
        exponents, refused = self._cell_rules(order or tuple(range(self._n_columns)))
        refused[:] = 0
        for lines in self._lines(Request(0, (Events,))):
            try:
                values, marks = self._values(lines, exponents, refused)
            except _OddLineError as error:
                if lines.is_unfinished:
                    return
                raise self._explained(error, exponents, refused) from None
            yield [
                np.zeros(len(column)) if exponent == SKIPPED else _as_written(column, seen)
                for column, seen, exponent in islice(
                    zip(values, marks, exponents, strict=True), self._n_blank, None
                )
            ]

    def _lines(self, request: Request) -> Iterator[_Lines]:
        offset = self._preamble.length
        rest = _NEWLINE[:0]
        for block in byte_blocks(self.source, request, offset):
            data = np.concatenate([rest, block, _NEWLINE])
            length = _after_last_line_end(data[:-1])
            rest = data[length:-1].copy()
            if len(rest) > MAX_LINE_BYTES:
                if rest[MAX_LINE_BYTES // 2 :].any():
                    raise LimitError(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
                # The zeros that a crash leaves can run on for long.
                rest = rest[:MAX_LINE_BYTES]
            data[length] = _NEWLINE[0]
            yield _Lines(data[: length + 1], offset, False)
            offset += length
        if len(rest):
            yield _Lines(np.concatenate([rest, _NEWLINE]), offset, True)

    def _values(self, lines: _Lines, exponents: Array, refused: Array) -> tuple[Array, Array]:
        runs = []
        for rows in parse_rows(lines.data, self._preamble.separator, exponents, refused):
            runs.append(rows)
            if rows.odd_line:
                line = lines.data[slice(*rows.odd_line)].tobytes()
                # Files that were joined, or printed in pages, repeat their header.
                if decoded(line).strip() not in self._preamble.lines:
                    raise _OddLineError(lines.offset + rows.odd_line[0], line)
        if len(runs) == 1:
            return runs[0].values, runs[0].marks
        return np.hstack([run.values for run in runs]), np.hstack([run.marks for run in runs])

    def _to_events(self, values: Array) -> Events:
        t, x, y, p = (values[self._n_blank + place] for place in self._layout.order)
        for (role, (low, high)), column in zip(_RANGES.items(), (x, y, p), strict=True):
            if len(column) and not low <= column.min() <= column.max() <= high:
                wrong = int(((column < low) | (column > high)).argmax())
                allowed = "0/1, -1/+1 or true/false" if role == "p" else "a pixel"
                raise InputError(
                    f"{role} is {column[wrong]} in the row at t={t[wrong]} us, and must be "
                    f"{allowed}. Check the row, or the order that --columns gives"
                )
        return Events.unchecked(
            t=t.copy(), x=x.astype(np.uint16), y=y.astype(np.uint16), p=to_signs(p > 0)
        )

    def _explained(self, odd: _OddLineError, exponents: Array, refused: Array) -> InputError:
        where = f"{self._place(odd.offset)} ({decoded(odd.line)[:80]!r})"
        data = np.frombuffer(odd.line + b"\n", np.uint8).copy()
        lenient = next(parse_rows(data, self._preamble.separator, exponents, 0 * refused))
        if lenient.odd_line and _GROUPED.search(where):
            return InputError(f"{where} has thousands marks. Save the numbers without them")
        if (
            lenient.odd_line
            and exponents.max() > 0
            and self._is_row(data, np.minimum(exponents, 0))
        ):
            return InputError(f"{where} has a time too large for its unit. Give --time-unit")
        if lenient.odd_line or (lenient.marks[:, 0] & refused & WORD).any():
            return InputError(
                f"{where} is not a row of {self._n_columns} cells with a number for each of t, x, "
                "y and p. Correct or remove it"
            )
        time = self._n_blank + self._layout.order[0]
        if lenient.marks[time, 0] & refused[time]:
            return InputError(
                f"{where} has a decimal time after whole ones, so the unit is unclear. "
                "Give it with --time-unit"
            )
        return InputError(
            f"{where} has an x, y or polarity that is not a whole number. Write them with no "
            "decimals and no thousands marks"
        )

    def _is_row(self, data: Array, exponents: Array) -> bool:
        return not next(
            parse_rows(data, self._preamble.separator, exponents, 0 * exponents)
        ).odd_line

    def _place(self, offset: int) -> str:
        """Lines are counted only for an error, and a stream's are gone by then."""
        if self.source.n_bytes is None:
            return f"the line at byte {offset:,}"
        with self.source.open() as file:
            lines = 0
            while offset > 0 and (block := file.read(min(offset, MAX_LINE_BYTES))):
                lines += block.count(b"\n") or block.count(b"\r")
                offset -= len(block)
        return f"line {lines + 1:,}"

    def _check_spelling(self) -> None:
        """Refuse times that a spreadsheet has rounded, or may have written in groups of three."""
        place = self._n_blank + self._layout.order[0]
        times = [row[place] for row in self._preamble.rows if place < len(row)]
        rounded = [time for time in times if re.fullmatch(r"\d[.,]\d{2,5}[eE]\+(0[6-9]|1\d)", time)]
        if 2 * len(rounded) > len(times):
            raise InputError(
                f"its times look like {rounded[0]}, so they were rounded on saving. Save it "
                "again with that column formatted as a number with all its digits"
            )
        unit, is_inferred = self._layout.unit, self._layout.is_unit_inferred
        # Seconds have decimals after a point; microseconds should have none at all.
        marks = ",." if unit in ("us", "ns") else "," * is_inferred
        marked = [time for time in times if any(mark in time for mark in marks)]
        if marked and all(re.fullmatch(r"[1-9]\d{0,2}[,.]\d{3}", time) for time in marked):
            raise InputError(
                f"a time such as {marked[0]} could have decimals or thousands. Save the file "
                "without thousands marks, or give --time-unit s or ms if they are decimals"
            )


def _n_leading_blanks(cells: list[str]) -> int:
    return next((place for place, cell in enumerate(cells) if cell), 0)


def _as_written(values: Array, marks: Array) -> Array:
    # A few whole numbers in the form 1.5e+07, as R writes them, do not make a column decimal.
    is_decimal = (marks & ROUNDED).any() or (marks == DECIMAL).any()
    if is_decimal or 2 * np.count_nonzero(marks & DECIMAL) > len(marks):
        return values + 0.5 * (marks & ROUNDED)
    return values


def _after_last_line_end(data: Array) -> int:
    for start in len(data) - 256, 0:
        tail = data[max(start, 0) :].tobytes()
        if (end := max(tail.rfind(b"\n"), tail.rfind(b"\r"))) >= 0:
            return max(start, 0) + end + 1
    return 0
