"""Where conversations are kept."""

import builtins
import functools
import os
import socket
from decimal import Decimal
from typing import Any

from golato_rx.conversation.logged import History
from golato_rx.conversation.open_store import OpenStore
from golato_rx.conversation.stores.client import Client
from golato_rx.conversation.stores.database import Database
from golato_rx.conversation.stores.listing import Listed, query_for
from golato_rx.conversation.stores.sqlite import Sqlite
from golato_rx.conversation.stores.stored_budget import Period, StoredBudget, store_charges
from golato_rx.flows.budget import Budget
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
        self._address = _checked(address)
        # The keys are process ids. A forked child must not use its parent's, nor let that be collected and closed.
        self._open_in: dict[int, OpenStore] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._address, self.lease, socket.gethostname())

    async def ids(self) -> builtins.list[str]:
        """Give the ids of all its conversations, sorted."""
        return await opened(self).client.ids()

    async def list(self, prefix: str = "", limit: int = 50, after: Listed | None = None) -> builtins.list[Listed]:
        """Give up to `limit` conversations whose ids start with `prefix`, the last updated first. It reads no log.

        For the next page, give the last item of this one as `after`.
        """
        query = query_for(prefix, limit, after)
        return await opened(self).client.browse(query)

    async def history(self, id: str) -> History:
        """Give a conversation's messages, or none if it does not exist. It needs no model, and never starts a run."""
        require(isinstance(id, str) and id, "a conversation's id", "text", id)
        return await opened(self).history(id)

    async def delete(self, id: str) -> None:
        """Stop a conversation's run, complete its watchers, and remove all of it. It needs no model."""
        require(isinstance(id, str) and id, "a conversation's id", "text", id)
        await opened(self).delete(id)

    def budget(
        self, key: str, *, dollars: float | Decimal | None = None, tokens: int | None = None, per: Period | None = None
    ) -> Budget:
        """Give the `Budget` of that key, which all processes of the store share, and which outlives them.

        With `per`, it starts afresh each `"day"` or `"month"`, in UTC. A reservation is charged when its request is
        sent, and corrected afterwards, so no request waits for another process. The budget can be pickled.
        """
        return StoredBudget(functools.partial(_client_of, self), key, dollars, tokens, per)

    async def aclose(self, grace: float = 5) -> None:
        """Give running tools `grace` seconds, and hand this process's runs back for another to go on with at once.

        Calls that are waiting on the store raise `StoreError`. A later call connects again.
        """
        check_number("grace", grace, zero=True)
        if (open_store := self._open_in.get(os.getpid())) is not None:
            await open_store.aclose(grace)
            await store_charges(open_store.client)
            if self._open_in.get(os.getpid()) is open_store:
                del self._open_in[os.getpid()]


def opened(store: Store) -> OpenStore:
    """Give what this process has open of a store."""
    pid, open_in = os.getpid(), store._open_in
    return open_in.get(pid) or open_in.setdefault(pid, OpenStore(_database_at(store._address), store.lease))


def _client_of(store: Store) -> Client:
    return opened(store).client


def _unpickled(address: str, lease: float, machine: str) -> Store:
    if not _is_url(address) and machine != socket.gethostname():
        raise OptionsError(
            f"the store {address} is a file on the machine {machine}, which {socket.gethostname()} does not share: "
            "use a postgresql:// URL for several machines"
        )
    return Store(address, lease=lease)


def _checked(address: str | os.PathLike[str]) -> str:
    """Give a PostgreSQL URL as it is, and a path in a form that does not depend on the working directory."""
    require(isinstance(address, str | os.PathLike), "a store's address", "a path or a PostgreSQL URL", address)
    if not _is_url(text := os.fsdecode(address)):
        require(text not in ("", ":memory:") and "\0" not in text, "a store's address", "the path of a file", text)
        return os.path.realpath(os.path.expanduser(text))
    if (scheme := text.partition("://")[0]) not in ("postgresql", "postgres"):
        raise OptionsError(f"a store is a file's path or a postgresql:// URL, and not a {scheme}:// one")
    _database_at(text)  # This refuses a malformed URL, and does not connect.
    return text


def _is_url(address: str) -> bool:
    return "://" in address


def _database_at(address: str) -> Database:
    if not _is_url(address):
        return Sqlite(address)
    from golato_rx.conversation.stores.postgres import Postgres

    return Postgres(address)
