"""Conversations in PostgreSQL, for the processes of many machines."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from golato_rx.conversation.stores.database import FORMAT_VERSION, Append, Find, Head, Page, Read, Renew, StoreError
from golato_rx.values.errors import OptionsError
from golato_rx.values.extras import needs_extra
from golato_rx.values.jsontext import dumps

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_LISTEN_SECONDS = 0.2
# Without these, a server that has vanished from the network is waited for for hours.
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_NOW = "date_part('epoch', clock_timestamp())"

_SCHEMA = f"""
SELECT pg_advisory_xact_lock(hashtext('golato_rx'));
CREATE TABLE IF NOT EXISTS golato_heads (
    key text PRIMARY KEY, name text, birth text, stamp text, number bigint, position bigint, owner text, expires float8
);
CREATE TABLE IF NOT EXISTS golato_pages (
    key text REFERENCES golato_heads ON DELETE CASCADE, number bigint, stamp text, position bigint, label text,
    data text, PRIMARY KEY (key, number)
);
CREATE INDEX IF NOT EXISTS golato_labels ON golato_pages (key, label, position, number) WHERE label IS NOT NULL;
CREATE TABLE IF NOT EXISTS golato_format AS SELECT {FORMAT_VERSION} AS version;
"""
_TYPES = dict.fromkeys(["number", "position", "last_position", "after", "limit", "until"], "bigint")
_TYPES["lease"] = "float8"


def _batch(fields: Sequence[str]) -> str:
    """A table of the rows in the statement's one parameter."""
    columns = ", ".join(f'(value->>{at})::{_TYPES.get(name, "text")} AS "{name}"' for at, name in enumerate(fields))
    return f"given AS (SELECT row, {columns} FROM jsonb_array_elements(%s::jsonb) WITH ORDINALITY AS each(value, row))"


# Rows are locked in one order, so that two batches cannot wait for each other.
_LOCKED = (
    "locked AS (SELECT key FROM golato_heads WHERE key = ANY(ARRAY(SELECT key FROM given)) ORDER BY key FOR UPDATE)"
)
_APPEND = f"""
WITH {_batch(Append._fields)}, {_LOCKED}, moved AS (
    UPDATE golato_heads AS head SET stamp = given.stamp, number = given.number, position = last_position,
        owner = given.owner, expires = coalesce({_NOW} + lease, expires)
    FROM given WHERE head.key = ANY(ARRAY(TABLE locked)) AND head.key = given.key AND head.stamp = previous
    RETURNING head.stamp
), made AS (
    INSERT INTO golato_heads SELECT key, name, stamp, stamp, number, last_position, owner, {_NOW} + lease
    FROM given WHERE previous = '' ORDER BY key ON CONFLICT DO NOTHING RETURNING stamp
)
INSERT INTO golato_pages SELECT key, number, stamp, position, label, data FROM given
WHERE stamp IN (TABLE moved UNION ALL TABLE made) RETURNING pg_notify('golato_rx', key || ' ' || stamp)
"""
_READ = f"""
WITH {_batch(Read._fields)}
SELECT row, head.*, (
    SELECT json_agg(json_build_array(number, stamp, position, data) ORDER BY number) FROM golato_pages
    WHERE key = given.key AND number > "after" AND number <= "after" + "limit"
) FROM given, LATERAL (
    SELECT birth, stamp, number, position, owner, coalesce(expires - {_NOW}, 0) FROM golato_heads
    WHERE key = given.key LIMIT 1
) AS head
"""
_FIND = f"""
WITH {_batch(Find._fields)}
SELECT (
    SELECT ARRAY[number, position] FROM golato_pages WHERE key = given.key AND label = given.label AND position <= until
    ORDER BY position DESC, number DESC LIMIT 1
) FROM given ORDER BY row
"""
_RENEW = f"""
WITH {_batch(Renew._fields)}, {_LOCKED}
UPDATE golato_heads AS head SET expires = {_NOW} + lease FROM given
WHERE head.key = ANY(ARRAY(TABLE locked)) AND head.key = given.key AND head.owner = given.owner RETURNING 1
"""
_DELETE = """
WITH gone AS (DELETE FROM golato_heads WHERE key = %(key)s) SELECT pg_notify('golato_rx', %(key)s || ' ')
"""


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"}
        except psycopg.Error:
            raise OptionsError("the store's PostgreSQL URL is malformed") from None  # The cause shows the password.
        self._connection: psycopg.Connection[Any] | None = None
        self._listener: psycopg.Connection[Any] | None = None

    def append(self, pages: Sequence[Append]) -> int:
        return len(self._rows(_APPEND, [dumps(pages).decode()]))

    def read(self, queries: Sequence[Read]) -> list[tuple[Head, list[Page]]]:
        rows = self._rows(_READ, [dumps(queries).decode()])
        found = {row[0]: (Head(*row[1:-1]), list(map(Page._make, row[-1] or ()))) for row in rows}
        return [found.get(row + 1) or (Head(), []) for row in range(len(queries))]

    def find(self, queries: Sequence[Find]) -> list[tuple[int, int] | None]:
        return [page and tuple(page) for (page,) in self._rows(_FIND, [dumps(queries).decode()])]

    def renew(self, leases: Sequence[Renew]) -> None:
        self._rows(_RENEW, [dumps(leases).decode()])

    def delete(self, key: str) -> None:
        self._rows(_DELETE, {"key": key})

    def names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT name FROM golato_heads")]

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def changes(self, watched: Callable[[], Collection[str]]) -> Iterable[tuple[str, str]]:
        try:
            if self._listener is None:
                self._listener = psycopg.connect(autocommit=True, **self._settings)
                self._listener.execute("LISTEN golato_rx")
                return [(key, "unknown") for key in watched()]  # Nobody was listening until now.
            notices = self._listener.notifies(timeout=_LISTEN_SECONDS, stop_after=1)
            return [notice.payload.partition(" ")[::2] for notice in notices]
        except psycopg.Error as error:
            self.stop_listening()
            raise _failure(error) from error

    def stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener is not None:
            listener.close()

    def _rows(self, statement: str, values: Any = None) -> list[Any]:
        """Each statement is safe to send twice, so a connection that was lost is simply replaced."""
        is_new = self._connection is None
        try:
            self._connection = self._connection or self._connect()
            return self._connection.execute(statement, values).fetchall()
        except psycopg.Error as error:
            self.close()
            if is_new:
                raise _failure(error) from error
        return self._rows(statement, values)

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._settings)
        try:
            if connection.execute("SELECT to_regclass('golato_format')").fetchall() == [(None,)]:
                connection.execute(_SCHEMA)
            [(version,)] = connection.execute("SELECT max(version) FROM golato_format").fetchall()
            if version != FORMAT_VERSION:
                why = f"the database has format version {version}, and this golato_rx reads {FORMAT_VERSION}"
                raise StoreError(f"{why}: upgrade it")
        except BaseException:
            connection.close()
            raise
        return connection


def _failure(error: psycopg.Error) -> StoreError:
    # Only the primary message: the details of an error can quote what was being stored.
    return StoreError(f"cannot use PostgreSQL as a conversation store: {error.diag.message_primary or error}")
