"""Binary frames, drawn once and kept as bits, which are quicker to read than their events."""

import math

import numpy as np

from evtools.core.columns import Array
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.pairing.spool import Spool


class BinaryFrames:
    """(C, H, W) bool for each of `numbers`, by its place among them."""

    def __init__(self, pairs: Pairs, numbers: Array) -> None:
        self._spool, self._starts, self._shapes = Spool(np.uint8), [0], []
        for number in numbers.tolist():
            frame = pairs.network_input(number)
            self._spool.append(np.packbits(frame > 0))
            self._starts.append(len(self._spool))
            self._shapes.append(frame.shape)

    def __getitem__(self, place: int) -> Array:
        stored, shape = self._spool.read(*self._starts[place : place + 2]), self._shapes[place]
        return np.unpackbits(stored, count=math.prod(shape)).view(bool).reshape(shape)
