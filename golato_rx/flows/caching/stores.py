"""Text by key, with the time when it was put: in a bounded memory, or in an SQLite file that processes share."""

import hashlib
import logging
import os
import sqlite3
import threading
import time
import weakref
from pathlib import Path
from typing import Any

from golato_rx.values.errors import OptionsError
from golato_rx.values.forks import watch_forks
from golato_rx.values.lru import LruCache
from golato_rx.values.sqlite_file import SqliteFormat

_FORMAT = SqliteFormat(
    b"GLTC", 1, ("CREATE TABLE responses (key TEXT PRIMARY KEY, data BLOB, time REAL, checksum TEXT)",)
)
_SELECT = "SELECT data, time, checksum FROM responses WHERE key = ?"
_INSERT = "INSERT OR REPLACE INTO responses VALUES (?, ?, ?, ?)"
_FAILURES = (sqlite3.Error, OSError, ValueError)
_BUSY_SECONDS = 5.0
_MOST_ENTRIES, _MOST_CHARACTERS = 4_096, 32_000_000

_log = logging.getLogger("golato_rx")


class MemoryStore:
    """Keeps entries in this process, and drops those that were used longest ago."""

    def __init__(self) -> None:
        self._entries: LruCache[str, tuple[str, float]] = LruCache(_MOST_ENTRIES, _MOST_CHARACTERS)

    def get(self, key: str) -> tuple[str, float] | None:
        return self._entries.get(key)

    def put(self, key: str, text: str, now: float) -> None:
        self._entries.put(key, (text, now), len(text))


class FileStore:
    """A file that cannot be used is refused at once. One that fails later only misses, since the model can answer."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connections: list[sqlite3.Connection] = []  # One, while it is open.
        self._inode: int | None = None
        weakref.finalize(self, _close, self._connections)
        self._unwritten: dict[str, tuple[str, float]] = {}
        watch_forks(self)
        with _file_lock:
            _files.add(self)
            try:
                self._connect()
            except _FAILURES as error:
                raise OptionsError(f"{path} cannot be used as a cache: {error}") from None

    def after_fork(self) -> None:
        self._unwritten = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FileStore, (self._path,)

    def get(self, key: str) -> tuple[str, float] | None:
        with _file_lock:
            if unwritten := self._unwritten.get(key):
                return unwritten
            try:
                row = self._connect().execute(_SELECT, (key,)).fetchone()
            except _FAILURES as error:
                self._pass_over(error)
                return None
        if row is None:
            return None
        data, when, checksum = row
        if isinstance(data, bytes) and checksum == _checksum(key, data, when):
            return data.decode(), when
        _log.warning("The cache %s has a damaged entry, which will be replaced", self._path)
        return None

    def put(self, key: str, text: str, now: float) -> None:
        """The caller is an event loop, so if another process is writing, a thread does the waiting."""
        with _file_lock:
            has_writer = bool(self._unwritten)
            self._unwritten[key] = text, now
            if not has_writer and not self._write(may_wait=True):
                try:
                    threading.Thread(target=self._write_when_free, name="golato_rx cache", daemon=False).start()
                except RuntimeError:  # The interpreter is ending.
                    self._write(may_wait=False)

    def close(self) -> None:
        _close(self._connections)

    def _write_when_free(self) -> None:
        give_up = time.monotonic() + _BUSY_SECONDS
        while not self._write(may_wait=time.monotonic() < give_up):
            time.sleep(0.005)

    def _write(self, may_wait: bool) -> bool:
        """Whether it is done with the unwritten entries."""
        with _file_lock:
            try:
                with self._connect() as db:
                    db.execute("BEGIN IMMEDIATE")
                    for key, (text, when) in self._unwritten.items():
                        db.execute(_INSERT, (key, data := text.encode(), when, _checksum(key, data, when)))
            except _FAILURES as error:
                if may_wait and getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                    return False
                self._pass_over(error)
            self._unwritten = {}
            return True

    def _pass_over(self, error: Exception) -> None:
        _log.warning("The cache %s failed, and was passed over: %s", self._path, error)

    def _connect(self) -> sqlite3.Connection:
        if not self._connections or self._inode != _inode_of(self._path):
            for store in _files:  # One that holds a deleted file would share its journal with the new one.
                if store._inode != _inode_of(store._path):
                    store.close()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            db = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            _FORMAT.prepare(db, self._path).execute("PRAGMA busy_timeout = 0")  # In WAL mode only writers wait.
            self._connections.append(db)
            self._inode = _inode_of(self._path)
        return self._connections[0]


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except (OSError, ValueError):
        return None


def _checksum(key: str, data: bytes, when: object) -> str:
    return hashlib.sha256(f"{key} {when} ".encode() + data).hexdigest()[:16]


def _close(connections: list[sqlite3.Connection]) -> None:
    while connections:
        connections.pop().close()


_file_lock = threading.RLock()
_files: "weakref.WeakSet[FileStore]" = weakref.WeakSet()


def _before_fork() -> None:
    """A connection that is carried across a fork can corrupt its file. Both sides open a new one."""
    _file_lock.acquire()
    for store in _files:
        store.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_file_lock.release, after_in_child=_file_lock.release)
