"""Change events as NumPy columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evtools.core.columns import Array, Columns
from evtools.core.errors import InputError
from evtools.core.limits import Size


@dataclass(frozen=True, eq=False, init=False)
class Events(Columns):
    """Events: `t` int64 microseconds, `x` and `y` uint16 from the top left, `p` int8 +1 or -1.

    Columns of other types are converted if no value changes. Polarity may be given as
    -1/+1, 0/1 or booleans. `band` is each event's band number, in a multi-band stream only.
    """

    x: Array
    y: Array
    p: Array
    band: Array | None = None

    def __init__(
        self, t: ArrayLike, x: ArrayLike, y: ArrayLike, p: ArrayLike, band: ArrayLike | None = None
    ) -> None:
        columns = {
            "t": whole_numbers("t (microseconds)", t, np.int64),
            "x": whole_numbers("x", x, np.uint16),
            "y": whole_numbers("y", y, np.uint16),
            "p": _signs(p),
        }
        if band is not None:
            columns["band"] = whole_numbers("band", band, np.uint16)
        if len({len(column) for column in columns.values()}) > 1:
            lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
            raise InputError(f"event columns must have one length, but {lengths}")
        vars(self).update(columns)

    @classmethod
    def empty(cls, length: int = 0) -> Self:
        """No events, or room for a decoder to write `length` of them."""
        return cls.unchecked(
            t=np.empty(length, np.int64),
            x=np.empty(length, np.uint16),
            y=np.empty(length, np.uint16),
            p=np.empty(length, np.int8),
        )

    def extent(self) -> Size:
        """The smallest sensor that holds every event."""
        return (int(self.x.max()) + 1, int(self.y.max()) + 1) if len(self) else (0, 0)

    def inside(self, size: Size) -> Array:
        """A mask of the events that lie on a sensor of this size."""
        return (self.x < size[0]) & (self.y < size[1])

    def describe_outside(self, size: Size) -> str:
        first = int(self.inside(size).argmin())
        return (
            f"the event at x={self.x[first]}, y={self.y[first]} (t={self.t[first]} us) "
            f"is outside the {size[0]}x{size[1]} sensor"
        )


def whole_numbers(name: str, values: ArrayLike, dtype: type[np.integer]) -> Array:
    column = np.asarray(values)
    if column.ndim != 1 or column.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be one column of numbers, not {column.dtype} of shape {column.shape}"
        )
    if column.dtype != dtype and len(column):
        if column.dtype.kind == "f" and (np.rint(column) != column).any():
            example = column[(np.rint(column) != column).argmax()]
            raise InputError(f"{name} must hold whole numbers, but holds {example}")
        valid = np.iinfo(dtype)
        for extreme in (column.min().item(), column.max().item()):
            if not valid.min <= extreme <= valid.max:
                raise InputError(f"{name} holds {extreme}, outside {valid.min} to {valid.max}")
    return np.ascontiguousarray(column, dtype)


def _signs(values: ArrayLike) -> Array:
    polarity = whole_numbers("p", values, np.int8)
    if not len(polarity):
        return polarity
    if polarity.min() < -1 or polarity.max() > 1:
        raise InputError("p must hold -1/+1, 0/1 or booleans")
    return polarity if np.count_nonzero(polarity) == len(polarity) else to_signs(polarity > 0)


def to_signs(on: Array) -> Array:
    """Polarity from a boolean mask of the ON events."""
    return on.view(np.int8) * np.int8(2) - np.int8(1)
