"""A cache's entries in an SQLite file, which processes share."""

import contextlib
import hashlib
import logging
import os
import threading
import time
from pathlib import Path
from typing import Any

from golato_rx.sqlite.file import SqliteFile, is_busy
from golato_rx.sqlite.format import SqliteFormat
from golato_rx.values.errors import StoreError

_FORMAT = SqliteFormat(
    b"GLTC",
    upgrades=(
        ("CREATE TABLE responses (key TEXT PRIMARY KEY, data BLOB, time REAL, checksum TEXT)",),
        (
            "ALTER TABLE responses ADD expires REAL",
            "ALTER TABLE responses ADD format INTEGER DEFAULT 1",  # That in which the entry was written.
            "CREATE INDEX expiries ON responses (expires) WHERE expires IS NOT NULL",
        ),
    ),
)
# In WAL mode only writers wait for each other, and ours do that on a thread.
_SETUP = "PRAGMA busy_timeout = 0; PRAGMA secure_delete = ON;"
_SELECT = "SELECT data, time, checksum FROM responses WHERE key = ? AND (expires IS NULL OR expires > ?)"
_SELECT_MIGRATED = f"{_SELECT} AND format = 1"
_INSERT = "INSERT OR REPLACE INTO responses VALUES (?, ?, ?, ?, ?, 2)"
# The limit keeps a write short after a long pause. Later writes remove the rest.
_REMOVE_EXPIRED = "DELETE FROM responses WHERE rowid IN (SELECT rowid FROM responses WHERE expires <= ? LIMIT 1000)"
_BUSY_SECONDS = 5.0

_log = logging.getLogger("golato_rx")


class FileStore:
    """Text by key. Each entry expires after the `ttl` of the store that put it, and a later write removes it.

    A file that cannot be used is refused at once. One that fails later only misses, since the model can answer.
    """

    def __init__(self, path: Path, ttl: float | None) -> None:
        self._ttl = ttl
        self._unwritten: dict[str, tuple[str, float]] = {}  # The file's lock guards it.
        self._writer_pid: int | None = None  # This is set while a thread of that process waits to write them.
        self._file = SqliteFile(
            path,
            _FORMAT,
            lambda error: f"{path} cannot be used as a cache: {error}",
            busy_seconds=_BUSY_SECONDS,
            setup=_SETUP,
        )
        self._allow_for_deletion()
        self._file.open()

    def __reduce__(self) -> tuple[Any, ...]:
        return FileStore, (self._file.path, self._ttl)

    def get(self, key: str, now: float) -> str | None:
        """Give an entry's text, unless it is missing, damaged, expired, or older than this store's own `ttl`."""
        return self._read(_SELECT, key, now)

    def get_migrated(self, key: str, now: float) -> str | None:
        """Give an entry's text as `get` does, but only if it was written in format 1."""
        return None if key in self._unwritten else self._read(_SELECT_MIGRATED, key, now)

    def _read(self, query: str, key: str, now: float) -> str | None:
        self._allow_for_deletion()
        try:
            with self._file.connected() as db:
                if unwritten := self._unwritten.get(key):
                    return self._if_fresh(*unwritten, now)
                row = db.execute(query, (key, now)).fetchone()
        except StoreError as error:
            _pass_over(error)
            return None
        if row is None:
            return None
        data, when, checksum = row
        if isinstance(data, bytes) and checksum == _checksum(key, data, when):
            return self._if_fresh(data.decode(), when, now)
        _log.warning("The cache %s has a damaged entry, which will be replaced", self._file.path)
        return None

    def put(self, key: str, text: str, now: float) -> None:
        """Store an entry. The caller is an event loop, so if another process is writing, a thread does the waiting."""
        self._allow_for_deletion()
        with self._file.lock:
            self._unwritten[key] = text, now
            if self._writer_pid != os.getpid() and not self._write(may_wait=True):
                self._writer_pid = os.getpid()
                try:
                    threading.Thread(target=self._write_when_free, name="golato_rx cache", daemon=False).start()
                except RuntimeError:  # The interpreter is ending.
                    self._write(may_wait=False)

    def _if_fresh(self, text: str, when: float, now: float) -> str | None:
        return text if self._ttl is None or now - when < self._ttl else None

    def _allow_for_deletion(self) -> None:
        """Prepare to make the file anew if it is gone, since users empty a cache by deleting it or its folder."""
        self._file.forget_if_deleted()
        if not self._file.is_connected:
            with contextlib.suppress(OSError, ValueError):  # Connecting then fails, and names the path.
                self._file.path.parent.mkdir(parents=True, exist_ok=True)

    def _write_when_free(self) -> None:
        give_up = time.monotonic() + _BUSY_SECONDS
        while not self._write(may_wait=time.monotonic() < give_up):
            time.sleep(0.005)

    def _write(self, may_wait: bool) -> bool:
        """Write or give up the unwritten entries. With `may_wait`, keep them and give false while the file is busy."""
        with self._file.lock:
            try:
                with self._file.transaction() as db:
                    for key, (text, when) in self._unwritten.items():
                        data, expires = text.encode(), None if self._ttl is None else when + self._ttl
                        db.execute(_REMOVE_EXPIRED, (when,))
                        db.execute(_INSERT, (key, data, when, _checksum(key, data, when), expires))
            except StoreError as error:
                if may_wait and is_busy(error.__cause__):
                    return False
                _pass_over(error)
            self._unwritten, self._writer_pid = {}, None
            return True


def _pass_over(error: StoreError) -> None:
    _log.warning("The cache was passed over, since %s", error)


def _checksum(key: str, data: bytes, when: object) -> str:
    return hashlib.sha256(f"{key} {when} ".encode() + data).hexdigest()[:16]
