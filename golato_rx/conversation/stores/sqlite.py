"""Conversations in one file, for the processes of one machine.

Rows are read as one JSON value, because `sqlite3` gives up the GIL at every row, and a busy event loop takes
milliseconds to give it back. The SQL needs SQLite 3.24.
"""

import itertools
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from golato_rx.conversation.stores.database import LARGE_PAGE, Append, Browse, Find, Head, Page, Read, Renew, Swap
from golato_rx.conversation.stores.erasing import erase
from golato_rx.sqlite.file import SqliteFile
from golato_rx.sqlite.format import SqliteFormat
from golato_rx.values.jsontext import dumps, loads

# Each poll wakes a thread, which costs more than the query. So polls are seldom while no other connection writes.
_POLL_SECONDS, _QUIET_POLL_SECONDS, _QUIET_AFTER_SECONDS = 0.015, 0.1, 1.0
_BUSY_SECONDS = 10.0
_flush_to_disk = getattr(os, "fdatasync", os.fsync)  # SQLite chooses the same: the file's time need not be flushed.
_NOW = "((julianday('now') - 2440587.5) * 86400)"

_VERSION_1 = (
    "CREATE TABLE heads (key TEXT PRIMARY KEY, name TEXT, birth TEXT, stamp TEXT, number INTEGER, position INTEGER, "
    "owner TEXT, expires REAL) WITHOUT ROWID",
    "CREATE TABLE pages (key TEXT, number INTEGER, stamp TEXT, position INTEGER, label TEXT, data TEXT, "
    "PRIMARY KEY (key, number))",
    "CREATE INDEX labels ON pages (key, label, position, number) WHERE label IS NOT NULL",
)
_VERSION_2 = (
    "ALTER TABLE heads ADD created INTEGER",
    "ALTER TABLE heads ADD updated INTEGER",
    # Version 1 kept no times, but a conversation's last lease ended within seconds of its last change.
    f"UPDATE heads SET updated = CAST(min(coalesce(expires, {_NOW}), {_NOW}) * 1e6 AS INTEGER)",
    "UPDATE heads SET created = updated",
    "CREATE INDEX by_update ON heads (updated, key, name)",
    "CREATE INDEX by_name ON heads (name, updated)",
    "CREATE TABLE budgets (key TEXT PRIMARY KEY, stamp TEXT, data TEXT) WITHOUT ROWID",
)
_FORMAT = SqliteFormat(b"GxCv", upgrades=(_VERSION_1, _VERSION_2))

# An insert into the view `appends` checks and stores any number of pages in one statement.
_APPEND_FIELDS = (*Append._fields, "time")
_FOR_EACH_CONNECTION = f"""
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
CREATE TEMP VIEW appends ({", ".join(_APPEND_FIELDS)}) AS SELECT {", ".join("0" * len(_APPEND_FIELDS))};
CREATE TEMP TRIGGER append INSTEAD OF INSERT ON appends
WHEN new.previous = coalesce((SELECT stamp FROM heads WHERE key = new.key), '') BEGIN
    INSERT INTO pages VALUES (new.key, new.number, new.stamp, new.position, new.label, new.data);
    INSERT INTO heads VALUES (
        new.key, new.name, new.stamp, new.stamp, new.number, new.last_position, new.owner, {_NOW} + new.lease,
        new.time, new.time
    ) ON CONFLICT (key) DO UPDATE SET birth = coalesce(nullif(birth, ''), excluded.birth), stamp = excluded.stamp,
        number = excluded.number, position = excluded.position, owner = excluded.owner,
        expires = coalesce(excluded.expires, expires);
    UPDATE heads SET updated = new.time WHERE new.must_outlast_power AND key = new.key;
END;
CREATE TEMP VIEW renewals ({", ".join(Renew._fields)}) AS SELECT 0, 0, 0;
CREATE TEMP TRIGGER renew INSTEAD OF INSERT ON renewals BEGIN
    UPDATE heads SET expires = {_NOW} + new.lease WHERE key = new.key AND owner = new.owner;
END;
"""


def _batch(fields: Sequence[str]) -> str:
    """Make the SQL for a table of the rows in the statement's one parameter, a JSON list of lists."""
    columns = ", ".join(f"json_extract(value, '$[{index}]') AS \"{name}\"" for index, name in enumerate(fields))
    return f"(SELECT key AS row, {columns} FROM json_each(?)) AS given"


