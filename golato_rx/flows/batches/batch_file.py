"""What was submitted and what was answered, in SQLite. Any number of threads and processes may share the file."""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import NamedTuple

from golato_rx.sqlite.file import SqliteFile
from golato_rx.sqlite.file_lock import FileLock
from golato_rx.sqlite.format import SqliteFormat
from golato_rx.values.errors import StoreError

_BUSY_SECONDS = 30
_TURN_SECONDS = 0.05
_SCHEMA = (
    "CREATE TABLE submissions (tag TEXT PRIMARY KEY, size INTEGER NOT NULL, batch TEXT)",
    "CREATE TABLE pending (key TEXT PRIMARY KEY, tag TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE answers (key TEXT PRIMARY KEY, body BLOB NOT NULL)",
    "CREATE TABLE uncounted (key TEXT PRIMARY KEY) WITHOUT ROWID",  # Answers whose usage is in no result yet.
)
_FORMAT = SqliteFormat(b"GLTB", upgrades=(_SCHEMA,))


class Submission(NamedTuple):
    """One batch that we have begun to send. `batch` is the provider's id, or `None` if it has not confirmed one."""

    tag: str
    size: int
    batch: str | None


class BatchFile:
    """The file that remembers batches. A request, known by a digest, is pending in one, or answered, or neither."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self._file = SqliteFile(self.path, _FORMAT, functools.partial(_describe, self.path), busy_seconds=_BUSY_SECONDS)
        self._file.open()

    def __reduce__(self) -> tuple[object, ...]:
        return BatchFile, (self.path,)

    def answer(self, key: str) -> bytes | None:
        with self._file.connected() as db:
            return next((bytes(body) for (body,) in db.execute("SELECT body FROM answers WHERE key = ?", (key,))), None)

    def given_answer(self, key: str) -> bytes | None:
        """Give a request's answer only if some run has had it already."""
        query = "SELECT body FROM answers WHERE key = :key AND NOT EXISTS (SELECT 1 FROM uncounted WHERE key = :key)"
        with self._file.connected() as db:
            return next((bytes(body) for (body,) in db.execute(query, {"key": key})), None)

    def tag_of(self, key: str) -> str | None:
        """Give the tag of the submission in which a request is pending, if it is."""
        with self._file.connected() as db:
            return next((str(tag) for (tag,) in db.execute("SELECT tag FROM pending WHERE key = ?", (key,))), None)

    def submissions(self) -> dict[str, Submission]:
        with self._file.connected() as db:
            return {row[0]: Submission(*row) for row in db.execute("SELECT tag, size, batch FROM submissions")}

    def begin(self, tag: str, keys: list[str]) -> None:
        """Record a submission before the provider hears of it, so that not even a power cut gets it paid for twice."""
        with self._file.connected() as db:
            db.execute("PRAGMA synchronous = FULL")
            with self._file.transaction():
                db.execute("INSERT INTO submissions VALUES (?, ?, NULL)", (tag, len(keys)))
                db.executemany("INSERT INTO pending VALUES (?, ?)", [(key, tag) for key in keys])
            db.execute("PRAGMA synchronous = NORMAL")

    def confirm(self, tag: str, batch: str) -> None:
        with self._file.connected() as db:
            db.execute("UPDATE submissions SET batch = ? WHERE tag = ?", (batch, tag))

    def end(self, tag: str, answers: Mapping[str, bytes]) -> bool:
        """Close a submission and keep its answers, and say whether it was open. Its other requests can be sent anew."""
        with self._file.transaction() as db:
            if not db.execute("DELETE FROM submissions WHERE tag = ?", (tag,)).rowcount:
                return False
            db.execute("DELETE FROM pending WHERE tag = ?", (tag,))
            db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", answers.items())
            db.executemany("INSERT OR IGNORE INTO uncounted VALUES (?)", [(key,) for key in answers])
            return True

    def claim_usage(self, key: str) -> bool:
        """Say whether the caller should count an answer's usage. Only the first does, since it was paid for once."""
        with self._file.connected() as db:
            return db.execute("DELETE FROM uncounted WHERE key = ?", (key,)).rowcount > 0

    def discard(self, key: str) -> None:
        with self._file.connected() as db:
            db.execute("DELETE FROM answers WHERE key = ?", (key,))

    @contextlib.asynccontextmanager
    async def turn_to_submit(self) -> AsyncIterator[None]:
        """Wait until nobody else is submitting. The holder then knows that no unconfirmed submission is on its way.

        The turn is a lock on a second, empty file, which the system lifts however its process ends.
        """
        while (lock := self._try_to_lock()) is None:
            await asyncio.sleep(_TURN_SECONDS)
        try:
            yield
        finally:
            lock.release()

    def _try_to_lock(self) -> FileLock | None:
        try:
            return FileLock(Path(f"{self.path}-lock"))
        except BlockingIOError:
            return None
        except OSError as error:
            raise StoreError(_describe(self.path, error)) from error


def _describe(path: Path, error: Exception) -> str:
    return f"{path} cannot be used to remember batches: {error}"
