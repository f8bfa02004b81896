"""Conversations in PostgreSQL, for the processes of many machines."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeVar

from golato_rx.conversation.stores.database import LARGE_PAGE, Append, Browse, Find, Head, Page, Read, Renew, Swap
from golato_rx.conversation.stores.watches import UNKNOWN
from golato_rx.sqlite.format import NewerFormat, pending_upgrades
from golato_rx.values.errors import OptionsError, StoreError
from golato_rx.values.extras import needs_extra
from golato_rx.values.jsontext import dumps

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

T = TypeVar("T")

_CANNOT_USE = "cannot use PostgreSQL as a conversation store"
_LISTEN_SECONDS = 0.2
# Without these, a server that has vanished from the network is waited for for hours.
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_NOW = "date_part('epoch', clock_timestamp())"
_MICROSECONDS = f"({_NOW} * 1e6)::bigint"
# Racing writers must see each other's pages, and what is accepted must last, whatever the server's defaults are.
_FOR_EACH_CONNECTION = """
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""
_INDEXED_NAME = 'left({}, 500) COLLATE "C"'  # An index cannot hold a long id whole.

_VERSION_1 = (
    """CREATE TABLE golato_heads (
        key text PRIMARY KEY, name text, birth text, stamp text, number bigint, position bigint, owner text,
        expires float8
    )""",
    """CREATE TABLE golato_pages (
        key text REFERENCES golato_heads ON DELETE CASCADE, number bigint, stamp text, position bigint, label text,
        data text, PRIMARY KEY (key, number)
    )""",
    "CREATE INDEX golato_labels ON golato_pages (key, label, position, number) WHERE label IS NOT NULL",
    "CREATE TABLE golato_format AS SELECT 1 AS version",
)
_VERSION_2 = (
    "ALTER TABLE golato_heads ADD created bigint, ADD updated bigint, ADD meta jsonb DEFAULT '{}'",
    # Version 1 kept no times, but a conversation's last lease ended within seconds of its last change.
    f"UPDATE golato_heads SET (created, updated) = (SELECT t, t FROM (SELECT least(expires, {_NOW}) * 1e6) AS at(t))",
    f"ALTER TABLE golato_heads ALTER created SET DEFAULT {_MICROSECONDS}, ALTER updated SET DEFAULT {_MICROSECONDS}",
    "CREATE INDEX golato_by_update ON golato_heads (updated, key)",
    f"CREATE INDEX golato_by_name ON golato_heads (({_INDEXED_NAME.format('name')}))",
    "CREATE TABLE golato_budgets (key text PRIMARY KEY, stamp text, data text)",
    "UPDATE golato_format SET version = 2",
)
_UPGRADES = (_VERSION_1, _VERSION_2)

_TYPES = dict.fromkeys(["number", "position", "last_position", "after", "limit", "until"], "bigint")
_TYPES |= {"lease": "float8", "must_outlast_power": "boolean"}


def _batch(fields: Sequence[str]) -> str:
    """Make the SQL for a table of the rows in the statement's one parameter, a JSON list of lists."""
    columns = ", ".join(f'(value->>{at})::{_TYPES.get(name, "text")} AS "{name}"' for at, name in enumerate(fields))
    return f"given AS (SELECT row, {columns} FROM jsonb_array_elements(%s::jsonb) WITH ORDINALITY AS each(value, row))"


