"""Each detector's raw output, kept so that a frame is never looked at twice."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic

import numpy as np

from evtools.core.columns import Array
from evtools.core.detector import Detections
from evtools.core.errors import OutputError
from evtools.core.labels import DESCRIPTOR_WIDTH
from evtools.core.samples import Boxes

# It is part of every file's name. Raise it when the layout changes, or how frames are prepared.
VERSION = 1
_COMMIT_SECONDS = 1.0
_LOCK_SECONDS = 60.0
_ROW = np.dtype([("descriptor", "<f4", DESCRIPTOR_WIDTH), ("score", "<f4"), ("class_id", "<i4")])
_SCHEMA = """
    PRAGMA synchronous = NORMAL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS frames (t_us INTEGER PRIMARY KEY, min_score REAL, boxes BLOB);
    CREATE TABLE IF NOT EXISTS classes (id INTEGER PRIMARY KEY, name TEXT UNIQUE, is_declared);
    COMMIT;
"""


def path_for(folder: Path, *facts: object) -> Path:
    digest = hashlib.sha256(json.dumps([VERSION, *facts], default=str).encode())
    return folder / f"{digest.hexdigest()[:32]}.sqlite"


class SavedOutput:
    """One detector's boxes on one recording. `class_id` indexes `class_names()`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._class_ids: dict[str, int] = {}
        self._unsaved: list[tuple[int, float, bytes]] = []
        self._saved_at = monotonic()

    def times(self, min_score: float) -> Array:
        """Of the frames whose boxes are all there, down to this score."""
        rows = self._database.execute("SELECT t_us FROM frames WHERE min_score <= ?", [min_score])
        return np.fromiter((t for (t,) in rows), np.int64)

    def class_names(self) -> list[str]:
        return [name for (name,) in self._database.execute("SELECT name FROM classes ORDER BY id")]

    def knows_all_classes(self) -> bool:
        return bool(self._database.execute("SELECT max(is_declared) FROM classes").fetchone()[0])

    def list_classes(self, names: Sequence[str], are_declared: bool) -> None:
        with self._database:
            self._database.executemany(
                "INSERT OR IGNORE INTO classes (name, is_declared) VALUES (?, ?)",
                [(name, are_declared) for name in names],
            )
        self._class_ids = {name: number for number, name in enumerate(self.class_names())}

    def add(self, t_us: int, found: Detections, min_score: float) -> None:
        if not self._class_ids.keys() >= set(found.classes):
            self.list_classes(found.classes, are_declared=False)
        rows = np.empty(len(found.scores), _ROW)
        rows["descriptor"] = found.descriptor()
        rows["score"] = found.scores
        rows["class_id"] = [self._class_ids[name] for name in found.classes]
        self._unsaved.append((t_us, min_score, rows.tobytes()))
        if monotonic() - self._saved_at > _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        # In one short transaction, as another process may be labelling the same recording.
        with self._database:
            self._database.executemany("REPLACE INTO frames VALUES (?, ?, ?)", self._unsaved)
        self._unsaved, self._saved_at = [], monotonic()

    def boxes_at(self, times: Array) -> Boxes:
        """For some ascending times."""
        wanted = set(times.tolist())
        frames = self._database.execute(
            "SELECT t_us, boxes FROM frames WHERE t_us BETWEEN ? AND ? ORDER BY t_us",
            times[[0, -1]].tolist(),
        )
        found = {t: blob for t, blob in frames if t in wanted}
        rows = np.frombuffer(b"".join(found.values()), _ROW)
        counts = [len(blob) // _ROW.itemsize for blob in found.values()]
        t = np.fromiter(found, np.int64).repeat(counts)
        return Boxes(t, rows["descriptor"], rows["score"], rows["class_id"])


@contextmanager
def saved_output(path: Path | None) -> Iterator[SavedOutput]:
    """With no path, SQLite keeps a temporary file. What was added is kept after any failure."""
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path or "", timeout=_LOCK_SECONDS)
    except (OSError, sqlite3.Error) as error:
        raise _unusable(path, error) from error
    try:
        with closing(database):
            database.executescript(_SCHEMA)
            saved = SavedOutput(database)
            try:
                yield saved
            finally:
                saved.commit()
    except sqlite3.Error as error:
        raise _unusable(path, error) from error


def copy_saved(old: Path, new: Path, keep_old: bool) -> None:
    """For a copy of a recording. It only saves work, so it may fail."""
    with suppress(OSError, sqlite3.Error):
        with closing(sqlite3.connect(old)) as source, closing(sqlite3.connect(new)) as copy:
            source.backup(copy)
        if not keep_old:
            old.unlink()


def _unusable(path: Path | None, error: Exception) -> OutputError:
    return OutputError(
        f"{path or 'a temporary file'}: cannot keep a detector's output ({error}). Delete it if "
        "it is damaged, name another folder with --cache, or give --no-cache"
    )
