"""One number for each class, across tables of boxes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from evtools.core.classes import class_key
from evtools.core.labels import class_names, column
from evtools.core.samples import Boxes


class ClassNumbers:
    """A class keeps the first number that it comes with, unless another class has that."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def add(self, wishes: Iterable[tuple[str, int]]) -> None:
        pairs, taken = dict.fromkeys(wishes), set(self._numbers.values())
        spare = max([*taken, *(number for _, number in pairs)], default=0) + 1
        for name, number in pairs:
            if class_key(name) not in self._numbers:
                if number in taken:
                    number, spare = spare, spare + 1
                self._numbers[class_key(name)] = number
                taken.add(number)

    def of(self, name: str) -> int:
        return self._numbers[class_key(name)]

    def numbered(self, boxes: Boxes) -> Boxes:
        """The boxes with these numbers, after adding their classes."""
        names, own = class_names(boxes), column(boxes, "class_id")
        self.add(zip(names.tolist(), own.tolist(), strict=True))
        by_name = {name: self.of(name) for name in set(names)}
        ids = np.array([by_name[name] for name in names], np.int32)
        return boxes if (ids == own).all() else replace(boxes, class_id=ids, class_name=names)
