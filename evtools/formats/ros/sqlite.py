"""ROS 2 .db3 files: an SQLite database with a row per message."""

import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path

from evtools.core.errors import InputError, LimitError
from evtools.formats.ros.storage import MAX_TOPICS, Batch, Scan, Storage, Topic

MAGIC = b"SQLite format 3\0"

_LOGS = ("-wal", "-journal")
# SQLite's complaints quote the file, which need not be valid text.
_DAMAGE = (sqlite3.Error, UnicodeDecodeError, MemoryError)


class SqliteStorage(Storage):
    def __init__(self, path: Path, scratch_path: Callable[[], Path]) -> None:
        self._path, self._fault = path, ""
        try:
            self._mend(scratch_path)
            with closing(self._connect()) as database:
                self._channels = _read_topics(database)
                self._last_row = 0
                with suppress(*_DAMAGE):
                    (self._last_row,) = next(database.execute("SELECT max(rowid) FROM messages"))
        except _DAMAGE as error:
            raise InputError(
                f"is a damaged database ({error}). Try to mend it with `sqlite3 FILE .recover`"
            ) from error
        self.topics = frozenset(self._channels.values())

    def _mend(self, scratch_path: Callable[[], Path]) -> None:
        """Switch to a copy where SQLite must write, or would read a cut page as zeros."""
        original = self._path.resolve()
        logs = {end: Path(f"{original}{end}") for end in _LOGS}
        logs = {end: log for end, log in logs.items() if log.is_file() and log.stat().st_size}
        with original.open("rb") as file:
            header = file.read(100)
        page_bytes = int.from_bytes(header[16:18]) & ~1 or 2**16
        n_pages, n_spare = divmod(original.stat().st_size, page_bytes)
        if n_spare or n_pages < int.from_bytes(header[28:32]):
            self._fault = f"is cut short after byte {n_pages * page_bytes:,}"
        if not (logs or n_spare):
            return
        self._path = shutil.copyfile(original, scratch_path())
        with self._path.open("r+b") as file:
            file.truncate(n_pages * page_bytes)
        if logs:
            self._fault = "is cut short before its end, as when a recorder is killed"
            for end, log in logs.items():
                shutil.copyfile(log, f"{self._path}{end}")
            with closing(sqlite3.connect(self._path)) as database:
                database.execute("PRAGMA journal_mode = DELETE")

    def _connect(self) -> sqlite3.Connection:
        # Immutable: no lock, log or index file appears beside it.
        address = f"{self._path.absolute().as_uri()}?mode=ro&immutable=1"
        try:
            database = sqlite3.connect(address, uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise InputError(f"cannot be read: {error}") from error
        database.text_factory = bytes
        # With this setting SQLite opens a file that is shorter than its header states.
        database.execute("PRAGMA writable_schema = ON")
        return database

    def batches(self, scan: Scan) -> Generator[Batch]:
        row, fault, limit = -(2**63), self._fault, -1
        with closing(self._connect()) as database:
            while True:
                wanted = [str(key) for key, topic in self._channels.items() if scan.wants(topic)]
                query = (
                    "SELECT rowid, topic_id, data FROM messages NOT INDEXED "
                    f"WHERE rowid > ? AND topic_id IN ({','.join(wanted)}) LIMIT ?"
                )
                batch: Batch = defaultdict(list)
                n_held, first_row = 0, row
                try:
                    for number, channel, data in database.execute(query, (row, limit)):
                        if number <= row:
                            raise sqlite3.DatabaseError("rows are out of order")
                        row = number
                        message = memoryview(data if isinstance(data, bytes) else b"")
                        batch[self._channels[channel]].append(message)
                        if (n_held := n_held + len(message) + 1) >= scan.batch_bytes:
                            break
                except (*_DAMAGE, KeyError):
                    fault = fault or f"is damaged, and cannot be read past message {max(row, 0):,}"
                    # Python steps a row ahead, and drops a whole row if that step fails.
                    if limit != 1:
                        limit, first_row = 1, row - 1
                if row == first_row:
                    break
                scan.advance(min(max(row, 0) / (self._last_row or 2**63), 1))
                yield batch
        if fault:
            scan.damage(fault)


def _read_topics(database: sqlite3.Connection) -> dict[int, Topic]:
    # A view could compute without end.
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
    if not {(b"topics",), (b"messages",)} <= set(tables):
        raise InputError("is an SQLite database, but not a ROS 2 bag: it has no topics or messages")
    names = ("name", "type", "serialization_format")
    columns = ", ".join(f"ifnull(CAST({name} AS BLOB), x'')" for name in names)
    rows = database.execute(f"SELECT rowid, {columns} FROM topics").fetchmany(MAX_TOPICS + 1)
    if len(rows) > MAX_TOPICS:
        raise LimitError(f"has more topics than the limit of {MAX_TOPICS:,}")
    return {number: Topic.of(*fields) for number, *fields in rows}
