"""A limit on dollars or tokens, which `metered` charges."""

import os
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from reactivex import Observable

from golato_rx.flows.request_queue import Claim, RequestQueue
from golato_rx.values.checks import check_count
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Spent, StepEvent
from golato_rx.values.price import check_dollars, exact, format_dollars
from golato_rx.values.tally import Tally
from golato_rx.values.usage import Usage


@dataclass(frozen=True, slots=True)
class Charges:
    """What a `Budget` has been charged. `cost` is in dollars, and is `None` if any price was unknown."""

    cost: Decimal | None
    usage: Usage


@dataclass(frozen=True, slots=True)
class Amount:
    """Tokens of input and output, and their cost. `dollars` stays 0 in an account that does not count them."""

    input: int = 0
    output: int = 0
    dollars: Decimal = Decimal(0)

    @staticmethod
    def of(usage: Usage, dollars: Decimal) -> "Amount":
        return Amount(usage.input_tokens, usage.output_tokens, dollars)

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.input + other.input, self.output + other.output, self.dollars + other.dollars)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.input - other.input, self.output - other.output, self.dollars - other.dollars)

    def at_least(self, other: "Amount") -> "Amount":
        """Give the tokens of the one that has more, and the dollars of the one that costs more."""
        larger = self if self.tokens >= other.tokens else other
        return Amount(larger.input, larger.output, max(self.dollars, other.dollars))


class Reserver(Claim):
    """What an account knows of a claim in its queue. `holds` is what its request has reserved, or will when it goes."""

    holds: Amount
    has_output_limit: bool


class Account:
    """What a `Budget` has been charged and has reserved. The lock of its queue guards these.

    `metered` makes every decision. An account only keeps the totals: this one in memory, and a store's in its database.
    """

    def __init__(self, dollars: Decimal | None, tokens: int | None) -> None:
        self.dollars, self.tokens = dollars, tokens
        self.has_limit = dollars is not None or tokens is not None
        # Estimating a request and looking up its price take time, so they are done only where they are needed.
        self.makes_reservations, self.counts_dollars = self.has_limit, dollars is not None
        self.identity: object = object()  # Accounts that keep the same totals have equal ones.
        self.queue = RequestQueue()
        self.tally = Tally()
        self.used = self.reserved = Amount()
        self.side_calls = Amount()  # The part of `reserved` that inner runs have already spent.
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

    def has_room(self, claim: Reserver, reserved: Amount) -> bool:
        """Say whether a request may go while this process has that much reserved for others."""
        return self.covers(reserved + claim.holds)

    def lacks(self, amount: Amount) -> str:
        """Say why what is left does not cover `amount`."""
        if self.tokens is not None and amount.tokens > (left := self.tokens - self.used.tokens):
            return f"it may take {amount.tokens:,} tokens, and {max(left, 0):,} of {self.tokens:,} are left"
        limit = self.dollars or Decimal(0)
        cost, rest = map(format_dollars, (amount.dollars, max(limit - self.used.dollars, Decimal(0))))
        return (
            f"it may cost {'just over ' if cost == rest else ''}{cost}, and {rest} of {format_dollars(limit)} is left"
        )

    def confirm(self, reservation: Amount | None) -> bool:
        """Say whether a decision on these totals stands: to make that reservation, or with `None` to make none.

        If not, the account finds out the true totals, and then has its queue decide again.
        """
        return True

    def reserve(self, amount: Amount) -> None:
        """Add to what is reserved. A negative amount gives some back."""
        self.reserved += amount

    def charge(self, spent: Spent, dollars: Decimal | None, amount: Amount) -> None:
        """Add `spent` to the totals, and `amount` to what counts against the limits. `dollars` is its cost if known."""
        self.tally.add(spent if dollars is None else replace(spent, price=None, cost=dollars))
        self.used += amount

    def ending_when_charged(self, response: Observable[StepEvent]) -> Observable[StepEvent]:
        """Give the response, with its end held back until all who share the account can see its charge."""
        return response


class Budget:
    """A limit in dollars or tokens, which `metered` charges. Runs, models, threads and event loops can share one.

    With no limit, it only counts what is spent.
    """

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

    async def spent(self) -> Charges:
        """Give the `cost` and `usage` so far. A store's budget reads those of its current period from the store."""
        return Charges(self.cost, self.usage)

    def _current_account(self) -> Account:
        return self._account

    def __repr__(self) -> str:
        return f"Budget(dollars={self.dollars}, tokens={self.tokens})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._account.has_limit:
            raise OptionsError(
                "a Budget with a limit cannot be pickled or copied, since each copy would spend all of it: "
                "make one in each process, with its share, or share one with store.budget(...)"
            )
        return Budget, ()


def account_of(budget: Budget) -> Account:
    """Give the account that a request made now is charged to."""
    return budget._current_account()
