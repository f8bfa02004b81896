"""A model that charges a `Budget`, and stays within it. Its parts are in `metering`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from reactivex import Observable

from golato_rx.flows.budget import Budget, account_of
from golato_rx.flows.flow import TRANSPARENT, Flow, flows_in, models_in
from golato_rx.flows.metering.estimator import has_price
from golato_rx.flows.metering.inner_reservation import InnerReservation
from golato_rx.flows.metering.outer_reservation import OuterReservation
from golato_rx.flows.request_queue import enclosing_claims
from golato_rx.models.model import Model, NamedModel
from golato_rx.values.checks import check_model, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import StepEvent
from golato_rx.values.extras import how_to_install
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request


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
    if any(account_of(each).identity == account.identity for each in _budgets_charged_by(model)):
        raise OptionsError("this model already charges that budget, and would charge it twice")
    infos = _infos_of(model)
    for info in infos if budget.dollars is not None else ():
        if not has_price(info):
            raise OptionsError(
                f"a limit in dollars needs the price of {info.name:.200}: build it with price=gx.Price(...), "
                "limit tokens, or take a preset's list prices from the extra golato_rx[prices]. "
                + how_to_install("prices")
            )
    return Flow(_Metered(model, budget, infos, _hides_start(model)), (model,), TRANSPARENT)


def within_budgets(model: Model) -> Model:
    """Have an inner run's model reserve from the budget of each metered request on whose behalf the caller runs.

    Those requests are charged for the run's `Spent`, and this adds an estimate for what it leaves unreported.
    `delegate` and `as_tool` do this by themselves. Use it for a run that a flow's function passes through `nested`.
    """
    check_model(model)
    outers = [each for each in enclosing_claims() if isinstance(each, OuterReservation) and each.is_in_flight]
    if not outers:
        return model
    own = [each.function.budget for each in flows_in(model) if isinstance(each.function, _Metered)]
    seen, infos = {account_of(each).identity for each in own}, _infos_of(model)
    for outer in reversed(outers):
        if outer.account.identity not in seen:
            seen.add(outer.account.identity)
            model = Flow(
                functools.partial(_send_inner, model, infos, _hides_start(model), outer), (model,), TRANSPARENT
            )
    return model


def _send_inner(
    model: Model, infos: tuple[ModelInfo, ...], hides_start: bool, outer: OuterReservation, request: Request
) -> Observable[StepEvent]:
    new_claim = functools.partial(InnerReservation, outer, request, infos, hides_start)
    return outer.account.queue.send(model, request, new_claim, on_behalf_of=outer)


def _hides_start(model: Model) -> bool:
    return any(each.check or each.request_check or each.chooses for each in flows_in(model))


def _infos_of(model: Model) -> tuple[ModelInfo, ...]:
    return tuple([each.info if isinstance(each, NamedModel) else ModelInfo(repr(each)) for each in models_in(model)])


def _budgets_charged_by(model: Model) -> Iterator[Budget]:
    """Yield the budgets that `model` charges for its own answers. Those of a user's flow may be for inner runs."""
    if isinstance(model, Flow) and model.version == TRANSPARENT:
        if isinstance(model.function, _Metered):
            yield model.function.budget
        for each in model.models:
            yield from _budgets_charged_by(each)


@dataclass(frozen=True, slots=True)
class _Metered:
    """The function of a `metered` flow, by which other flows can find its budget."""

    model: Model
    budget: Budget
    infos: tuple[ModelInfo, ...]
    hides_start: bool

    def __call__(self, request: Request) -> Observable[StepEvent]:
        account = account_of(self.budget)
        account.check_process()
        new_claim = functools.partial(OuterReservation, account, request, self.infos, self.hides_start)
        return account.ending_when_charged(account.queue.send(self.model, request, new_claim))
