"""Where conversations are kept."""

import builtins
import os
from collections.abc import Callable

from golato_rx.conversation.open_store import OpenStore
from golato_rx.conversation.stores.database import Database
from golato_rx.conversation.stores.listing import Listed, query_for
from golato_rx.values.checks import check_number, require
from golato_rx.values.errors import OptionsError


class Store:
    """A database of conversations and budgets, which any number of processes may share.

    `address` is the path of an SQLite file, for one machine, or a `postgresql://` URL (extra `postgres`), for many. A
    store connects on first use, and survives a fork. When a process dies, another may go on with its runs after
    `lease` seconds. A failure of the database is a `StoreError`.
    """

    def __init__(self, address: str | os.PathLike[str], *, lease: float = 10) -> None:
        check_number("lease", lease)
        self.lease = lease
        self._open = _opener(address)
        # The keys are process ids. A forked child must not use its parent's, nor let that be collected and closed.
        self._open_in: dict[int, OpenStore] = {}

    async def ids(self) -> builtins.list[str]:
        """Give the ids of all its conversations, sorted."""
        return await opened(self).client.ids()

    async def list(self, prefix: str = "", limit: int = 50, after: Listed | None = None) -> builtins.list[Listed]:
        """Give up to `limit` conversations whose ids start with `prefix`, the last updated first. It reads no log.

        For the next page, give the last item of this one as `after`.
        """
        query = query_for(prefix, limit, after)
        return await opened(self).client.browse(query)

    async def aclose(self, grace: float = 5) -> None:
        """Give running tools `grace` seconds, and hand this process's runs back for another to go on with at once.

        Calls that are waiting on the store raise `StoreError`. A later call connects again.
        """
        check_number("grace", grace, zero=True)
        if (open_store := self._open_in.get(os.getpid())) is not None:
            await open_store.aclose(grace)
            if self._open_in.get(os.getpid()) is open_store:
                del self._open_in[os.getpid()]


def opened(store: Store) -> OpenStore:
    """Give what this process has open of a store."""
    pid = os.getpid()
    return store._open_in.get(pid) or store._open_in.setdefault(pid, OpenStore(store._open(), store.lease))


def _opener(address: str | os.PathLike[str]) -> Callable[[], Database]:
    require(isinstance(address, str | os.PathLike), "a store's address", "a path or a PostgreSQL URL", address)
    scheme, is_url, _ = (text := os.fsdecode(address)).partition("://")
    if is_url and scheme in ("postgresql", "postgres"):
        from golato_rx.conversation.stores.postgres import Postgres

        Postgres(text)  # Refuses a malformed URL now.
        return lambda: Postgres(text)
    if is_url:
        raise OptionsError(f"a store is a file's path or a postgresql:// URL, and not a {scheme}:// one")
    require(text not in ("", ":memory:") and "\0" not in text, "a store's address", "the path of a file", text)
    from golato_rx.conversation.stores.sqlite import Sqlite

    path = os.path.realpath(os.path.expanduser(text))
    return lambda: Sqlite(path)
