"""Lists in messages."""

from collections.abc import Iterable


def listed(names: Iterable[object], limit: int = 4) -> str:
    """The first few, and how many more there are."""
    every = list(names)
    more = f" and {len(every) - limit:,} more" * (len(every) > limit)
    return ", ".join(map(str, every[:limit])) + more
