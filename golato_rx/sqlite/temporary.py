"""A database for data that may not fit in memory, and need not last."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator

from golato_rx.values.errors import StoreError


class TemporaryDatabase:
    """A private database that spills to a file with no name, so it needs little memory. It ends with `close`."""

    def __init__(self, name: str, *schema: str) -> None:
        self._name = name
        self._lock = threading.RLock()
        self._connection = sqlite3.connect("", check_same_thread=False)  # Its writes are never committed.
        self._connection.executescript(";".join(["PRAGMA cache_size = -512", *schema]))

    @contextlib.contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """Lend the connection to one thread at a time."""
        with self._lock:
            try:
                yield self._connection
            except sqlite3.Error as error:
                raise StoreError(f"{self._name} cannot be used: {error}") from error

    def close(self) -> None:
        with self._lock:
            self._connection.close()
