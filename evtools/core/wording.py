"""Lists and tables in messages."""

from collections.abc import Iterable, Iterator, Sequence


def listed(names: Iterable[object], limit: int = 4) -> str:
    """The first few, and how many more there are."""
    every = list(names)
    more = f" and {len(every) - limit:,} more" * (len(every) > limit)
    return ", ".join(map(str, every[:limit])) + more


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    for title, *cells in rows:
        yield "  ".join([title.ljust(first), *map(str.rjust, cells, widths, strict=True)])
