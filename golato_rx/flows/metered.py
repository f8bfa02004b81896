"""A model that charges a `Budget`, and stays within it."""

import functools
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from reactivex import Observable

from golato_rx.flows.budget import Account, Amount, Budget, Reserver, account_of
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.flows.flow import TRANSPARENT, Flow, flows_in, models_in
from golato_rx.flows.request_queue import enclosing_claims
from golato_rx.models.model import Model, NamedModel
from golato_rx.state.estimate import estimate_tokens
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.checks import check_model, require
from golato_rx.values.errors import BudgetExceeded, OptionsError
from golato_rx.values.extras import how_to_install
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request
from golato_rx.values.usage import Usage

OUTPUT_ALLOWANCE = 4_096
_DELTAS = (ev.TextDelta, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta, ev.ToolArgsDelta)


def metered(model: Model, budget: Budget) -> Model:
    """Make a model that charges `budget` for each attempt, and stays within it.

    Each request first reserves its estimated input and its `max_output_tokens`, or 4,096 tokens if that is unset. It
    waits if that does not fit beside the requests in flight, and fails with `BudgetExceeded` if it can never fit. An
    attempt that fails or is cancelled is charged too, by an estimate if the provider reported no usage.

    The inner runs of a flow inside it are charged too, and reserve in the same way.
    """
    check_model(model)
    require(isinstance(budget, Budget), "budget", "a gx.Budget", budget)
    (account := account_of(budget)).check_process()
    if any(account_of(each).identity == account.identity for each in _budgets_on_the_way(model)):
        raise OptionsError("this model already charges that budget, and would charge it twice")
    infos = _infos_of(model)
    for info in infos if budget.dollars is not None else ():
        if _dollars(info, Usage(1, 1)) is None:
            raise OptionsError(
                f"a limit in dollars needs the price of {info.name:.200}: build it with price=gx.Price(...), "
                "limit tokens, or take a preset's list prices from the extra golato_rx[prices]. "
                + how_to_install("prices")
            )
    hides_start = any(each.check or each.request_check or each.chooses for each in flows_in(model))
    return Flow(_Metered(model, budget, infos, hides_start), (model,), TRANSPARENT)


def within_budgets(model: Model) -> Model:
    """Have an inner run's model reserve from the budget of each metered request on whose behalf the caller runs.

    It charges nothing, since those requests are charged for the run's `Spent`. `delegate` and `as_tool` do this by
    themselves. Use it for a run that a flow's function passes through `nested`.
    """
    check_model(model)
    bills = [each for each in enclosing_claims() if type(each) is _Bill and each.limits_inner_runs]
    if not bills:
        return model
    own = [each.function.budget for each in flows_in(model) if isinstance(each.function, _Metered)]
    seen, infos = {account_of(each).identity for each in own}, _infos_of(model)
    for bill in reversed(bills):
        if bill._account.identity not in seen:
            seen.add(bill._account.identity)
            model = Flow(functools.partial(_send_inner, model, infos, bill), (model,), TRANSPARENT)
    return model


def _send_inner(
    model: Model, infos: tuple[ModelInfo, ...], outer: "_Bill", request: Request
) -> Observable[ev.StepEvent]:
    return outer._account.queue.send(model, request, lambda: _InnerReservation(infos, outer, request), outer)


def _infos_of(model: Model) -> tuple[ModelInfo, ...]:
    return tuple([each.info if isinstance(each, NamedModel) else ModelInfo(repr(each)) for each in models_in(model)])


def _budgets_on_the_way(model: Model) -> Iterator[Budget]:
    """The budgets that `model` charges for its own answers. Those of a user's flow may be for inner runs."""
    if isinstance(model, Flow) and model.version == TRANSPARENT:
        if isinstance(model.function, _Metered):
            yield model.function.budget
        for each in model.models:
            yield from _budgets_on_the_way(each)


