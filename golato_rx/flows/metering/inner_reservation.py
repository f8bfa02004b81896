"""The reservation of a request that an inner run makes on behalf of a metered request."""

from golato_rx.flows.budget import Amount
from golato_rx.flows.metering.bill import InnerBill
from golato_rx.flows.metering.estimator import Estimator
from golato_rx.flows.metering.reservation import Reservation
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request


class InnerReservation(Reservation):
    """Reserves for an inner run's request while it is in flight. The `outer` one is charged for its reports."""

    def __init__(self, outer: Reservation, request: Request, models: tuple[ModelInfo, ...], hides_start: bool) -> None:
        # The outer bill counts a model with no price as the dearest of its own.
        estimator = Estimator(request, models, outer.account.counts_dollars, stand_ins=outer.estimator.models)
        super().__init__(outer.account, estimator, InnerBill(outer.account, estimator), hides_start)
        self.outer = outer

    def _can_wait(self) -> bool:
        """Wait only for the outer request's other inner ones. Any other request may be waiting for the outer one."""
        queue = self.account.queue
        running = (each for each in queue.in_flight if each not in queue.blocked and each not in self.enclosing)
        return any(isinstance(each, InnerReservation) and each.outer is self.outer for each in running)

    def _kept_for_others(self) -> Amount:
        """Leave out the allowances of requests with no output limit, which fill a budget long before it is spent."""
        others = [each for each in self.account.queue.in_flight if isinstance(each, Reservation)]
        return sum([each.minimum_in_flight() for each in others], self.account.side_calls)
