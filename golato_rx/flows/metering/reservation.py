"""The part of a budget that is set aside for one request, and the rule for when that request may go."""

import math
from abc import abstractmethod

from golato_rx.flows.budget import Account, Amount, Reserver
from golato_rx.flows.metering.bill import Bill
from golato_rx.flows.metering.estimator import Estimator
from golato_rx.flows.request_queue import enclosing_claims
from golato_rx.values import events as ev
from golato_rx.values.errors import BudgetExceeded

_OUTPUT_ALLOWANCE = 4_096  # The tokens of output that are reserved for a request with no limit on them.
_DELTAS = (ev.TextDelta, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta, ev.ToolArgsDelta)


class Reservation(Reserver):
    """One request's claim in an account's queue. It passes the request's events to its `bill`.

    The request is refused unless its `minimum` fits, which is one attempt by its dearest model, with no allowance for
    unlimited output. What it `holds` is more: an attempt by each of its models, with that allowance.

    `hides_start` says that a flow inside holds a response back, so one that is cancelled may have begun unseen.
    """

    def __init__(self, account: Account, estimator: Estimator, bill: Bill, hides_start: bool) -> None:
        self.account, self.estimator, self.bill = account, estimator, bill
        self._hides_start = hides_start
        # A store's budget has an account for each pair of limits, so a request around this one may be in another queue.
        around = [each for each in enclosing_claims() if isinstance(each, Reservation)]
        self.enclosing = [each for each in around if each.account.identity == account.identity]
        self.has_output_limit = all(map(estimator.output_limit, estimator.models))
        self.minimum = self.holds = Amount()
        for model in estimator.models if account.makes_reservations else ():
            attempt = estimator.attempt(model)
            self.minimum = self.minimum.at_least(attempt)
            self.holds += attempt if estimator.output_limit(model) else estimator.attempt(model, _OUTPUT_ALLOWANCE)

    def wait(self, now: float) -> float:
        try:
            may_go = self._may_go()
        except BudgetExceeded:
            if self.account.confirm(None):
                raise
            return math.inf
        is_confirmed = self.account.confirm(self.holds if may_go else None)
        return 0 if may_go and is_confirmed else math.inf

    def begin(self, now: float) -> None:
        self.account.reserve(self.holds)

    def on_content(self, event: ev.StepEvent) -> None:
        if isinstance(event, _DELTAS):
            self.bill.deltas.append(event.delta)

    def on_event(self, event: ev.StepEvent, now: float) -> BudgetExceeded | None:
        if not isinstance(event, ev.Nested):
            self.bill.add(event)
        return None

    def end(self, error: Exception | None, now: float) -> None:
        self.bill.charge_rest()
        if self._hides_start and error is None:
            self.bill.charge_open_attempts()
        self._hold(Amount())

    def minimum_in_flight(self) -> Amount:
        """Give the least that must be kept for the request now that it has gone."""
        return self.minimum

    @abstractmethod
    def _can_wait(self) -> bool:
        """Say whether some request in flight will end, and so make room, without this one."""

    @abstractmethod
    def _kept_for_others(self) -> Amount:
        """Give what this request must leave to those in flight, if it cannot wait for them."""

    def _may_go(self) -> bool:
        """Say whether the request may go now, or must wait for those in flight. Raise if it can never go."""
        account = self.account
        if not account.covers(self.minimum):
            raise BudgetExceeded(f"the request does not fit in its budget: {account.lacks(self.minimum)}")
        for outer in {each.account for each in self.enclosing} - {account}:  # Its limits hold too, on our totals.
            if not outer.covers(needed := account.used + account.reserved + self.minimum - outer.used):
                raise BudgetExceeded(f"the request does not fit in the budget around it: {outer.lacks(needed)}")
        if not account.queue.in_flight or account.has_room(self, account.reserved):
            return True
        if self._can_wait():
            return False
        if not account.covers(needed := self._kept_for_others() + self.minimum):
            lack = account.lacks(needed)
            raise BudgetExceeded(f"the request does not fit beside those that wait for it: together with them, {lack}")
        return True

    def _hold(self, amount: Amount) -> None:
        """Change what is reserved for the request in flight to `amount`."""
        self.account.reserve(amount - self.holds)
        self.holds = amount