# Rows are locked in one order, so that two batches cannot wait for each other.
_LOCKED = (
    "locked AS (SELECT key FROM golato_heads WHERE key = ANY(ARRAY(SELECT key FROM given)) ORDER BY key FOR UPDATE)"
)
_APPEND = f"""
WITH {_batch(Append._fields)}, {_LOCKED}, moved AS (
    UPDATE golato_heads AS head SET stamp = given.stamp, number = given.number, position = last_position,
        owner = given.owner, expires = coalesce({_NOW} + lease, expires),
        birth = coalesce(nullif(birth, ''), given.stamp),
        updated = CASE WHEN must_outlast_power THEN {_MICROSECONDS} ELSE updated END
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
    SELECT json_agg(json_build_array(
        number, stamp, position, CASE WHEN octet_length(data) > {LARGE_PAGE} THEN '' ELSE data END
    ) ORDER BY number) FROM golato_pages WHERE key = given.key AND number > "after" AND number <= "after" + "limit"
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
_CREATE = f"""
INSERT INTO golato_heads (key, name, birth, stamp, number, position, owner, expires, meta) VALUES (
    %(key)s, %(name)s, %(birth)s, %(stamp)s, %(number)s, %(last_position)s, %(owner)s, {_NOW} + %(lease)s::float8,
    coalesce((SELECT meta FROM golato_heads WHERE key = %(meta_of)s), '{{}}')
) ON CONFLICT DO NOTHING RETURNING pg_notify('golato_rx', key || ' ' || stamp)
"""
_MERGE_META = """
INSERT INTO golato_heads AS head (key, name, birth, stamp, number, position, meta) VALUES (%s, %s, '', '', 0, 0, %s)
ON CONFLICT (key) DO UPDATE SET meta = head.meta || excluded.meta, updated = excluded.updated RETURNING 1
"""
_NAME, _PREFIX = _INDEXED_NAME.format("name"), _INDEXED_NAME.format("%(prefix)s")
# Names are printable ASCII. The order keeps the planner to the index, and keeps this query apart from one around it.
_BY_NAME = f"SELECT * FROM golato_heads WHERE {_NAME} >= {_PREFIX} AND {_NAME} < {_PREFIX} || chr(127) ORDER BY {_NAME}"
_COUNT_NAMES = f"SELECT count(*) FROM ({_BY_NAME} LIMIT %(most)s) AS head"
# The planner takes `<>` to match most rows. With `=` it would expect few, and read the whole table to sort them.
_BROWSE = """
SELECT name, created, updated, meta::text FROM {source} AS head
WHERE (left(name, length(%(prefix)s)) = %(prefix)s)::int <> 0 AND (updated, key) < (%(updated)s, %(key)s)
ORDER BY updated DESC, key DESC LIMIT %(limit)s
"""
_SWAP = """
INSERT INTO golato_budgets AS budget VALUES (%(key)s, %(stamp)s, %(data)s)
ON CONFLICT (key) DO UPDATE SET stamp = excluded.stamp, data = excluded.data WHERE budget.stamp = %(previous)s
RETURNING 1
"""


class Postgres:
    """The `Database` in PostgreSQL. It has one connection for its statements, and one that listens for changes."""

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"}
        except psycopg.Error:
            raise OptionsError("the store's PostgreSQL URL is malformed") from None  # The cause shows the password.
        self._connection: psycopg.Connection[Any] | None = None
        self._listener: psycopg.Connection[Any] | None = None

    def append(self, pages: Sequence[Append]) -> bool:
        return len(self._rows(_APPEND, [dumps(pages).decode()])) == len(pages)

    def create(self, pages: Sequence[Append], meta_of: str) -> None:
        head = pages[-1]._asdict() | {"name": pages[0].name, "birth": pages[0].stamp, "meta_of": meta_of}

        def store(connection: psycopg.Connection[Any]) -> None:
            with connection.transaction(), connection.cursor() as cursor:
                if cursor.execute(_CREATE, head).rowcount:
                    rows = [(page.key, page.number, page.stamp, page.position, page.label, page.data) for page in pages]
                    cursor.executemany("INSERT INTO golato_pages VALUES (%s, %s, %s, %s, %s, %s)", rows)

        self._run(store)

    def read(self, queries: Sequence[Read]) -> list[tuple[Head, list[Page]]]:
        rows = self._rows(_READ, [dumps(queries).decode()])
        found = {row[0]: (Head(*row[1:-1]), list(map(Page._make, row[-1] or ()))) for row in rows}
        return [found.get(row + 1) or (Head(), []) for row in range(len(queries))]

    def read_data(self, key: str, page: Page) -> str | None:
        query = "SELECT data FROM golato_pages WHERE key = %s AND number = %s AND stamp = %s"
        return next((data for (data,) in self._rows(query, [key, page.number, page.stamp])), None)

    def find(self, queries: Sequence[Find]) -> list[tuple[int, int] | None]:
        return [page and tuple(page) for (page,) in self._rows(_FIND, [dumps(queries).decode()])]

    def renew(self, leases: Sequence[Renew]) -> None:
        self._rows(_RENEW, [dumps(leases).decode()])

    def delete(self, key: str) -> None:
        self._rows(_DELETE, {"key": key})

    def merge_meta(self, key: str, name: str, meta: str) -> None:
        self._rows(_MERGE_META, [key, name, meta])

    def read_meta(self, keys: Sequence[str]) -> list[str]:
        found = dict(self._rows("SELECT key, meta::text FROM golato_heads WHERE key = ANY(%s)", [list(keys)]))
        return [found.get(key, "{}") for key in keys]

    def names(self) -> list[str]:
        return [name for (name,) in self._rows("SELECT name FROM golato_heads")]

    def count_names(self, prefix: str, most: int) -> int:
        return int(self._rows(_COUNT_NAMES, {"prefix": prefix, "most": most})[0][0])

    def browse(self, query: Browse, are_few: bool) -> list[tuple[str, int, int, str]]:
        return self._rows(_BROWSE.format(source=f"({_BY_NAME})" if are_few else "golato_heads"), query._asdict())

    def swap(self, change: Swap) -> bool:
        return bool(self._rows(_SWAP, change._asdict()))

    def read_budget(self, key: str) -> str | None:
        return next((data for (data,) in self._rows("SELECT data FROM golato_budgets WHERE key = %s", [key])), None)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def changes(self, watched: Callable[[], Collection[str]]) -> Iterable[tuple[str, str]]:
        try:
            if self._listener is None:
                self._listener = psycopg.connect(autocommit=True, **self._settings)
                self._listener.execute("LISTEN golato_rx")
                return [(key, UNKNOWN) for key in watched()]  # Nobody was listening until now.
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
        return self._run(lambda connection: connection.execute(statement, values).fetchall())

    def _run(self, work: Callable[[psycopg.Connection[Any]], T]) -> T:
        """Do work that is safe to repeat, so that a connection that was lost is simply replaced."""
        is_new = self._connection is None
        try:
            self._connection = self._connection or self._connect()
            return work(self._connection)
        except psycopg.Error as error:
            self.close()
            if is_new:
                raise _failure(error) from error
        return self._run(work)

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._settings)
        try:
            connection.execute(_FOR_EACH_CONNECTION)
            if _pending_upgrades(connection):
                # The transaction begins only after the lock is ours, so that it sees what another process made first.
                connection.execute("SELECT pg_advisory_lock(hashtext('golato_rx'))")
                with connection.transaction():
                    for statement in _pending_upgrades(connection):
                        connection.execute(statement)
                connection.execute("SELECT pg_advisory_unlock(hashtext('golato_rx'))")
        except BaseException:
            connection.close()
            raise
        return connection


def _pending_upgrades(connection: psycopg.Connection[Any]) -> list[str]:
    version = 0
    if connection.execute("SELECT to_regclass('golato_format')").fetchall() != [(None,)]:
        [(version,)] = connection.execute("SELECT max(version) FROM golato_format").fetchall()
    try:
        return pending_upgrades(_UPGRADES, version)
    except NewerFormat as error:
        raise StoreError(f"{_CANNOT_USE}: {error}") from None


def _failure(error: psycopg.Error) -> StoreError:
    """Give only the primary message, since the details of an error can quote what was being stored."""
    return StoreError(f"{_CANNOT_USE}: {error.diag.message_primary or error}")
