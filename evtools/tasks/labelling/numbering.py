"""One number for each class, across the detectors and the existing labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evtools.core.labels import column
from evtools.core.samples import Boxes


class ClassNumbers:
    """Existing labels keep their numbers, and other classes get their place in `detected`.

    A class whose number is taken gets one after all the rest.
    """

    def __init__(self, truth: Sequence[Boxes], detected: Sequence[str]) -> None:
        wishes = [
            pair
            for table in truth
            if table.class_id is not None
            for pair in zip(column(table, "class_name"), table.class_id.ravel(), strict=True)
        ]
        wishes = [*dict.fromkeys(wishes), *((name, n) for n, name in enumerate(detected))]
        self._numbers: dict[str, int] = {}
        taken = set()
        for name, number in wishes:
            if name not in self._numbers and number not in taken:
                self._numbers[name] = int(number)
                taken.add(number)
        self._next = int(max(taken, default=-1)) + 1
        for name, _ in wishes:
            self.of(name)

    def of(self, name: str) -> int:
        if name not in self._numbers:
            self._numbers[name], self._next = self._next, self._next + 1
        return self._numbers[name]

    def numbered(self, boxes: Boxes) -> Boxes:
        ids = np.fromiter(map(self.of, column(boxes, "class_name")), np.int32, len(boxes))
        return replace(boxes, class_id=ids)
