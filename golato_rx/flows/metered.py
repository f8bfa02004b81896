"""A model that charges a `Budget`, and stays within it."""

import functools
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from reactivex import Observable

from golato_rx.flows.budget import Amount, Budget, purse_of
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.flows.flow import TRANSPARENT, Flow, models_in
from golato_rx.models.model import Model, NamedModel
from golato_rx.state.estimate import estimate_tokens
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.checks import check_model, require
from golato_rx.values.errors import BudgetExceeded, OptionsError
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request
from golato_rx.values.usage import Usage

OUTPUT_ALLOWANCE = 4_096
_DELTAS = (ev.TextDelta, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta, ev.ToolArgsDelta)


def metered(model: Model, budget: Budget) -> Model:
    """Charge `budget` for each attempt, however it ends. Where no usage was reported, the charge is an estimate.

    A request reserves its input estimate and `max_output_tokens`, or 4,096 if there is none. It waits if that does not
    fit beside those in flight, and fails with `BudgetExceeded` if it cannot fit at all.
    """
    check_model(model)
    require(isinstance(budget, Budget), "budget", "a gx.Budget", budget)
    flows = list(_flows_in(model))
    if any(isinstance(each.function, _Metered) and each.function.budget is budget for each in flows):
        raise OptionsError("this model already charges that budget, and would charge it twice")
    infos = [each.info if isinstance(each, NamedModel) else ModelInfo(repr(each)) for each in models_in(model)]
    for info in infos if budget.dollars is not None else ():
        if _dollars(info, Usage(1, 1)) is None:
            raise OptionsError(
                f"a limit in dollars needs the price of {info.name:.200}: build it with price=gx.Price(...), "
                "install the extra golato_rx[prices] for a preset's list prices, or limit tokens"
            )
    hides_start = any(each.check is not None for each in flows)
    return Flow(_Metered(model, budget, tuple(infos), hides_start), (model,), TRANSPARENT)


def _flows_in(model: Model) -> Iterator[Flow]:
    if isinstance(model, Flow):
        yield model
        for each in model.models:
            yield from _flows_in(each)


def _dollars(info: ModelInfo, usage: Usage) -> Decimal | None:
    return ev.Spent(info.name, usage, price=info.price, time=time.time()).dollars


@dataclass(frozen=True, slots=True)
class _Metered:
    model: Model
    budget: Budget
    infos: tuple[ModelInfo, ...]
    hides_start: bool  # A `validate` inside holds a response back, so one that is cancelled may have begun unseen.

    def __call__(self, request: Request) -> Observable[ev.StepEvent]:
        return purse_of(self.budget).line.send(self.model, request, lambda: _Bill(self, request))


class _Bill:
    """One request. A flow inside may make several attempts of it."""

    def __init__(self, flow: _Metered, request: Request) -> None:
        self._purse = purse_of(flow.budget)
        self._infos, self._hides_start = flow.infos, flow.hides_start
        self._request = request
        self._state = RunState()
        self._attempts: dict[str | None, ModelInfo] = {}  # Those that are not charged yet.
        self._charged: Counter[str | None] = Counter()
        self._answering: str | None = None
        self._written: list[str] = []
        self._is_first = True
        self._needs = self._holds = Amount()
        for info in self._infos if self._purse.has_limit else ():
            needs = self._most(info)
            self._needs = self._needs.at_least(needs)
            self._holds += needs if self._output_limit(info) else self._most(info, OUTPUT_ALLOWANCE)

    def wait(self, now: float) -> float:
        purse = self._purse
        if not purse.covers(self._needs):
            raise BudgetExceeded(f"the request does not fit in its budget: {purse.lacks(self._needs)}")
        if not purse.line.in_flight:
            purse.reserved = Amount()  # A forked child has none of its parent's requests.
            return 0
        if purse.covers(purse.reserved + self._holds):
            return 0
        if not purse.line.is_stuck:
            return math.inf
        if not purse.covers(beside := purse.reserved + self._needs):
            raise BudgetExceeded(f"the request does not fit beside those that wait for it: {purse.lacks(beside)}")
        return 0

    def begin(self, now: float) -> None:
        self._purse.reserved += self._holds

    def show(self, event: ev.StepEvent) -> None:
        if isinstance(event, _DELTAS):
            self._written.append(event.delta)

    def note(self, event: ev.StepEvent, now: float) -> BudgetExceeded | None:
        self._state.add(event)
        match event:
            case ev.AttemptStart():
                return self._admit(event)
            case ev.StepStart():
                self._answering, self._written = event.id, []
            case ev.StepComplete():
                self._answering = self._answering or event.message.id
                whole = estimate_tokens(event.message) if event.usage is event.message.usage is None else 0
                self._settle([each for each in self._state.spent if each.id == self._answering], whole)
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
        self._hold(Amount())

    def _admit(self, start: ev.AttemptStart) -> BudgetExceeded | None:
        """A later attempt cannot be made to wait, so it is refused unless it fits now."""
        self._attempts[start.id] = start.info
        is_first, self._is_first, purse = self._is_first, False, self._purse
        if is_first or not purse.has_limit or start.info.service == REPLAYED:
            return None
        needs = sum(map(self._most, self._attempts.values()), Amount())
        if not purse.covers(beside := purse.reserved - self._holds + needs):
            return BudgetExceeded(f"a further attempt does not fit in its budget: with the rest, {purse.lacks(beside)}")
        self._hold(self._holds.at_least(needs))
        return None

    def _hold(self, amount: Amount) -> None:
        self._purse.reserved += amount - self._holds
        self._holds = amount

    def _settle(self, requests: Iterable[ev.Spent], output: int | None = None) -> None:
        """`output` is an estimate for a response that ended well."""
        seen: Counter[str | None] = Counter()  # A hand-written model may repeat an id, and a side call have none.
        for spent in requests:
            seen[spent.id] += 1
            if seen[spent.id] <= self._charged[spent.id]:
                continue
            self._charged[spent.id] += 1
            info = self._attempts.pop(spent.id, None)
            is_attempt = info is not None or (spent.id is not None and spent.id == self._answering)
            if is_attempt and not (info and info.service == REPLAYED):
                spent = replace(spent, usage=self._with_estimates(spent, info, output))
            dollars = None if self._purse.dollars is None else spent.dollars
            # A side call with no price must still count against the limit.
            counted = dollars if dollars is not None else self._dearest(self._infos, spent.usage)
            self._purse.charge(spent, dollars, Amount(spent.usage.total_tokens, counted))

    def _with_estimates(self, spent: ev.Spent, info: ModelInfo | None, output: int | None) -> Usage:
        """A response that was cut has reported nothing, or only what its provider knew at the start."""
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
        return Amount(usage.total_tokens, self._dearest([info], usage, as_cache_write))

    def _dearest(self, infos: Iterable[ModelInfo], *usages: Usage) -> Decimal:
        if self._purse.dollars is None:
            return Decimal(0)
        return max(_dollars(info, usage) or Decimal(0) for info in infos for usage in usages)
