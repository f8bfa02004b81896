"""A limit on dollars or tokens, which `metered` charges."""

import os
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from golato_rx.flows.request_queue import RequestQueue
from golato_rx.values.checks import check_count
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Spent
from golato_rx.values.price import check_dollars, exact, format_dollars
from golato_rx.values.tally import Tally
from golato_rx.values.usage import Usage


@dataclass(frozen=True, slots=True)
class Amount:
    """Tokens and their cost. `dollars` stays 0 in a budget with no limit on them, so that no price is looked up."""

    tokens: int = 0
    dollars: Decimal = Decimal(0)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.dollars + other.dollars)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens - other.tokens, self.dollars - other.dollars)

    def at_least(self, other: "Amount") -> "Amount":
        return Amount(max(self.tokens, other.tokens), max(self.dollars, other.dollars))


class Account:
    """What a `Budget` has been charged and has reserved. The lock of its queue guards these."""

    def __init__(self, dollars: Decimal | None, tokens: int | None) -> None:
        self.dollars, self.tokens = dollars, tokens
        self.has_limit = dollars is not None or tokens is not None
        self.queue = RequestQueue()
        self.tally = Tally()
        self.used = self.reserved = Amount()
        self._pid = os.getpid()

    def check_process(self) -> None:
        """Refuse a limit that a forked child has inherited, since each process would spend all of it."""
        if self.has_limit and self._pid != os.getpid():
            raise OptionsError(
                "a Budget with a limit cannot be used in a forked process, since each process would spend all of it: "
                "make one in each process, with its share, or share one with store.budget(...)"
            )

    def covers(self, amount: Amount) -> bool:
        total = self.used + amount
        has_tokens = self.tokens is None or total.tokens <= self.tokens
        return has_tokens and (self.dollars is None or total.dollars <= self.dollars)

    def lacks(self, amount: Amount) -> str:
        """Say why what is left does not cover `amount`."""
        if self.tokens is not None and amount.tokens > (left := self.tokens - self.used.tokens):
            return f"it may take {amount.tokens:,} tokens, and {max(left, 0):,} of {self.tokens:,} are left"
        limit = self.dollars or Decimal(0)
        dollars = map(format_dollars, (amount.dollars, max(limit - self.used.dollars, Decimal(0)), limit))
        return "it may cost {}, and {} of {} is left".format(*dollars)

    def charge(self, spent: Spent, dollars: Decimal | None, amount: Amount) -> None:
        """Add `spent` to the totals, and `amount` to what counts against the limits. `dollars` is its cost if known."""
        self.tally.add(spent if dollars is None else replace(spent, price=None, cost=dollars))
        self.used += amount


class Budget:
    """A sum that `metered` charges, across runs, models, threads and loops. With no limit it only meters."""

    def __init__(self, dollars: float | Decimal | None = None, tokens: int | None = None) -> None:
        if dollars is not None:
            check_dollars("dollars", dollars)
        if tokens is not None:
            check_count("tokens", tokens, minimum=0)
        self._account = Account(None if dollars is None else exact(dollars), tokens)

    @property
    def dollars(self) -> Decimal | None:
        """The limit on `cost`."""
        return self._account.dollars

    @property
    def tokens(self) -> int | None:
        """The limit on `usage.total_tokens`."""
        return self._account.tokens

    @property
    def cost(self) -> Decimal | None:
        """The dollars charged so far, or `None` if any price was unknown."""
        with self._account.queue.lock:
            return self._account.tally.cost

    @property
    def usage(self) -> Usage:
        """The tokens charged so far, estimates included."""
        return self._account.tally.usage or Usage()

    def __repr__(self) -> str:
        return f"Budget(dollars={self.dollars}, tokens={self.tokens})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._account.has_limit:
            raise OptionsError(
                "a Budget with a limit cannot be pickled or copied, since each copy would spend all of it: "
                "make one in each process, with its share"
            )
        return Budget, ()


def account_of(budget: Budget) -> Account:
    return budget._account