def _attempt_id(id: str | None) -> str:
    """The attempt behind a `Spent`: the ids that `spending` and `nested` give end in its id, after a slash."""
    return (id or "").rpartition("/")[2]


def _dollars(info: ModelInfo, usage: Usage) -> Decimal | None:
    return ev.Spent(info.name, usage, price=info.price, time=time.time()).dollars


@dataclass(frozen=True, slots=True)
class _Metered:
    model: Model
    budget: Budget
    infos: tuple[ModelInfo, ...]
    hides_start: bool  # A flow inside holds a response back, so one that is cancelled may have begun unseen.

    def __call__(self, request: Request) -> Observable[ev.StepEvent]:
        account = account_of(self.budget)
        account.check_process()
        new_bill = functools.partial(_Bill, self.infos, account, request, self.hides_start)
        return account.ending_when_charged(account.queue.send(self.model, request, new_bill))


class _Bill(Reserver):
    """What one request reserves and is charged. A flow inside may make several attempts of it, and inner runs."""

    def __init__(self, infos: tuple[ModelInfo, ...], account: Account, request: Request, hides_start: bool) -> None:
        self._account = account
        self._infos, self._hides_start = infos, hides_start
        self._request = request
        self._state = RunState()
        self._attempts: dict[str | None, ModelInfo] = {}  # Those that are not charged yet.
        self._charged: Counter[str | None] = Counter()
        self._answering: str | None = None
        self._written: list[str] = []
        self._is_first = True
        # A store's budget has an account for each pair of limits, so a bill around this one may be in another queue.
        bills = [each for each in enclosing_claims() if isinstance(each, _Bill)]
        self._enclosing = [each for each in bills if each._account.identity == account.identity]
        self._charged_inside: set[str] = set()  # The ids of attempts that a `metered` inside charges to this budget.
        self._side_calls = Amount()  # What `Spent` events have reported. It is reserved now, and charged at the end.
        self._needs = self.holds = Amount()
        self.has_output_limit = all(map(self._output_limit, self._infos))
        for info in self._infos if account.makes_reservations else ():
            needs = self._most(info)
            self._needs = self._needs.at_least(needs)
            self.holds += needs if self._output_limit(info) else self._most(info, OUTPUT_ALLOWANCE)

    @property
    def limits_inner_runs(self) -> bool:
        """Whether the request is still in flight, and its budget has a limit."""
        return self._account.has_limit and self in self._account.queue.in_flight

    def wait(self, now: float) -> float:
        try:
            may_go = self._may_go()
        except BudgetExceeded:
            if self._account.confirm(None):
                raise
            return math.inf
        is_confirmed = self._account.confirm(self.holds if may_go else None)
        return 0 if may_go and is_confirmed else math.inf

    def _may_go(self) -> bool:
        """Say whether the request may go now, or must wait for those in flight. Raise if it can never go."""
        account = self._account
        if not account.covers(self._needs):
            raise BudgetExceeded(f"the request does not fit in its budget: {account.lacks(self._needs)}")
        for outer in {each._account for each in self._enclosing} - {account}:  # Its limits hold too, on our totals.
            if not outer.covers(beside := account.used + account.reserved + self._needs - outer.used):
                raise BudgetExceeded(f"the request does not fit in the budget around it: {outer.lacks(beside)}")
        if not account.queue.in_flight or account.has_room(self, account.reserved):
            return True
        if self._can_wait():
            return False
        if not account.covers(beside := self._kept_for_others() + self._needs):
            raise BudgetExceeded(f"the request does not fit beside those that wait for it: {account.lacks(beside)}")
        return True

    def _can_wait(self) -> bool:
        """Say whether some request in flight will end, and so make room, without this one."""
        return not self._account.queue.is_stuck

    def _kept_for_others(self) -> Amount:
        """Give what a request that cannot wait must leave to those in flight."""
        return self._account.reserved

    def begin(self, now: float) -> None:
        self._account.reserve(self.holds)

    def show(self, event: ev.StepEvent) -> None:
        if isinstance(event, _DELTAS):
            self._written.append(event.delta)

    def note(self, event: ev.StepEvent, now: float) -> BudgetExceeded | None:
        if isinstance(event, ev.Nested):
            return self._admit_inner(event)
        self._state.add(event)
        if isinstance(event, ev.AttemptStart | ev.StepStart | ev.Spent) and _attempt_id(event.id):
            for bill in self._enclosing:
                bill._charged_inside.add(_attempt_id(event.id))
        match event:
            case ev.AttemptStart() if event.id not in self._charged_inside:
                return self._admit(event)
            case ev.Spent() if self._account.makes_reservations and _attempt_id(event.id) not in self._charged_inside:
                amount = self._amount(event, self._dollars_of(event))
                self._side_calls += amount
                self._account.side_calls += amount
                self._hold(self.holds + amount)
            case ev.StepStart():
                self._answering, self._written = event.id, []
            case ev.StepComplete():
                self._answering = self._answering or event.message.id
                whole = estimate_tokens(event.message) if event.usage is event.message.usage is None else 0
                self._settle([each for each in self._state.spent if each.id == self._answering], whole)
                if not self._attempts:  # Other processes must not see both the charge and its reservation.
                    self._hold(self._side_calls)
            case ev.AttemptDiscarded() if (id := event.id or self._answering) is not None:
                self._settle([each for each in self._state.spent if each.id == id])
                self._attempts.pop(id, None)
        return None

    def end(self, error: Exception | None, now: float) -> None:
        self._settle(self._state.spent)
        if self._hides_start and error is None:
            unseen = self._attempts.items()
            self._settle(
                [ev.Spent(info.name, Usage(), price=info.price, time=time.time(), id=id) for id, info in unseen]
            )
        self._account.side_calls -= self._side_calls
        self._hold(Amount())

    def _admit(self, start: ev.AttemptStart) -> BudgetExceeded | None:
        """Refuse an attempt that follows another or a side call unless it fits now, since it cannot be made to wait."""
        self._attempts[start.id] = start.info
        is_first, self._is_first, account = self._is_first, False, self._account
        if (
            (is_first and self._side_calls == Amount())
            or not account.makes_reservations
            or start.info.service == REPLAYED
        ):
            return None
        needs = sum(map(self._most, self._attempts.values()), self._side_calls)
        if not account.covers(beside := account.reserved - self.holds + needs):
            return BudgetExceeded(
                f"a further attempt does not fit in its budget: with the rest, {account.lacks(beside)}"
            )
        self._hold(self.holds.at_least(needs))
        return None

    def _admit_inner(self, nested: ev.Nested) -> BudgetExceeded | None:
        """Refuse a request of an inner run once the side calls of all requests in flight have spent the budget.

        This is for the runs that a flow passes through `nested` itself, which have no `_InnerReservation`.
        """
        event = nested.event
        while isinstance(event, ev.Nested):
            event = event.event
        if not isinstance(event, ev.AttemptStart) or event.id in self._charged_inside or event.info.service == REPLAYED:
            return None
        needs = self._account.side_calls + Amount(1, 0, self._dearest([event.info], Usage(1, 0)))
        if self._account.covers(needs):
            return None
        return BudgetExceeded(f"inner runs have spent the request's budget: {self._account.lacks(needs)}")

    def _hold(self, amount: Amount) -> None:
        self._account.reserve(amount - self.holds)
        self.holds = amount

    def _settle(self, requests: Iterable[ev.Spent], output: int | None = None) -> None:
        """Charge the `requests` that are not charged yet. `output` is an estimate for a response that ended well."""
        seen: Counter[str | None] = Counter()  # A hand-written model may repeat an id, and a side call have none.
        for spent in requests:
            seen[spent.id] += 1
            if seen[spent.id] <= self._charged[spent.id] or _attempt_id(spent.id) in self._charged_inside:
                continue
            self._charged[spent.id] += 1
            info = self._attempts.pop(spent.id, None)
            is_attempt = info is not None or (spent.id is not None and spent.id == self._answering)
            if is_attempt and not (info and info.service == REPLAYED):
                spent = replace(spent, usage=self._with_estimates(spent, info, output))
            dollars = self._dollars_of(spent)
            self._account.charge(spent, dollars, self._amount(spent, dollars))

    def _dollars_of(self, spent: ev.Spent) -> Decimal | None:
        return spent.dollars if self._account.counts_dollars else None

    def _amount(self, spent: ev.Spent, dollars: Decimal | None) -> Amount:
        """What counts against the limits where `dollars` may be unknown.

        A fee with no price is left out. Tokens with no price count at that of the dearest model.
        """
        tokens_alone = replace(spent.usage, extras=())
        if dollars is None:
            dollars = self._dollars_of(replace(spent, usage=tokens_alone))
        return Amount.of(spent.usage, self._dearest(self._infos, tokens_alone) if dollars is None else dollars)

    def _with_estimates(self, spent: ev.Spent, info: ModelInfo | None, output: int | None) -> Usage:
        """Fill in the usage of a response that reported none, or that was cut after an early report."""
        usage = spent.usage
        if output == 0:
            return usage
        if output is None:
            output = estimate_tokens("".join(self._written)) if spent.id == self._answering else 0
        output = min(output, self._output_limit(info) or output)
        input = usage.input_tokens or self._input
        return replace(usage, input_tokens=input, output_tokens=max(usage.output_tokens, output))

    @functools.cached_property
    def _input(self) -> int:
        return estimate_tokens(self._request)

    def _output_limit(self, info: ModelInfo | None) -> int | None:
        return self._request.options.max_output_tokens or (info.options.max_output_tokens if info else None)

    def _most(self, info: ModelInfo, unlimited_output: int = 1) -> Amount:
        usage = Usage(self._input, self._output_limit(info) or unlimited_output)
        as_cache_write = replace(usage, cache_write_tokens=usage.input_tokens)
        return Amount.of(usage, self._dearest([info], usage, as_cache_write))

    def _dearest(self, infos: Iterable[ModelInfo], *usages: Usage) -> Decimal:
        if not self._account.counts_dollars:
            return Decimal(0)
        return max(_dollars(info, usage) or Decimal(0) for info in infos for usage in usages)


