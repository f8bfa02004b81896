"""Erasing rows of SQLite's table `pages` so that no copy of their text stays in the file.

`PRAGMA secure_delete` overwrites a row that is deleted. But a deletion also makes SQLite move the rows beside it, and
that can leave copies of them in unused space, which outlast their own deletion. Adding a row at the end of a table
moves no other, and neither does blanking one. So a row is erased by blanking it where it is.

Blank rows are deleted only at the front of the table, behind a margin of other blank rows. To get there, each erasure
copies some rows from the front to the end. The file thus stays within about twice what it holds.
"""

import sqlite3

_MARGIN = 1_200  # SQLite moves rows among three neighbouring blocks of 4 KiB, and this many blank rows fill more.
_SWEPT_PER_ERASED = 2
_IN_USE = "rowid <= ? AND +key NOT NULL"  # The plus keeps SQLite from scanning the index of keys.
_BLANK = "UPDATE pages SET key = NULL, number = NULL, stamp = NULL, position = NULL, label = NULL, data = NULL"


def erase(db: sqlite3.Connection, condition: str, key: str) -> None:
    """Erase the rows that meet an SQL condition on `key`. The caller has begun a transaction."""
    if erased := db.execute(f"{_BLANK} WHERE {condition}", (key,)).rowcount:
        _sweep(db, erased * _SWEPT_PER_ERASED)


def _sweep(db: sqlite3.Connection, count: int) -> None:
    """Delete up to `count` rows at the front of the table, after moving those in use there, and in the margin."""
    front = "SELECT count(*), max(rowid) FROM (SELECT rowid FROM pages ORDER BY rowid LIMIT ?)"
    found, last = db.execute(front, (count + _MARGIN,)).fetchone()
    if found <= _MARGIN:
        return
    # Keys are unique, so a copy has its key as bytes until the original is blank. Its size must not change after.
    copy = "SELECT CAST(key AS BLOB), number, stamp, position, label, data FROM pages"
    db.execute(f"INSERT INTO pages {copy} WHERE {_IN_USE}", (last,))
    db.execute(f"{_BLANK} WHERE {_IN_USE}", (last,))
    db.execute("UPDATE pages SET key = CAST(key AS TEXT) WHERE key >= x''")  # Bytes sort after all text.
    db.execute("DELETE FROM pages WHERE rowid IN (SELECT rowid FROM pages ORDER BY rowid LIMIT ?)", (found - _MARGIN,))
