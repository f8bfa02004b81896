"""Charging an account for what one request has used."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from golato_rx.flows.budget import Account
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.flows.metering.estimator import Estimator
from golato_rx.state.estimate import estimate_tokens
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.usage import Usage


class Bill:
    """Follows one request's events, and charges each of its attempts and side calls once.

    A flow may make several attempts of a request, and each is charged when it ends. A side call is a request that a
    flow reports by a `Spent`, such as one of an inner run. Those are charged when the whole request ends.
    """

    def __init__(self, account: Account, estimator: Estimator) -> None:
        self.open_attempts: dict[str | None, ModelInfo] = {}  # These have started and are not charged yet, by id.
        self.deltas: list[str] = []  # The caller adds the text of each delta, in case no usage is reported.
        self._account, self._estimator = account, estimator
        self._state = RunState()
        self._answering: str | None = None  # The id of the attempt whose response is shown.
        self._times_charged: Counter[str | None] = Counter()
        self._left_out: set[str] = set()

    def leave_out(self, id: str | None) -> None:
        """Never charge for that attempt, since a `metered` further inside charges it to the same budget."""
        if attempt_id := _attempt_id(id):
            self._left_out.add(attempt_id)

    def leaves_out(self, id: str | None) -> bool:
        return _attempt_id(id) in self._left_out

    def add(self, event: ev.StepEvent) -> None:
        """Take an event that is neither content nor `Nested`."""
        self._state.add(event)
        match event:
            case ev.AttemptStart() if not self.leaves_out(event.id):
                self.open_attempts[event.id] = event.info
            case ev.StepStart():
                self._answering, self.deltas = event.id, []
            case ev.StepComplete():
                self._answering = self._answering or event.message.id
                self._charge([each for each in self._state.spent if each.id == self._answering], event)
            case ev.AttemptDiscarded() if (id := event.id or self._answering) is not None:
                self._charge([each for each in self._state.spent if each.id == id])
                self.open_attempts.pop(id, None)

    def charge_rest(self) -> None:
        """Charge the side calls, and the attempts that were seen to begin and not to end."""
        self._charge(self._state.spent)

    def charge_open_attempts(self) -> None:
        """Charge an estimate for the attempts that showed nothing, but may have begun unseen."""
        attempts = self.open_attempts.items()
        self._charge([ev.Spent(info.name, Usage(), price=info.price, time=time.time(), id=id) for id, info in attempts])

    def _charge(self, requests: Iterable[ev.Spent], complete: ev.StepComplete | None = None) -> None:
        """Charge the `requests` that are not charged yet. `complete` is the end of their response, if it was whole."""
        times_seen: Counter[str | None] = Counter()  # A hand-written model may repeat an id, and a side call have none.
        for spent in requests:
            times_seen[spent.id] += 1
            if times_seen[spent.id] <= self._times_charged[spent.id] or self.leaves_out(spent.id):
                continue
            self._times_charged[spent.id] += 1
            info = self.open_attempts.pop(spent.id, None)
            is_attempt = info is not None or (spent.id is not None and spent.id == self._answering)
            if is_attempt and not (info and info.service == REPLAYED):
                self._charge_one(spent, replace(spent, usage=self._with_estimates(spent, info, complete)))
            else:
                self._charge_one(spent, spent)

    def _charge_one(self, reported: ev.Spent, estimated: ev.Spent) -> None:
        """Charge for one attempt or side call. `estimated` is what it `reported`, with any gap filled in."""
        cost = self._estimator.cost(estimated)
        self._account.charge(estimated, cost, self._estimator.amount(estimated, cost))

    def _with_estimates(self, spent: ev.Spent, info: ModelInfo | None, complete: ev.StepComplete | None) -> Usage:
        """Fill in the usage of a response that reported none, or that was cut after an early report."""
        usage = spent.usage
        if complete is None:
            output = estimate_tokens("".join(self.deltas)) if spent.id == self._answering else 0
        elif complete.usage is None and complete.message.usage is None:
            output = estimate_tokens(complete.message)
        else:
            return usage
        output = min(output, self._estimator.output_limit(info) or output)
        input = usage.input_tokens or self._estimator.input_tokens
        return replace(usage, input_tokens=input, output_tokens=max(usage.output_tokens, output))


class InnerBill(Bill):
    """Charges only what an inner run's request did not report, since the outer request's bill has its reports."""

    def _charge_one(self, reported: ev.Spent, estimated: ev.Spent) -> None:
        if estimated.usage != reported.usage:
            gap = replace(estimated, usage=estimated.usage - reported.usage, cost=None)
            super()._charge_one(gap, gap)


def _attempt_id(id: str | None) -> str:
    """Give the attempt behind a `Spent`. The ids that `spending` and `nested` give end in its id, after a slash."""
    return (id or "").rpartition("/")[2]
