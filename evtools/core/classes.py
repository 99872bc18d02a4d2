"""Matching, renaming and choosing classes. `--help` loads this, so it does without NumPy."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from evtools.core.errors import SettingsError

ClassList = str | Sequence[str] | Mapping[str, str]
"""`person,head=face`, a sequence of such items, or a mapping from old names to new."""

_LISTED_CLASSES = 12


def class_key(name: object) -> str:
    """The form in which classes are compared: `Traffic_Light` is `traffic light`."""
    text = str(name).strip().casefold()
    # A number keeps its sign.
    return re.sub(r"[\s_,=]|(?<!^)-", "", text) or text


class ClassMap:
    """`classes` lists those to keep, where `head=face` keeps both as face. `rename` only renames.

    Called with a name, it gives the new name, or None for a class that is left out. A class
    keeps the first of its spellings that is seen.
    """

    def __init__(self, classes: ClassList | None = None, rename: ClassList | None = None) -> None:
        chosen, renamed = _pairs("--classes", classes), _pairs("--rename", rename)
        if lone := [old for old, new in renamed if new is None]:
            raise SettingsError(f"--rename takes OLD=NEW, such as head=face, and not {lone[0]!r}")
        self._spellings: dict[str, str] = {}
        self.renames: dict[str, str] = {}
        """New names, by the key of the old."""
        for old, new in [*chosen, *renamed]:
            name = self._spelled(new or old)
            if new and self.renames.setdefault(class_key(old), name) != name:
                raise SettingsError(f"the class {old} is given two new names. Give it one")
        kept = (self.renamed(old) for old, _ in chosen)
        self.kept = None if classes is None else list(dict.fromkeys(kept))
        """The names that come out, if only some do."""

    def __call__(self, name: str) -> str | None:
        new = self.renamed(name)
        return new if self.kept is None or new in self.kept else None

    def renamed(self, name: str) -> str:
        return self.renames.get(class_key(name)) or self._spelled(name)

    def check(self, asked: Iterable[str], own: Sequence[str], others: Sequence[str] = ()) -> None:
        """Refuse a class that is none of the detectors' own, nor among the others."""
        known = set(map(class_key, [*own, *others, *map(self.renamed, [*own, *others])]))
        for name in asked:
            if class_key(name) not in known:
                listed = get_close_matches(name, own) or own[:_LISTED_CLASSES]
                more = f" and {len(own) - len(listed):,} more" * (len(own) > len(listed))
                raise SettingsError(
                    f"no detector has the class {name}. They have {', '.join(listed)}{more}"
                )

    def _spelled(self, name: str) -> str:
        return self._spellings.setdefault(class_key(name), name)


def _pairs(option: str, given: ClassList | None) -> list[tuple[str, str | None]]:
    if given is None:
        return []
    if isinstance(given, Mapping):
        items = [[str(old), str(new)] for old, new in given.items()]
    else:
        texts = given.split(",") if isinstance(given, str) else given
        items = [str(text).split("=") for text in texts]
    items = [[" ".join(name.split()) for name in item] for item in items]
    if (option == "--classes" and not items) or not all(all(i) and len(i) <= 2 for i in items):
        raise SettingsError(f"{option} takes a list such as person,head=face, and not {given!r}")
    return [(item[0], item[1] if len(item) == 2 else None) for item in items]
