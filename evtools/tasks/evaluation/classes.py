"""Matching classes by name."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evtools.core.classes import ClassMap
from evtools.core.columns import Array
from evtools.core.errors import InputError, note
from evtools.core.labels import class_names
from evtools.core.wording import listed
from evtools.formats.naming import by_numbers
from evtools.tasks.evaluation.sides import Side

LEFT_OUT = -1


class Classes(NamedTuple):
    names: list[str]
    numbers: list[Array]
    """For each side, each box's place in `names`, or `LEFT_OUT`."""


def match_classes(truth: Side, predictions: Sequence[Side], mapping: ClassMap) -> Classes:
    sides = [truth, *predictions]
    given = [class_names(side.boxes).tolist() for side in sides]
    renames = [{old: mapping(old) for old in dict.fromkeys(names)} for names in given]
    _name_the_unnamed(sides, renames, mapping)
    for side, renamed in zip(predictions, renames[1:], strict=True):
        _check_meeting(side, renamed, truth, renames[0], mapping)
    names = mapping.kept or sorted(set().union(*map(_kept, renames)), key=by_numbers)
    places = {name: place for place, name in enumerate(names)}
    numbers = []
    for olds, renamed in zip(given, renames, strict=True):
        place_of = {old: LEFT_OUT if new is None else places[new] for old, new in renamed.items()}
        numbers.append(np.array([place_of[old] for old in olds], np.int64))
    return Classes(names, numbers)


_Renamed = dict[str, str | None]


def _kept(renamed: _Renamed) -> set[str]:
    return {new for new in renamed.values() if new is not None}


def _name_the_unnamed(sides: list[Side], renames: list[_Renamed], mapping: ClassMap) -> None:
    """A side with one class and no name for it has the others' class, if they have just one."""
    unnamed = {
        number: old
        for number, renamed in enumerate(renames)
        for old, new in renamed.items()
        if len(renamed) == 1 and old.isdecimal() and new in (None, None if mapping.kept else old)
    }
    others = [renamed for number, renamed in enumerate(renames) if number not in unnamed]
    named = set(mapping.kept or ()).union(*map(_kept, others)) or {*list(unnamed.values())[:1]}
    if len(named) != 1:
        return
    [name] = named
    for number, old in unnamed.items():
        # Digits may be true names, but then so are those on the other side.
        is_name = name.isdecimal() and sides[number].boxes.class_name is not None
        if old != name and not is_name and not any(old in renamed for renamed in others):
            renames[number][old] = name
            note(f"{sides[number].name}: has one class and no name for it; taking it as {name}")


def _check_meeting(
    side: Side, predicted: _Renamed, truth: Side, true: _Renamed, mapping: ClassMap
) -> None:
    if not predicted or not true:
        return
    ours, theirs = (
        {new or mapping.renamed(old) for old, new in x.items()} for x in (predicted, true)
    )
    extra, unmet = sorted(ours - theirs), sorted(_kept(true) - ours)
    if not extra:
        return
    old, new = extra[0], (unmet or sorted(theirs))[0]
    pair = f"{new}={old}" if new.isdecimal() and not old.isdecimal() else f"{old}={new}"
    pair = pair if len(extra) == 1 or not (old.isdecimal() or new.isdecimal()) else "NUMBER=NAME"
    fix = f"If two of them are one class, say so with the like of --rename '{pair}'"
    if not ours & (theirs | {*(mapping.kept or ())}):
        raise InputError(
            f"{side.name}: has the classes {listed(extra, 8)}, and {truth.name} has none of them, "
            f"but {listed(sorted(theirs), 8)}. {fix}"
        )
    if unmet and not {*extra} <= {*(mapping.kept or ())}:
        note(f"{side.name}: has no {listed(unmet)}, and {truth.name} has no {listed(extra)}. {fix}")
