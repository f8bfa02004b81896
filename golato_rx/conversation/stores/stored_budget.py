"""The `Budget` that `store.budget` gives."""

import asyncio
import time
import weakref
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

from golato_rx.conversation.stores.budget_row import Totals
from golato_rx.conversation.stores.client import Client
from golato_rx.conversation.stores.listing import key_of
from golato_rx.conversation.stores.shared_account import SharedAccount
from golato_rx.flows.budget import Budget, Charges
from golato_rx.values.checks import require
from golato_rx.values.usage import Usage

Period = Literal["day", "month"]
_PERIOD_FORMATS = {None: "always", "day": "%Y-%m-%d", "month": "%Y-%m"}

# Budgets that are made alike share an account, so that the requests of one process wait for each other.
_accounts: weakref.WeakValueDictionary[tuple[Client, str, object], SharedAccount] = weakref.WeakValueDictionary()


class StoredBudget(Budget):
    """A `Budget` in a store. `client` gives this process's way to that store, and can be pickled.

    Each period has a row and an account of its own, so a request is charged to the period in which it was made.
    """

    def __init__(
        self,
        client: Callable[[], Client],
        key: str,
        dollars: float | Decimal | None,
        tokens: int | None,
        per: Period | None,
    ) -> None:
        require(isinstance(key, str) and key, "a budget's key", "text", key)
        require(per in (None, "day", "month"), "per", '"day", "month" or None', per)
        super().__init__(dollars, tokens)
        self._client, self._key, self._per = client, key, per

    def _current_account(self) -> SharedAccount:
        period = datetime.fromtimestamp(time.time(), UTC).strftime(_PERIOD_FORMATS[self._per])
        client, row_key = self._client(), f"{key_of(self._key)} {period}"
        slot = client, row_key, (self.dollars, self.tokens)
        account = _accounts.get(slot) or _accounts.setdefault(slot, SharedAccount(client, row_key, *slot[2]))
        self._account = account  # This keeps it alive, and with it the row as it was last seen.
        return account

    @property
    def cost(self) -> Decimal | None:
        """The dollars charged in this period. It blocks while it reads the store, which `spent` does not."""
        return _charges(self._current_account().totals().result()).cost

    @property
    def usage(self) -> Usage:
        """The tokens charged in this period. It blocks while it reads the store, which `spent` does not."""
        return self._current_account().totals().result().usage

    async def spent(self) -> Charges:
        return _charges(await asyncio.wrap_future(self._current_account().totals()))

    def __repr__(self) -> str:
        return f"store.budget({self._key!r}, dollars={self.dollars}, tokens={self.tokens}, per={self._per!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredBudget, (self._client, self._key, self.dollars, self.tokens, self._per)


async def store_charges(client: Client) -> None:
    """Wait until the budgets of that client have stored their charges, or have failed to."""
    accounts = [account for slot, account in _accounts.copy().items() if slot[0] is client]
    await asyncio.gather(*[asyncio.wrap_future(each.stored()) for each in accounts], return_exceptions=True)


def _charges(totals: Totals) -> Charges:
    return Charges(None if totals.unpriced else totals.dollars, totals.usage)
