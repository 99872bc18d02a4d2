"""Paths as users give them."""

import os
from collections.abc import Sequence
from pathlib import Path


def absolute(path: Path) -> Path:
    """With no `..`, and with links kept, since their names are the ones that users know."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def paths_of(given: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None) -> list[Path]:
    """From one path or several."""
    return list(map(Path, [given] if isinstance(given, str | os.PathLike) else given or ()))
