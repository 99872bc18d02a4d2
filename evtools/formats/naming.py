from collections.abc import Sequence


def parse_columns(columns: Sequence[str] | str) -> tuple[str, ...]:
    return tuple(columns.split(",") if isinstance(columns, str) else columns)