_READ = f"""
SELECT json_group_array(json_array(row, birth, stamp, number, position, owner, coalesce(expires - {_NOW}, 0), json((
    SELECT json_group_array(json_array(
        number, stamp, position, CASE WHEN length(data) > {LARGE_PAGE} THEN '' ELSE data END
    )) FROM pages WHERE key = given.key AND number > "after" AND number <= "after" + "limit"
)))) FROM {_batch(Read._fields)} CROSS JOIN heads USING (key)
"""
_FIND = f"""
SELECT json_group_array(json_array(row, json((
    SELECT json_array(number, position) FROM pages WHERE key = given.key AND label = given.label AND position <= until
    ORDER BY position DESC, number DESC LIMIT 1
)))) FROM {_batch(Find._fields)}
"""
_STAMPS = "SELECT json_group_object(value, stamp) FROM json_each(?) CROSS JOIN heads ON heads.key = value"
_CREATE = f"""
INSERT OR IGNORE INTO heads
VALUES (:key, :name, :birth, :stamp, :number, :last_position, :owner, {_NOW} + :lease, :time, :time)
"""
# A conversation's meta is its page 0, which is no part of its log. There it can be erased as any text is.
_METAS = """
SELECT json_group_object(value, data) FROM json_each(?) CROSS JOIN pages ON pages.key = value AND number = 0
"""
_ADD_META = "INSERT INTO pages (key, number, data) VALUES (?, 0, json_patch(?, ?))"
_TOUCH = """
INSERT INTO heads VALUES (:key, :name, '', '', 0, 0, NULL, NULL, :time, :time)
ON CONFLICT (key) DO UPDATE SET updated = :time
"""
_HAS_PREFIX = "name >= :prefix AND name < :prefix || char(127)"  # Names are printable ASCII.
_COUNT_NAMES = f"SELECT count(*) FROM (SELECT 1 FROM heads INDEXED BY by_name WHERE {_HAS_PREFIX} LIMIT :most)"
_BROWSE = f"""
SELECT json_group_array(json_array(
    updated, key, name, created, coalesce((SELECT data FROM pages WHERE key = heads.key AND number = 0), '{{{{}}}}')
)) FROM (
    SELECT key FROM heads INDEXED BY {{index}} WHERE {_HAS_PREFIX} AND (updated, key) < (:updated, :key)
    ORDER BY updated DESC, key DESC LIMIT :limit
) CROSS JOIN heads USING (key)
"""
_SWAP = """
INSERT INTO budgets VALUES (:key, :stamp, :data)
ON CONFLICT (key) DO UPDATE SET stamp = :stamp, data = :data WHERE stamp = :previous
"""

_log = logging.getLogger("golato_rx")


