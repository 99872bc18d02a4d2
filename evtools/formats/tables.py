"""Events from a table of numbers: which column is which, and the unit of its times."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import MAX_SIDE, Size, check_time_range
from evtools.core.parallel import ordered_map
from evtools.core.reader import Hints, Request, Surveyed
from evtools.core.units import NANOSECONDS_PER
from evtools.formats.clock import unwrapped
from evtools.formats.naming import ROLES, Order, named_order, unit_in

Block = Sequence[Array]
"""Successive rows of a table, as columns."""

Fetched = Callable[[], Iterable[Array]]
"""Gives t, x, y and p of some rows as they are stored, on any thread."""

STORED_TYPES = {"t": "<i8", "x": "<u2", "y": "<u2", "p": "|u1"}
"""The columns as other tools expect them, with a polarity of 0 or 1."""

FACTS = ("width", "height", "t_offset", "time_unit", "timestamp_scale_ms")
"""The names of the single values that are stored beside the columns."""

_FIRST_SAMPLE_ROWS = 2**12
MAX_SAMPLE_ROWS = 2**20
# This many different times with no fraction among them are not plausibly seconds.
_TELLING_TIMES = 8
# The scale that eventcv stores: milliseconds to a tick.
_UNIT_OF_SCALE = {1e-6: "ns", 1e-3: "us", 1.0: "ms", 1e3: "s"}


@dataclass(frozen=True)
class Layout:
    order: Order
    unit: str
    is_unit_inferred: bool = False
    offset_us: int = 0

    def read(
        self, fetched: Iterable[Fetched], request: Request, max_disorder_us: int
    ) -> Iterator[Surveyed]:
        return unwrapped(
            ordered_map(self.convert, fetched, request.threads), request, max_disorder_us
        )

    def convert(self, finish: Fetched) -> tuple[Surveyed, bool]:
        """The events, and whether their times were stored as 32-bit microseconds."""
        t, x, y, p = finish()
        t_us = to_microseconds(t, self.unit)
        events = Events(t_us + self.offset_us if self.offset_us else t_us, x, y, p)
        # Chunks are the caller's to change, and a library's buffers may not be.
        locked = {name: c for name, c in events.columns().items() if not c.flags.writeable}
        vars(events).update({name: column.copy() for name, column in locked.items()})
        return Surveyed.of(events), self.unit == "us" and t.dtype.str[1:] in ("i4", "u4")


def stored_columns(events: Events) -> dict[str, Array]:
    t, x, y = map(np.ascontiguousarray, (events.t, events.x, events.y))
    return {"t": t, "x": x, "y": y, "p": (events.p > 0).view(np.uint8)}


def to_microseconds(times: Array, unit: str) -> Array:
    """Rounded to the nearest, and ties to the even one."""
    if times.dtype.kind not in "iuf":
        raise InputError(f"times must be numbers, not {times.dtype}")
    nanoseconds = NANOSECONDS_PER[unit]
    if unit == "us" and times.dtype.kind in "iu" and times.dtype != np.uint64:
        return times.astype(np.int64, copy=False)
    if times.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            times = np.multiply(times, nanoseconds / 1000, dtype=np.float64)
        if np.isnan(lowest := times.min(initial=0)):
            raise InputError("a time is not a number (NaN). Remove the rows that have no time")
        check_time_range(lowest, times.max(initial=0))
        return np.rint(times, out=times).astype(np.int64)
    check_time_range(
        *(int(end) * nanoseconds / 1000 for end in (times.min(initial=0), times.max(initial=0)))
    )
    if unit != "ns":
        return times.astype(np.int64) * (nanoseconds // 1000)
    whole, rest = np.divmod(times.astype(np.int64), 1000)
    return whole + (rest + (whole & 1) > 500)


def stated_size(facts: Mapping[str, object]) -> Size | None:
    """From the `width` and `height` that many tools store beside their columns."""
    if "width" not in facts or "height" not in facts:
        return None
    try:
        width, height = (int(np.asarray(facts[side]).item()) for side in ("width", "height"))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError("its width and height are not single numbers") from error
    return width, height


def stated_unit(facts: Mapping[str, object]) -> str | None:
    for key in "time_unit", "unit", "units":
        if key in facts and (unit := unit_in(" ".join(np.asarray(facts[key]).astype(str).flat))):
            return unit
    if "timestamp_scale_ms" in facts:
        scale = float(np.asarray(facts["timestamp_scale_ms"]).item())
        if scale not in _UNIT_OF_SCALE:
            raise InputError(f"its times are in ticks of {scale} ms. Store them in microseconds")
        return _UNIT_OF_SCALE[scale]
    return None


def choose_order(names: Sequence[str] | None, n_columns: int, hints: Hints) -> Order | None:
    """From --columns or else the names; None if it is left to the data."""
    if hints.columns is not None:
        if len(hints.columns) > n_columns:
            raise InputError(f"has {n_columns} columns, and --columns lists {len(hints.columns)}")
        return tuple(map(hints.columns.index, ROLES))
    if n_columns < len(ROLES):
        raise InputError(f"has {n_columns} columns, and events need a time, x, y and a polarity")
    if names is None:
        if n_columns != len(ROLES):
            raise InputError(f"has {n_columns} columns and no names for them. {_NAME_THEM}")
        return None
    order = named_order(names)
    if order is None:
        listing = ", ".join(map(repr, names[:12]))
        raise InputError(
            f"its columns, {listing}, do not name t, x, y and p once each. {_NAME_THEM}"
        )
    return order


_NAME_THEM = "Give their order with --columns, such as --columns t,x,y,p, with _ for one to skip"


def settle(
    blocks: Iterator[Block], order: Order | None, unit: str | None, usual: Order | None = None
) -> Layout:
    """Read as far as it takes to know what is not given. `usual` is the dialect's own order."""
    if order is not None and unit is not None:
        return Layout(order, unit)
    for sample, is_whole in _growing_samples(blocks):
        is_final = is_whole or len(sample[0]) >= MAX_SAMPLE_ROWS
        orders = [order] if order else _allowed_orders(sample, usual)
        if len(orders) != 1 and (is_final or not orders):
            raise _no_single_order(orders)
        if len(orders) == 1 and (found := unit or _unit_of(sample, orders[0], is_final)):
            return Layout(orders[0], found, is_unit_inferred=unit is None)
    return Layout(order or (0, 1, 2, 3), unit or "us")


