"""The reservation of a request to a `metered` model."""

from golato_rx.flows.budget import Account, Amount
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.flows.metering.bill import Bill
from golato_rx.flows.metering.estimator import Estimator
from golato_rx.flows.metering.reservation import Reservation
from golato_rx.values import events as ev
from golato_rx.values.errors import BudgetExceeded
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request


class OuterReservation(Reservation):
    """Reserves for a request, and then more as a flow makes further attempts and side calls."""

    def __init__(self, account: Account, request: Request, models: tuple[ModelInfo, ...], hides_start: bool) -> None:
        estimator = Estimator(request, models, account.counts_dollars)
        super().__init__(account, estimator, Bill(account, estimator), hides_start)
        self._is_first_attempt = True
        self._side_calls = Amount()  # What `Spent` events have reported. It is reserved now, and charged at the end.

    @property
    def is_in_flight(self) -> bool:
        return self in self.account.queue.in_flight

    def on_event(self, event: ev.StepEvent, now: float) -> BudgetExceeded | None:
        if isinstance(event, ev.Nested):
            return self._check_inner_attempt(event)
        super().on_event(event, now)
        if isinstance(event, ev.AttemptStart | ev.StepStart | ev.Spent):
            for each in self.enclosing:
                each.bill.leave_out(event.id)
        match event:
            case ev.AttemptStart() if not self.bill.leaves_out(event.id):
                return self._reserve_attempt(event)
            case ev.Spent() if self.account.makes_reservations and not self.bill.leaves_out(event.id):
                self._reserve_side_call(event)
            case ev.StepComplete() if not self.bill.open_attempts:
                self._hold(self._side_calls)  # Other processes must not see both the charge and its reservation.
        return None

    def end(self, error: Exception | None, now: float) -> None:
        self.account.side_calls -= self._side_calls
        super().end(error, now)

    def minimum_in_flight(self) -> Amount:
        return self.minimum.at_least(self._open_attempts_amount())

    def _can_wait(self) -> bool:
        return not self.account.queue.is_stuck

    def _kept_for_others(self) -> Amount:
        return self.account.reserved

    def _open_attempts_amount(self) -> Amount:
        return sum(map(self.estimator.attempt, self.bill.open_attempts.values()), Amount())

    def _reserve_attempt(self, start: ev.AttemptStart) -> BudgetExceeded | None:
        """Refuse an attempt that follows another or a side call unless it fits now, since it cannot be made to wait."""
        account = self.account
        is_reserved = self._is_first_attempt and self._side_calls == Amount()
        self._is_first_attempt = False
        if is_reserved or not account.makes_reservations or start.info.service == REPLAYED:
            return None
        own = self._side_calls + self._open_attempts_amount()
        if not account.covers(needed := account.reserved - self.holds + own):
            lack = account.lacks(needed)
            return BudgetExceeded(f"a further attempt does not fit in its budget: with the rest, {lack}")
        self._hold(self.holds.at_least(own))
        return None

    def _reserve_side_call(self, spent: ev.Spent) -> None:
        amount = self.estimator.amount(spent, self.estimator.cost(spent))
        self._side_calls += amount
        self.account.side_calls += amount
        self._hold(self.holds + amount)

    def _check_inner_attempt(self, nested: ev.Nested) -> BudgetExceeded | None:
        """Refuse a request of an inner run once the side calls of all requests in flight have spent the budget.

        This is for the runs that a flow passes through `nested` itself, which have no `InnerReservation`.
        """
        event = nested.event
        while isinstance(event, ev.Nested):
            event = event.event
        if not isinstance(event, ev.AttemptStart) or self.bill.leaves_out(event.id) or event.info.service == REPLAYED:
            return None
        if self.account.covers(needed := self.account.side_calls + self.estimator.one_token(event.info)):
            return None
        return BudgetExceeded(f"inner runs have spent the request's budget: {self.account.lacks(needed)}")
