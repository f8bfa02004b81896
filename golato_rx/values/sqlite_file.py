"""Making an SQLite file of ours, and telling it from any other file before anything is written."""

import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path

_SMALLEST_DATABASE = 512  # SQLite would take a one-byte file for an empty database, and overwrite it.
_HEADER = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"


class OtherKindOfFile(sqlite3.DatabaseError):
    pass


@dataclass(frozen=True, slots=True)
class SqliteFormat:
    """`tag` is the file's application id. The statements of `schema` make a new file, and also migrate an older one."""

    tag: bytes
    version: int
    schema: tuple[str, ...]

    def prepare(self, db: sqlite3.Connection, path: Path) -> sqlite3.Connection:
        """Give `db`, a new connection to `path`, ready for use in WAL mode. Or close it and raise `sqlite3.Error`."""
        try:
            if 0 < path.stat().st_size < _SMALLEST_DATABASE:
                raise OtherKindOfFile("file is not a database")
            is_behind = self._is_behind(db)
            _switch_to_wal(db)
            if is_behind:
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    if self._is_behind(db):  # Another process may have been first.
                        db.execute(f"PRAGMA application_id = {int.from_bytes(self.tag)}")
                        db.execute(f"PRAGMA user_version = {self.version}")
                        for statement in self.schema:
                            db.execute(statement)
        except BaseException:
            db.close()
            raise
        return db

    def _is_behind(self, db: sqlite3.Connection) -> bool:
        application, version, tables = db.execute(_HEADER).fetchone()
        if application != int.from_bytes(self.tag) and (application or version or tables):
            raise OtherKindOfFile("it is some other database")
        if version > self.version:
            raise sqlite3.DatabaseError(
                f"it has format version {version}, and this golato_rx reads up to {self.version}: upgrade it"
            )
        return bool(version < self.version)


def _switch_to_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for its turn to change the journal, as when processes make the file together."""
    give_up = time.monotonic() + db.execute("PRAGMA busy_timeout").fetchone()[0] / 1000
    while True:
        try:
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() >= give_up:
                raise
            time.sleep(0.01)