def _growing_samples(blocks: Iterator[Block]) -> Iterator[tuple[Block, bool]]:
    """The first rows, in lengths that do not depend on the blocks, and whether they are all."""
    parts: list[Block] = []
    n_held, n_wanted = 0, _FIRST_SAMPLE_ROWS
    for block in blocks:
        parts.append(block)
        n_held += len(block[0])
        while n_held >= n_wanted:
            parts = [list(map(np.concatenate, zip(*parts, strict=True)))]
            yield [column[:n_wanted] for column in parts[0]], False
            n_wanted *= 4
    if n_held:
        yield list(map(np.concatenate, zip(*parts, strict=True))), True


def _allowed_orders(sample: Block, usual: Order | None) -> list[Order]:
    # No data tells x from y, and every known writer puts y straight after x.
    is_whole = [(np.rint(column) == column).all() for column in sample]
    lows, highs = [column.min() for column in sample], [column.max() for column in sample]

    def within(column: int, low: int, high: int) -> bool:
        return bool(is_whole[column] and low <= lows[column] and highs[column] <= high)

    possible = [
        (t, x, y, p)
        for t, x, y, p in permutations(range(4))
        if y == x + 1 and within(x, 0, MAX_SIDE) and within(y, 0, MAX_SIDE) and within(p, -1, 1)
    ]
    if usual in possible:
        return [usual]
    # Where just one column has decimals, that is the time, even if they are all zeros.
    decimal = [place for place, column in enumerate(sample) if column.dtype.kind == "f"]
    timed = [order for order in possible if [order[0]] == decimal] or possible
    return [order for order in timed if _mostly_rises(sample, order[0])] or list(timed)


def _mostly_rises(sample: Block, place: int) -> bool:
    times = sample[place]
    # In a few rows y may rise by chance, and must not win over a first column with a swapped pair.
    n_allowed = max(len(times) // 4, 1) if place == 0 else len(times) // 10
    return int(np.count_nonzero(times[1:] < times[:-1])) <= n_allowed


def _no_single_order(orders: Sequence[Order]) -> InputError:
    if not orders:
        return InputError(
            "has no names for its columns, and they do not look like a time, whole x and y, and "
            f"a polarity of 0/1 or -1/+1. {_NAME_THEM}"
        )
    spelled = [",".join(ROLES[order.index(place)] for place in range(4)) for order in orders]
    return InputError(
        f"has no names for its columns, which could be {' or '.join(spelled)}. "
        f"Give their order, such as --columns {spelled[0]}"
    )


def _unit_of(sample: Block, order: Order, is_final: bool) -> str | None:
    """Decimals are seconds and integers microseconds; None while there is too little to tell."""
    times = sample[order[0]]
    if times.dtype.kind == "f" and (np.rint(times) != times).any():
        return "s"
    is_telling = len(np.unique(times)) >= _TELLING_TIMES
    if not is_telling and not is_final:
        return None
    # Where even x is a decimal, every column was saved as one, whatever it counts.
    if times.dtype.kind == "f" and (
        is_telling or (sample[order[1]].dtype.kind == "f" and times.any())
    ):
        raise InputError(
            "its times are stored as decimals, which means seconds, yet all are whole numbers. "
            "Give their unit, such as --time-unit us"
        )
    return "s" if times.dtype.kind == "f" else "us"


def layout_of(
    names: Sequence[str] | None,
    n_columns: int,
    blocks: Iterator[Block],
    hints: Hints,
    facts: Mapping[str, object],
    usual: Order | None = None,
) -> Layout:
    """`facts` are the single values that are stored beside the columns."""
    order = choose_order(names, n_columns, hints)
    named_unit = unit_in(names[order[0]]) if names and order else None
    layout = settle(blocks, order, hints.time_unit or stated_unit(facts) or named_unit, usual)
    offset = np.asarray(facts.get("t_offset", 0))
    if offset.size != 1 or (
        offset.any() and (layout.unit != "us" or offset.dtype.kind not in "iu")
    ):
        raise InputError(
            "has a t_offset, which is understood only as in DSEC: one whole number of "
            "microseconds, beside times in microseconds. Add it to the times"
        )
    check_time_range(offset_us := int(offset.item()), 0)
    return replace(layout, offset_us=offset_us)


def coarseness(times: Array, unit: str) -> str | None:
    """Words for a note, if floats of this size cannot hold every microsecond."""
    if times.dtype.kind != "f" or times.dtype.itemsize == 8 or not times.size:
        return None
    step_us = float(np.spacing(np.abs(times)).max()) * NANOSECONDS_PER[unit] / 1000
    return f"stores times as {times.dtype}, in steps of {step_us:,.0f} us" if step_us > 1 else None
