"""The base of every table of timed rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Columns:
    """Arrays of one length, a row per item. `t` is int64 microseconds."""

    t: Array

    @classmethod
    def unchecked(cls, **columns: Array | None) -> Self:
        """Wrap columns that are already known to be valid, at no cost per row."""
        table = object.__new__(cls)
        vars(table).update(columns)
        return table

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls.unchecked(
            **{
                name: np.concatenate([vars(part)[name] for part in parts])
                for name in parts[0].columns()
            }
        )

    def columns(self) -> dict[str, Array]:
        """The columns by name, without the optional ones that are absent."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def shifted(self, by_us: int) -> Self:
        return self.unchecked(**self.columns() | {"t": self.t + by_us})

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice | Array) -> Self:
        """The rows picked by a slice, a boolean mask or an array of indices."""
        if isinstance(rows, (int, np.integer)):
            raise TypeError("pick rows with a slice, a mask or an array, or index one column")
        return self.unchecked(**{name: column[rows] for name, column in self.columns().items()})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        mine, theirs = self.columns(), other.columns()
        return mine.keys() == theirs.keys() and all(
            np.array_equal(column, theirs[name], equal_nan=column.dtype.kind == "f")
            for name, column in mine.items()
        )


class Rebatcher:
    """Turns tables of any length into tables of exactly `rows` rows, and one short last one."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        self._parts: list[Any] = []
        self._held = 0

    def push[Table: Columns](self, table: Table) -> Iterator[Table]:
        taken = 0
        while self._held + len(table) - taken >= self._rows:
            stop = taken + self._rows - self._held
            self._parts.append(table[taken:stop])
            taken = stop
            yield from self.flush()
        if taken < len(table):
            self._parts.append(table[taken:])
            self._held += len(table) - taken

    def flush(self) -> Iterator[Any]:
        parts, self._parts, self._held = self._parts, [], 0
        if parts:
            yield parts[0].concatenate(parts)


def rebatch[Table: Columns](tables: Iterable[Table], rows: int) -> Iterator[Table]:
    rebatcher = Rebatcher(rows)
    for table in tables:
        yield from rebatcher.push(table)
    yield from rebatcher.flush()