class Sqlite:
    """The `Database` in an SQLite file."""

    def __init__(self, path: str) -> None:
        self._file = SqliteFile(
            Path(path),
            _FORMAT,
            lambda error: f"cannot use {path} as a conversation store: {error}",
            busy_seconds=_BUSY_SECONDS,
            setup=_FOR_EACH_CONNECTION,
        )
        self._last_seen: tuple[sqlite3.Connection, int] | None = None  # Each connection has its own count of changes.
        self._quiet_from = 0.0

    def append(self, pages: Sequence[Append]) -> bool:
        with self._file.connected() as db:
            before = db.total_changes
            _insert(db, "appends", [(*page, _microseconds()) for page in pages])
            if any(page.must_outlast_power for page in pages):
                self._flush()  # This is needed even if nothing changed, since an earlier try may have failed just here.
            # A stored page changes two rows, and a third if it counts as an update.
            return db.total_changes - before == sum([2 + page.must_outlast_power for page in pages])

    def create(self, pages: Sequence[Append], meta_of: str) -> None:
        first, last = pages[0], pages[-1]
        head = last._asdict() | {"name": first.name, "birth": first.stamp, "time": _microseconds()}
        with self._file.connected() as db:
            with self._file.transaction():
                if db.execute(_CREATE, head).rowcount:
                    _insert(db, "pages", [(p.key, p.number, p.stamp, p.position, p.label, p.data) for p in pages])
                    db.execute(_ADD_META, (first.key, *self.read_meta([meta_of]), "{}"))
            self._flush()

    def read(self, queries: Sequence[Read]) -> list[tuple[Head, list[Page]]]:
        found = {row[0]: (Head(*row[1:-1]), sorted(map(Page._make, row[-1]))) for row in self._json(_READ, queries)}
        return [found.get(row) or (Head(), []) for row in range(len(queries))]

    def read_data(self, key: str, page: Page) -> str | None:
        query = "SELECT data FROM pages WHERE key = ? AND number = ? AND stamp = ?"
        return next((data for (data,) in self._rows(query, (key, page.number, page.stamp))), None)

    def find(self, queries: Sequence[Find]) -> list[tuple[int, int] | None]:
        return [page and tuple(page) for _, page in sorted(self._json(_FIND, queries))]

    def renew(self, leases: Sequence[Renew]) -> None:
        with self._file.connected() as db:
            _insert(db, "renewals", leases)

    def delete(self, key: str) -> None:
        with self._file.connected() as db:
            with self._file.transaction():
                db.execute("DELETE FROM heads WHERE key = ?", (key,))
                erase(db, "key = ?", key)
            self._flush()
            self._empty_journal(db)

    def merge_meta(self, key: str, name: str, meta: str) -> None:
        with self._file.connected() as db:
            with self._file.transaction():
                db.execute(_TOUCH, {"key": key, "name": name, "time": _microseconds()})
                [before] = self.read_meta([key])
                erase(db, "key = ? AND number = 0", key)
                db.execute(_ADD_META, (key, before, meta))
            self._flush()

    def read_meta(self, keys: Sequence[str]) -> list[str]:
        found = self._json(_METAS, keys)
        return [found.get(key, "{}") for key in keys]

    def names(self) -> list[str]:
        return list(loads(self._rows("SELECT json_group_array(name) FROM heads", ())[0][0]))

    def count_names(self, prefix: str, most: int) -> int:
        return int(self._rows(_COUNT_NAMES, {"prefix": prefix, "most": most})[0][0])

    def browse(self, query: Browse, are_few: bool) -> list[tuple[str, int, int, str]]:
        [(rows,)] = self._rows(_BROWSE.format(index="by_name" if are_few else "by_update"), query._asdict())
        return [(name, created, updated, meta) for updated, _, name, created, meta in sorted(loads(rows), reverse=True)]

    def swap(self, change: Swap) -> bool:
        with self._file.connected() as db:
            return db.execute(_SWAP, change._asdict()).rowcount > 0

    def read_budget(self, key: str) -> str | None:
        return next((data for (data,) in self._rows("SELECT data FROM budgets WHERE key = ?", (key,))), None)

    def changes(self, watched: Callable[[], Collection[str]]) -> Iterable[tuple[str, str]]:
        time.sleep(_POLL_SECONDS if time.monotonic() < self._quiet_from else _QUIET_POLL_SECONDS)
        with self._file.connected() as db:
            (version,) = db.execute("PRAGMA data_version").fetchone()
            if (db, version) == self._last_seen:
                return []
            if self._last_seen is not None:
                self._quiet_from = time.monotonic() + _QUIET_AFTER_SECONDS
            stamps = self._json(_STAMPS, keys := list(watched()))
            self._last_seen = db, version
            return [(key, stamps.get(key, "")) for key in keys]

    def close(self) -> None:
        self._file.close()
        self._last_seen = None

    stop_listening = close

    def _rows(self, statement: str, values: Any) -> list[Any]:
        with self._file.connected() as db:
            return db.execute(statement, values).fetchall()

    def _json(self, statement: str, batch: object) -> Any:
        """Run a statement that takes one JSON value and gives one."""
        return loads(self._rows(statement, (dumps(batch).decode(),))[0][0])

    def _flush(self) -> None:
        """Do what `synchronous = FULL` does, but with the file's write lock already free for other processes."""
        journal = os.open(f"{self._file.path}-wal", os.O_RDWR)
        try:
            _flush_to_disk(journal)
        finally:
            os.close(journal)

    def _empty_journal(self, db: sqlite3.Connection) -> None:
        """Move the journal into the file, since it still has the text that was deleted.

        SQLite waits for readers and writers, but not for another process that is doing the same.
        """
        give_up = time.monotonic() + _BUSY_SECONDS
        while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() >= give_up:
                _log.warning("Deleted text stays in %s until another program stops reading it", self._file.path)
                return
            time.sleep(0.01)


def _insert(db: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> None:
    """Insert the rows with one statement, or with as few as SQLite's limit on parameters allows."""
    marks = f"({', '.join('?' * len(rows[0]))})"
    most = min(db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(rows[0]), 1000)
    for start in range(0, len(rows), most):
        some = rows[start : start + most]
        db.execute(f"INSERT INTO {table} VALUES {', '.join([marks] * len(some))}", list(itertools.chain(*some)))


def _microseconds() -> int:
    """Give the time more finely than SQLite does, so that changes in one millisecond are listed in their order."""
    return time.time_ns() // 1000