class _InnerReservation(_Bill):
    """What one request of an inner run reserves while it is in flight. The `outer` request is charged for it."""

    def __init__(self, infos: tuple[ModelInfo, ...], outer: _Bill, request: Request) -> None:
        self._outer = outer
        super().__init__(infos, outer._account, request, hides_start=False)

    def _can_wait(self) -> bool:
        """Wait only for the outer request's other inner ones. Any other request may be waiting for the outer one."""
        queue = self._account.queue
        running = queue.in_flight - queue.blocked - set(self._enclosing)
        return any(isinstance(each, _InnerReservation) and each._outer is self._outer for each in running)

    def _kept_for_others(self) -> Amount:
        """Leave out the allowances of requests with no output limit, which fill a budget long before it is spent."""
        bills = [each for each in self._account.queue.in_flight if isinstance(each, _Bill)]
        needs = [each._needs.at_least(sum(map(each._most, each._attempts.values()), Amount())) for each in bills]
        return sum(needs, self._account.side_calls)

    def _dearest(self, infos: Iterable[ModelInfo], *usages: Usage) -> Decimal:
        """Count a model with no price as the outer request's dearest, which is how it will be charged."""
        if not self._account.counts_dollars:
            return Decimal(0)
        priced = [each for each in infos if _dollars(each, Usage(1, 1)) is not None]
        return super()._dearest(priced or self._outer._infos, *usages)

    def show(self, event: ev.StepEvent) -> None:
        pass

    def note(self, event: ev.StepEvent, now: float) -> None:
        pass

    def end(self, error: Exception | None, now: float) -> None:
        self._hold(Amount())
