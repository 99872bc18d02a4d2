"""Matching one camera's files with another's, by name."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from evtools.core.errors import InputError
from evtools.core.paths import absolute
from evtools.tasks.batch import stem_of


def twins_of(named: Mapping[str, Path], others: Sequence[Path]) -> dict[str, Path]:
    """Among namesakes, `val/rgb/1.png` goes with `val/ir/1.png`: they share the most folders."""
    if len(named) == len(others) == 1:
        return dict(zip(named, others, strict=True))
    by_stem = defaultdict(list)
    for other in others:
        by_stem[stem_of(other)].append(other)
    owners: dict[Path, str] = {}
    for name, path in named.items():
        folders = _folders(path)
        alike = [each for each in by_stem[stem_of(path)] if not each.samefile(path)]
        shares = [(folders & _folders(each)).total() for each in alike]
        best = [each for each, share in zip(alike, shares, strict=True) if share == max(shares)]
        if len(best) != 1:
            raise InputError(
                f"{path}: needs one file of its name in --paired, and there are {len(best)}. "
                "Give each picture a partner of the same name, or move it away"
            )
        if (owner := owners.setdefault(best[0], name)) != name:
            raise InputError(
                f"{named[owner]} and {path} would both pair with {best[0]}. Give a --paired for "
                "each folder"
            )
    return {name: twin for twin, name in owners.items()}


def _folders(path: Path) -> Counter[str]:
    return Counter(absolute(path).parent.parts)
