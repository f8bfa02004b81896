"""Making or upgrading an SQLite file of ours, and telling it from any other file before anything is written."""

import itertools
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

_SMALLEST_DATABASE = 512  # SQLite would take a one-byte file for an empty database, and overwrite it.
_HEADER = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"


class OtherKindOfFile(Exception):
    """The file is no database, or is one that was made for something else."""


class NewerFormat(Exception):
    """The data was stored by a later release, in a format that this one cannot read."""


def pending_upgrades(upgrades: tuple[tuple[str, ...], ...], version: int) -> list[str]:
    """Give the statements that bring a database from `version` to the latest. An empty database has version 0."""
    if version > len(upgrades):
        raise NewerFormat(
            f"it has format version {version}, and this golato_rx reads up to {len(upgrades)}: upgrade it"
        )
    return list(itertools.chain(*upgrades[version:]))


@dataclass(frozen=True, slots=True)
class SqliteFormat:
    """One kind of file. `tag` is its application id, and `upgrades[n]` has the statements from version n to n + 1.

    A new file is made by running every upgrade, so it cannot differ from one that was migrated.
    """

    tag: bytes
    upgrades: tuple[tuple[str, ...], ...]

    def prepare(self, db: sqlite3.Connection, path: Path) -> None:
        """Check the file that `db` has just connected to, put it in WAL mode, and upgrade it in one transaction."""
        if 0 < path.stat().st_size < _SMALLEST_DATABASE:
            raise OtherKindOfFile("file is not a database")
        is_behind = bool(self._pending(db))
        _switch_to_wal(db)
        if is_behind:
            with db:
                db.execute("BEGIN IMMEDIATE")
                for statement in self._pending(db):  # It is asked again, since another process may have been first.
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {int.from_bytes(self.tag)}")
                db.execute(f"PRAGMA user_version = {len(self.upgrades)}")

    def _pending(self, db: sqlite3.Connection) -> list[str]:
        try:
            application, version, tables = db.execute(_HEADER).fetchone()
        except sqlite3.DatabaseError as error:
            if error_name(error) == "SQLITE_NOTADB":
                raise OtherKindOfFile("file is not a database") from None
            raise
        if application != int.from_bytes(self.tag) and (application or version or tables):
            raise OtherKindOfFile("it is some other database")
        return pending_upgrades(self.upgrades, version)


def error_name(error: BaseException | None) -> str:
    """Give SQLite's name for an error without its details, as `SQLITE_BUSY` for `SQLITE_BUSY_RECOVERY`."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def _switch_to_wal(db: sqlite3.Connection) -> None:
    """Switch, and retry by hand: SQLite does not wait for its turn to do this, as when processes start together."""
    give_up = time.monotonic() + db.execute("PRAGMA busy_timeout").fetchone()[0] / 1000
    while True:
        try:
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;")
            return
        except sqlite3.OperationalError as error:
            if error_name(error) != "SQLITE_BUSY" or time.monotonic() >= give_up:
                raise
            time.sleep(0.01)
