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
    if np.can_cast(column.dtype, dtype):
        return np.ascontiguousarray(column, dtype)
    with np.errstate(invalid="ignore"):
        converted = column.astype(dtype)
    if column.dtype.kind == "i" and column.itemsize == converted.itemsize:
        is_exact = converted.view(f"i{converted.itemsize}").min(initial=0) >= 0
    else:
        is_exact = (converted == column).all()
    if not is_exact:
        wrong, valid = column[(converted != column).argmax()], np.iinfo(dtype)
        if np.isnan(wrong) or (np.isfinite(wrong) and wrong % 1):
            raise InputError(f"{name} must hold whole numbers, but holds {wrong}")
        raise InputError(f"{name} holds {wrong}, outside {valid.min} to {valid.max}")
    return converted


def _signs(values: ArrayLike) -> Array:
    column = np.asarray(values)
    if column.ndim == 1 and column.dtype.kind in "bu" and column.itemsize == 1:
        flags = np.ascontiguousarray(column).view(np.uint8)
        if flags.max(initial=0) <= 1:
            return to_signs(flags)
        raise InputError(f"p must hold -1/+1, 0/1 or booleans, not {flags.max()}")
    polarity = whole_numbers("p", column, np.int8)
    if polarity.min(initial=0) < -1 or polarity.max(initial=0) > 1:
        raise InputError("p must hold -1/+1, 0/1 or booleans")
    return polarity if polarity.all() else to_signs(polarity > 0)


def to_signs(on: Array) -> Array:
    """Polarity from a boolean mask of the ON events."""
    doubled = np.add(on.view(np.int8), on.view(np.int8))
    return np.subtract(doubled, 1, out=doubled)
