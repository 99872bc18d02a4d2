"""NPY and NPZ: a structured array, a plain N x 4 array, or an array for each column."""

import io
import math
import tokenize
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import call, itemgetter
from typing import IO, NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import EvtoolsError, InputError, note
from evtools.core.events import Events
from evtools.core.parallel import ordered_map
from evtools.core.reader import Device, Hints, Reader, Request, Surveyed
from evtools.core.source import Source
from evtools.formats import blocks
from evtools.formats.compressed import ZIP_ERRORS, close_archive, open_archive
from evtools.formats.naming import named_order
from evtools.formats.tables import FACTS, Block, Fetched, coarseness, layout_of, stated_size

MAX_ROW_BYTES = 2**12
MAX_MEMBERS = 1_000
_HEADERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
Open = Callable[[bool], IO[bytes]]


class Header(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype


class _Stored(NamedTuple):
    """An array in a file. `open` takes `last`, as `Source.open` does."""

    open: Open
    offset: int
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype


class _Run(NamedTuple):
    """Rows that lie one after another in a file. A row is one cell or several."""

    open: Open
    offset: int
    n_rows: int
    row_type: np.dtype

    def columns(self, rows: Array) -> list[Array]:
        if rows.dtype.names:
            return [rows[name] for name in rows.dtype.names]
        return list(rows.reshape(len(rows), math.prod(rows.shape[1:])).T)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except EvtoolsError:
        raise
    except (*ZIP_ERRORS, LookupError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"is not a sound NumPy file ({error})") from error


class _ArrayReader(Reader):
    _is_deflated = False

    def _prepare(
        self, runs: list[_Run], names: Sequence[str] | None, hints: Hints, facts: dict[str, Array]
    ) -> None:
        self._runs = runs
        empty = [column for run in runs for column in run.columns(np.empty(0, run.row_type))]
        self._names = names or [str(place + 1) for place in range(len(empty))]
        sample = self._blocks(Request(0, (Events,)))
        self._layout = layout_of(names, len(empty), sample, hints, facts)
        self.devices = [Device(stated_size(facts))]

    def may_hold(self, kind: type) -> bool:
        return kind is Events

    def unread(self) -> list[str]:
        order = self._layout.order
        return [f"column {name}" for place, name in enumerate(self._names) if place not in order]

    def packets(self, request: Request) -> Iterator[Surveyed]:
        if Events in request.kinds:
            yield from self._layout.read(self._fetched(request), request, self.max_disorder_us)

    def _fetched(self, request: Request) -> Iterator[Fetched]:
        times = np.empty(0)
        for block in self._blocks(request):
            times = block[self._layout.order[0]]
            yield partial(itemgetter(*self._layout.order), block)
        if words := coarseness(times, self._layout.unit):
            note(f"{self.path} {words}")

    def _blocks(self, request: Request) -> Iterator[Block]:
        runs, n_rows = self._runs, self._runs[0].n_rows
        step = max(4 * blocks.BLOCK_BYTES // max(run.row_type.itemsize for run in runs), 1)
        with ExitStack() as resources, _parsing():
            last = request.last and len(runs) == 1
            files = [resources.enter_context(run.open(last)) for run in runs]
            for file, run in zip(files, runs, strict=True):
                _skip(file, run.offset)
            for start in range(0, n_rows, step):
                wanted = min(step, n_rows - start)
                reads = [
                    partial(_read, f, run.row_type, wanted)
                    for f, run in zip(files, runs, strict=True)
                ]
                parts = list(ordered_map(call, reads, request.threads if self._is_deflated else 1))
                n_read = min(map(len, parts))
                request.advance((start + n_read) / n_rows)
                if n_read:
                    yield [
                        c
                        for run, rows in zip(runs, parts, strict=True)
                        for c in run.columns(rows[:n_read])
                    ]
                if n_read < wanted:
                    request.damage(
                        f"is cut short after {start + n_read:,} of its {n_rows:,} events"
                    )
                    return


class NpyReader(_ArrayReader):
    format = "npy"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with _parsing():
            stored = _stored(source.open)
            self._prepare(_table_runs(stored), stored.dtype.names, hints, {})


class NpzReader(_ArrayReader):
    format = "npz"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._archive = open_archive(source)
        try:
            with _parsing():
                self._find_events(hints)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        close_archive(self._archive)

    def unread(self) -> list[str]:
        return [*super().unread(), *(f"array {name}" for name in self._others)]

    def _find_events(self, hints: Hints) -> None:
        members = self._archive.namelist()
        self._is_deflated = any(member.compress_type for member in self._archive.infolist())
        if len(members) > MAX_MEMBERS:
            raise InputError(f"holds {len(members):,} arrays, and the limit is {MAX_MEMBERS:,}")
        arrays = {
            member.removesuffix(".npy"): _stored(partial(self._open_member, member))
            for member in members
            if member.endswith(".npy")
        }
        facts = {key: _single(arrays.pop(key)) for key in FACTS if key in arrays}
        columns = {name: each for name, each in arrays.items() if _is_column(each)}
        tables = {name: each for name, each in arrays.items() if is_table(each)}
        names: Sequence[str] | None
        if order := named_order(list(columns)):
            # The other arrays may be of any length, and are not read.
            # Arrays have names and no order, so --columns has nothing to say of them.
            hints = replace(hints, columns=None)
            names = used = [name for place, name in enumerate(columns) if place in order]
        elif len(tables) == 1 or "events" in tables:
            used = ["events"] if "events" in tables else list(tables)
            names = tables[used[0]].dtype.names
        elif len(columns) >= 4:
            used = list(columns)
            names = None if used[0] == "arr_0" else used
        else:
            listing = ", ".join(f"{name} {each.shape}" for name, each in list(arrays.items())[:8])
            raise InputError(f"holds no events: no t, x, y and p, nor one table, but {listing}")
        if len(used) == 1:
            runs = _table_runs(tables[used[0]])
        else:
            runs = [
                _Run(a.open, a.offset, math.prod(a.shape), a.dtype)
                for a in map(arrays.__getitem__, used)
            ]
        if len({run.n_rows for run in runs}) > 1:
            lengths = ", ".join(f"{n} has {r.n_rows:,}" for n, r in zip(used, runs, strict=True))
            raise InputError(f"its columns differ in length: {lengths}")
        self._others = [name for name in arrays if name not in used]
        self._prepare(runs, names, hints, facts)

    def _open_member(self, member: str, last: bool) -> IO[bytes]:
        return self._archive.open(member)


def _stored(open_file: Open) -> _Stored:
    with open_file(False) as file:
        return _Stored(open_file, *read_header(file))


def read_header(file: IO[bytes]) -> Header:
    with _parsing():
        counted = _Counting(file)
        version = np.lib.format.read_magic(counted)[0]
        shape, is_fortran, dtype = _HEADERS[min(version, 2)](counted)
    if min(shape, default=0) < 0:
        raise InputError(f"its header is damaged: an array has the shape {shape}")
    return Header(counted.n_bytes, shape, is_fortran, dtype)


class _Counting:
    """A file that knows its place even if it cannot seek, and bounds what a header may ask for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.n_bytes = 0

    def read(self, n_bytes: int = 0) -> bytes:
        data = self._file.read(min(n_bytes, max(2**16 - self.n_bytes, 0)))
        self.n_bytes += len(data)
        return data


def _is_column(array: _Stored) -> bool:
    is_flat = bool(array.shape) and math.prod(array.shape) in array.shape
    return is_flat and array.dtype.kind in "biuf"


def is_table(array: _Stored | Header) -> bool:
    if array.dtype.names:
        return len(array.shape) == 1 and len(array.dtype.names) >= 4
    return len(array.shape) == 2 and array.dtype.kind in "iuf" and bool({4, 5} & set(array.shape))


def _table_runs(array: _Stored) -> list[_Run]:
    if array.dtype.hasobject:
        raise InputError("holds pickled objects, which are never loaded. Save plain arrays")
    if not is_table(array) or array.dtype.itemsize > MAX_ROW_BYTES:
        raise InputError(
            f"holds no events, but a {array.dtype} array of shape {array.shape}. Events are an "
            "N x 4 array, or a structured one with the fields t, x, y and p"
        )
    if array.dtype.names:
        return [_Run(array.open, array.offset, array.shape[0], array.dtype)]
    is_upright = array.shape[1] == 4 or array.shape[0] not in (4, 5) or array.shape == (5, 5)
    n_rows, n_columns = array.shape if is_upright else array.shape[::-1]
    if is_upright != array.is_fortran:
        return [_Run(array.open, array.offset, n_rows, np.dtype((array.dtype, n_columns)))]
    length = n_rows * array.dtype.itemsize
    return [
        _Run(array.open, array.offset + n * length, n_rows, array.dtype) for n in range(n_columns)
    ]


def _single(array: _Stored) -> Array:
    if math.prod(array.shape) != 1 or array.dtype.hasobject or array.dtype.itemsize > MAX_ROW_BYTES:
        raise InputError(f"each of {', '.join(FACTS)} must be one plain value")
    with array.open(False) as file:
        _skip(file, array.offset)
        return _read(file, array.dtype, 1)


def _skip(file: IO[bytes], n_bytes: int) -> None:
    # Not in an archive, where some Pythons seek to the wrong place while other members are open.
    if isinstance(file, io.BufferedReader) and file.seekable():
        file.seek(n_bytes)
        return
    while n_bytes > 0 and (data := file.read(min(n_bytes, blocks.BLOCK_BYTES))):
        n_bytes -= len(data)


def _read(file: IO[bytes], row_type: np.dtype, n_rows: int) -> Array:
    data = file.read(n_rows * row_type.itemsize)
    return np.frombuffer(data, row_type, len(data) // row_type.itemsize)
