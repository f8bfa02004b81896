"""Whether a job's request goes through its `rate_limit`.

That adds a third to the CPU cost of a row, and does nothing until the provider has a complaint. So only the first
requests go through it, and all of them from the first sign of a limit on.
"""

import math

from golato_rx.flows.rate_limit import rate_limit
from golato_rx.models.model import Model
from golato_rx.values.events import Allowance

_FIRST_REQUESTS = 32
_LOW_SHARE = 0.5


class Route:
    def __init__(self, model: Model, is_limited: bool) -> None:
        self.unlimited = model
        self._limited = rate_limit(model) if is_limited else model
        self.is_near_limit = False
        self.paused_until = -math.inf  # For the first refusal, which the limiter may not have heard of.

    def model_for(self, number: int) -> Model:
        return self._limited if self.is_near_limit or number <= _FIRST_REQUESTS else self.unlimited

    def note_refusal(self, until: float) -> None:
        if not self.is_near_limit:
            self.is_near_limit, self.paused_until = True, until

    def note_allowance(self, left: Allowance, under_way: int) -> None:
        for count, limit in ((left.requests, left.requests_limit), (left.tokens, left.tokens_limit)):
            if count is not None and (limit is None or count <= max(_LOW_SHARE * limit, 2 * under_way)):
                self.is_near_limit = True
