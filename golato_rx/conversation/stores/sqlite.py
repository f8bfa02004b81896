"""Conversations in one file, for the processes of one machine.

Batches go in and out as one JSON value, because `sqlite3` gives up the GIL at every row, and a busy event loop takes
milliseconds to give it back.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from golato_rx.conversation.stores.database import Append, Find, Head, Page, Read, Renew
from golato_rx.sqlite.file import SqliteFile
from golato_rx.sqlite.format import SqliteFormat
from golato_rx.values.jsontext import dumps, loads

# A look wakes a thread, which costs more than the query. So it is seldom while no other connection writes.
_POLL_SECONDS, _QUIET_POLL_SECONDS, _QUIET_AFTER_SECONDS = 0.015, 0.1, 1.0
_BUSY_SECONDS = 10.0
_flush_to_disk = getattr(os, "fdatasync", os.fsync)  # As SQLite chooses: the time of change need not last.
_NOW = "((julianday('now') - 2440587.5) * 86400)"

_SCHEMA = (
    "CREATE TABLE heads (key TEXT PRIMARY KEY, name TEXT, birth TEXT, stamp TEXT, number INTEGER, position INTEGER, "
    "owner TEXT, expires REAL) WITHOUT ROWID",
    "CREATE TABLE pages (key TEXT, number INTEGER, stamp TEXT, position INTEGER, label TEXT, data TEXT, "
    "PRIMARY KEY (key, number))",
    "CREATE INDEX labels ON pages (key, label, position, number) WHERE label IS NOT NULL",
)
_FORMAT = SqliteFormat(b"GxCv", upgrades=(_SCHEMA,))
_FOR_EACH_CONNECTION = f"""
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
CREATE TEMP VIEW appends ({", ".join(Append._fields)}) AS SELECT {", ".join("0" * len(Append._fields))};
CREATE TEMP TRIGGER append INSTEAD OF INSERT ON appends
WHEN new.previous = coalesce((SELECT stamp FROM heads WHERE key = new.key), '') BEGIN
    INSERT INTO pages VALUES (new.key, new.number, new.stamp, new.position, new.label, new.data);
    INSERT INTO heads VALUES (
        new.key, new.name, new.stamp, new.stamp, new.number, new.last_position, new.owner, {_NOW} + new.lease
    ) ON CONFLICT (key) DO UPDATE SET stamp = excluded.stamp, number = excluded.number, position = excluded.position,
        owner = excluded.owner, expires = coalesce(excluded.expires, expires);
END;
CREATE TEMP TRIGGER remove AFTER DELETE ON heads BEGIN DELETE FROM pages WHERE key = old.key; END;
"""


def _batch(fields: Sequence[str]) -> str:
    """A table of the rows in the statement's one parameter."""
    columns = ", ".join(f"json_extract(value, '$[{index}]') AS \"{name}\"" for index, name in enumerate(fields))
    return f"(SELECT key AS row, {columns} FROM json_each(?)) AS given"


_APPEND = f"INSERT INTO appends SELECT {', '.join(Append._fields)} FROM {_batch(Append._fields)}"
_APPEND_ONE = f"INSERT INTO appends VALUES ({', '.join('?' * len(Append._fields))})"
_READ = f"""
SELECT json_group_array(json_array(row, birth, stamp, number, position, owner, coalesce(expires - {_NOW}, 0), json((
    SELECT json_group_array(json_array(number, stamp, position, data)) FROM pages
    WHERE key = given.key AND number > "after" AND number <= "after" + "limit"
)))) FROM {_batch(Read._fields)} CROSS JOIN heads USING (key)
"""
_FIND = f"""
SELECT json_group_array(json_array(row, json((
    SELECT json_array(number, position) FROM pages WHERE key = given.key AND label = given.label AND position <= until
    ORDER BY position DESC, number DESC LIMIT 1
)))) FROM {_batch(Find._fields)}
"""
_RENEW = f"""
UPDATE heads SET expires = {_NOW} + lease FROM {_batch(Renew._fields)}
WHERE heads.key = given.key AND heads.owner = given.owner
"""
_STAMPS = """
SELECT json_group_array(json_array(value, coalesce(stamp, ''))) FROM json_each(?) LEFT JOIN heads ON heads.key = value
"""


class Sqlite:
    def __init__(self, path: str) -> None:
        self._path = path
        self._file = SqliteFile(
            Path(path),
            _FORMAT,
            lambda error: f"cannot use {path} as a conversation store: {error}",
            busy_seconds=_BUSY_SECONDS,
            setup=_FOR_EACH_CONNECTION,
        )
        self._last_seen: tuple[sqlite3.Connection, int] | None = None  # Each connection counts changes its own way.
        self._quiet_from = 0.0

    def append(self, pages: Sequence[Append]) -> int:
        with self._file.connected() as connection:
            before = connection.total_changes
            if len(pages) == 1:
                connection.execute(_APPEND_ONE, pages[0])
            else:
                connection.execute(_APPEND, (dumps(pages).decode(),))
            if any(page.must_outlast_power for page in pages):
                self._sync()  # Even if nothing changed: an earlier try may have failed just here.
            return (connection.total_changes - before) // 2  # A page and its head.

    def read(self, queries: Sequence[Read]) -> list[tuple[Head, list[Page]]]:
        found = {row[0]: (Head(*row[1:-1]), sorted(map(Page._make, row[-1]))) for row in self._rows(_READ, queries)}
        return [found.get(row) or (Head(), []) for row in range(len(queries))]

    def find(self, queries: Sequence[Find]) -> list[tuple[int, int] | None]:
        return [page and tuple(page) for _, page in sorted(self._rows(_FIND, queries))]

    def renew(self, leases: Sequence[Renew]) -> None:
        with self._file.connected() as connection:
            connection.execute(_RENEW, (dumps(leases).decode(),))

    def delete(self, key: str) -> None:
        with self._file.connected() as connection:
            connection.execute("DELETE FROM heads WHERE key = ?", (key,))
            self._sync()
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # Or the text would stay in the journal.

    def names(self) -> list[str]:
        with self._file.connected() as connection:
            names: list[str] = loads(connection.execute("SELECT json_group_array(name) FROM heads").fetchone()[0])
            return names

    def changes(self, watched: Callable[[], Collection[str]]) -> Iterable[tuple[str, str]]:
        time.sleep(_POLL_SECONDS if time.monotonic() < self._quiet_from else _QUIET_POLL_SECONDS)
        with self._file.connected() as connection:
            (version,) = connection.execute("PRAGMA data_version").fetchone()
            if (connection, version) == self._last_seen:
                return []
            if self._last_seen is not None:
                self._quiet_from = time.monotonic() + _QUIET_AFTER_SECONDS
            stamps: list[tuple[str, str]] = self._rows(_STAMPS, list(watched()))
            self._last_seen = connection, version
            return stamps

    def close(self) -> None:
        self._file.close()
        self._last_seen = None

    stop_listening = close

    def _rows(self, statement: str, batch: object) -> Any:
        with self._file.connected() as connection:
            return loads(connection.execute(statement, (dumps(batch).decode(),)).fetchone()[0])

    def _sync(self) -> None:
        """What `synchronous = FULL` does, but with the file's write lock already free for other processes."""
        journal = os.open(f"{self._path}-wal", os.O_RDWR)
        try:
            _flush_to_disk(journal)
        finally:
            os.close(journal)
