"""A `rate_limit` that is passed by until it is needed."""

import math

from golato_rx.flows.rate_limit import rate_limit
from golato_rx.models.model import Model
from golato_rx.values.events import Allowance

_FIRST_REQUESTS = 32
_LOW_SHARE = 0.5


class Throttle:
    """Chooses whether a request goes through a `rate_limit`.

    That flow adds a third to the CPU cost of a short request, and does nothing until the provider complains. So only
    the first requests go through it, and then all of them from the first sign of a limit on.
    """

    def __init__(self, model: Model, is_wanted: bool) -> None:
        self._model = model
        self._limited = rate_limit(model) if is_wanted else model
        self.is_near_limit = False
        self.paused_until = -math.inf  # The wait that the first 429 asked for, which the limiter may not have heard.

    def model_for(self, number: int) -> Model:
        """The model for the request of this number, counted from 1."""
        return self._limited if self.is_near_limit or number <= _FIRST_REQUESTS else self._model

    def note_refusal(self, until: float) -> None:
        if not self.is_near_limit:
            self.is_near_limit, self.paused_until = True, until

    def note_allowance(self, left: Allowance, in_flight: int) -> None:
        for count, limit in ((left.requests, left.requests_limit), (left.tokens, left.tokens_limit)):
            if count is not None and (limit is None or count <= max(_LOW_SHARE * limit, 2 * in_flight)):
                self.is_near_limit = True
