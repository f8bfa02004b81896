"""A connection to one of our SQLite files, which threads may share and which survives a fork."""

import contextlib
import errno
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from golato_rx.sqlite.file_lock import FileLock, address_when_locked
from golato_rx.sqlite.format import NewerFormat, OtherKindOfFile, SqliteFormat, error_name
from golato_rx.values.errors import OptionsError, StoreError

_FAILURES = (sqlite3.Error, OSError, OtherKindOfFile, NewerFormat)
_BROKEN_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class SqliteFile:
    """A file of the given format, connected on first use and again after `close`.

    A failure is a `StoreError`, whose text `describe` makes from its cause. A statement waits up to `busy_seconds` for
    another writer. `setup` is SQL to run on each new connection. With `exclusive`, nobody else can open the file until
    `close`.

    Every connection is closed before a fork, and each side opens a new one. A child that inherited an open database
    would believe that it holds the file's locks, and could lose writes or corrupt the file.
    """

    def __init__(
        self,
        path: Path,
        format: SqliteFormat,
        describe: Callable[[Exception], str],
        *,
        busy_seconds: float = 0,
        setup: str = "",
        exclusive: bool = False,
    ) -> None:
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None  # This tells the open file from a later one at the same path.
        self._file_lock: FileLock | None = None
        self.lock = threading.RLock()  # It is held while the connection is in use, and during a fork.
        self.path, self._format, self._describe = path, format, describe
        self._busy_seconds, self._setup, self._is_exclusive = busy_seconds, setup, exclusive
        with _files_lock:
            _files.add(self)

    def __del__(self) -> None:
        self.close()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def open(self) -> None:
        """Connect now, so that a path that can never work is an `OptionsError` at the call that gave it."""
        with self.lock:
            try:
                self._connection = self._connection or self._connect()
            except (*_FAILURES, ValueError) as error:
                self.close()
                raise (OptionsError if _is_wrong_path(error) else StoreError)(self._describe(error)) from None

    @contextlib.contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """Lend the connection to one thread at a time. Each statement commits by itself."""
        with self.lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except _FAILURES as error:
                raise StoreError(self._describe(error)) from error

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Lend the connection for writes that are committed together, or not at all."""
        with self.connected() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def close(self) -> None:
        with self.lock:
            self._disconnect()
            if self._file_lock is not None:
                self._file_lock.release()

    def forget_if_deleted(self) -> None:
        """Let go of a file that has been deleted, so that the next use makes a new one. Do not hold `lock` for this.

        Every connection of the process to that file is closed, since it would share its journal with the new file.
        """
        if not self.is_connected or self._was_deleted():
            with _files_lock:
                for each in list(_files):
                    if each.path == self.path and each._was_deleted():
                        each.close()

    def _was_deleted(self) -> bool:
        try:
            return self.path.stat().st_ino != self._inode
        except (OSError, ValueError):
            return True

    def _connect(self) -> sqlite3.Connection:
        address, is_uri = str(self.path), False
        if self._is_exclusive:
            if self._file_lock is None or not self._file_lock.is_held:
                self._file_lock = FileLock(self.path)
            address, is_uri = address_when_locked(self.path)
        db = sqlite3.connect(
            address, timeout=self._busy_seconds, isolation_level=None, check_same_thread=False, uri=is_uri
        )
        try:
            if self._is_exclusive:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._format.prepare(db, self.path)
            db.executescript(self._setup)
            self._inode = self.path.stat().st_ino
        except BaseException:
            db.close()
            raise
        return db

    def _disconnect(self) -> None:
        db, self._connection = self._connection, None
        if db is not None:
            db.close()


def is_busy(error: BaseException | None) -> bool:
    """Say whether an operation failed only because another connection or process had the file."""
    return isinstance(error, BlockingIOError) or error_name(error) == "SQLITE_BUSY"


def _is_wrong_path(error: Exception) -> bool:
    """Say whether the caller must choose another path, as opposed to waiting for a disk or a database to recover."""
    if isinstance(error, sqlite3.Error):
        return error_name(error) in ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")
    return getattr(error, "errno", None) not in _BROKEN_DISK


_files: weakref.WeakSet[SqliteFile] = weakref.WeakSet()
_files_lock = threading.RLock()  # It is always taken before any file's own lock.
_held_for_fork: list[contextlib.ExitStack] = []


def _before_fork() -> None:
    held = contextlib.ExitStack()
    held.enter_context(_files_lock)
    _held_for_fork.append(held)
    for file in list(_files):
        held.enter_context(file.lock)
        file._disconnect()


def _after_fork() -> None:
    _held_for_fork.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
