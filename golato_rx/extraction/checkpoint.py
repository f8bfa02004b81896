"""The finished rows of an extraction job, in SQLite."""

import functools
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple

from golato_rx.sqlite.file import SqliteFile, is_busy
from golato_rx.sqlite.format import OtherKindOfFile, SqliteFormat
from golato_rx.sqlite.temporary import TemporaryDatabase
from golato_rx.values.errors import OptionsError

_SCHEMA = (
    """CREATE TABLE answers (
        request TEXT NOT NULL, key TEXT NOT NULL,
        messages TEXT NOT NULL, usage TEXT NOT NULL, stopped TEXT, made_with TEXT NOT NULL
    )""",
    "CREATE INDEX answers_by_request ON answers (request, key)",
)
# Version 1 had only the table `results`, which a new file does not need. Its rows move to `answers` as jobs claim them.
_FORMAT = SqliteFormat(b"GLTO", upgrades=((), _SCHEMA))


class Stored(NamedTuple):
    """One stored answer. It omits the prompt, which can be made again from the row. All but `stopped` are JSON."""

    messages: str
    usage: str
    stopped: str | None
    made_with: str


class Checkpoint:
    """A job's answers, found by a digest of their request and by their row's key. No answer is ever overwritten.

    It keeps its file to itself until `close`. With no path it is a temporary file.
    """

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.name = "the job's temporary file" if path is None else str(Path(path).expanduser().absolute())
        self._lock = threading.RLock()
        self._is_closed = False
        self._database = TemporaryDatabase(self.name, *_SCHEMA) if path is None else _opened(Path(self.name))
        has_table = self.execute("SELECT 1 FROM sqlite_master WHERE name = 'results'")
        self.has_version_1 = bool(has_table and self.execute("SELECT 1 FROM results LIMIT 1"))

    def find(self, request: str, key: str | None) -> list[Stored]:
        """Give the answers to a request, oldest first. With a `key`, give only those of that row."""
        query = "SELECT messages, usage, stopped, made_with, rowid FROM answers WHERE request = ?"
        rows = self.execute(query, request) if key is None else self.execute(f"{query} AND key = ?", request, key)
        return [Stored(*row[:-1]) for row in sorted(rows, key=lambda row: row[-1])]

    def add(self, request: str, key: str, stored: Stored) -> None:
        """Store an answer. It is committed when this returns."""
        self.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", request, key, *stored)

    def find_version_1(self, request: str, key: str) -> list[Stored]:
        query = "SELECT messages, usage, stopped, '' FROM results WHERE key = ? AND request = ?"
        return [Stored(*row) for row in self.execute(query, key, request)]

    def remove_version_1(self, request: str, key: str) -> None:
        self.execute("DELETE FROM results WHERE key = ? AND request = ?", key, request)

    def execute(self, statement: str, *values: object) -> list[Any]:
        """Run one statement and give its rows. After `close`, which may come from any thread, it does nothing."""
        with self._lock:
            if self._is_closed:
                return []
            with self._database.connected() as db:
                return db.execute(statement, values).fetchall()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._database.close()


class SeenKeys:
    """The keys of a job's rows so far. They are kept in a temporary database, so that memory stays flat."""

    def __init__(self) -> None:
        schema = "CREATE TABLE seen (key TEXT PRIMARY KEY, repeats INTEGER DEFAULT 0) WITHOUT ROWID"
        self._database = TemporaryDatabase("the job's temporary file", schema)

    def add(self, key: str) -> None:
        """Note a key, and refuse one that came before."""
        with self._database.connected() as db:
            if not db.execute("INSERT OR IGNORE INTO seen (key) VALUES (?)", (key,)).rowcount:
                raise OptionsError(f"two rows have the key {key}")

    def count(self, key: str) -> int:
        """Note a key, and say how often it came before."""
        with self._database.connected() as db:
            if db.execute("INSERT OR IGNORE INTO seen (key) VALUES (?)", (key,)).rowcount:
                return 0
            db.execute("UPDATE seen SET repeats = repeats + 1 WHERE key = ?", (key,))
            return int(db.execute("SELECT repeats FROM seen WHERE key = ?", (key,)).fetchone()[0])

    def close(self) -> None:
        self._database.close()


def _opened(path: Path) -> SqliteFile:
    file = SqliteFile(path, _FORMAT, functools.partial(_describe, path), exclusive=True)
    file.open()
    return file


def _describe(path: Path, error: Exception) -> str:
    if is_busy(error):
        return f"{path} is in use by another job"
    if isinstance(error, OtherKindOfFile):
        return f"{path} is not a golato_rx checkpoint"
    return f"{path} cannot be used as a checkpoint: {error}"
