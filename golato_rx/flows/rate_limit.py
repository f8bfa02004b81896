"""Requests that keep within a provider's limits: those given, and those learnt from its answers."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from reactivex import Observable

from golato_rx.flows.flow import TRANSPARENT, Flow, models_in
from golato_rx.flows.pace import Pace
from golato_rx.flows.request_queue import Claim, RequestQueue
from golato_rx.models.model import Model, NamedModel
from golato_rx.state.estimate import estimate_tokens
from golato_rx.state.run_state import RunState
from golato_rx.values.checks import check_count, check_model, check_number
from golato_rx.values.errors import RateLimited
from golato_rx.values.events import Allowance, AttemptDiscarded, AttemptStart, Nested, StepEvent, StepStart
from golato_rx.values.request import Request

_MINUTE = 60.0
_LONGEST_PAUSE = 120.0
_LONGEST_GAP = 1.0  # No provider enforces its limit over less than a second.
_TIMER_SLACK = 0.05  # A request that goes this late does not put off the next, or the pace would sag on a busy loop.


def rate_limit(
    model: Model,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    concurrency: int | None = None,
) -> Model:
    """Make a model whose requests wait their turn, so that they keep within the provider's rate limits.

    After a 429, or headers that show a spent limit, all requests pause. They then go on at an even pace, which rises
    while it works. If the pause would last over 120 s, those that wait fail with `RateLimited`. Numbers that you give
    are never exceeded in any 60 seconds. Runs, threads and event loops share one queue. No request is sent again: that
    is the work of `retry`.
    """
    check_model(model)
    for name, limit in (("requests_per_minute", requests_per_minute), ("tokens_per_minute", tokens_per_minute)):
        if limit is not None:
            check_number(name, limit)
    if concurrency is not None:
        check_count("concurrency", concurrency)
    limiter = _Limiter(model, requests_per_minute or math.inf, tokens_per_minute or math.inf, concurrency or math.inf)
    return Flow(limiter, (model,), TRANSPARENT)


@dataclass(slots=True)
class _Charge:
    expires: float
    tokens: int


class _LastMinute:
    """The requests of the last minute, and their tokens."""

    def __init__(self, requests: float, tokens: float) -> None:
        # A fraction of a request cannot be sent, so 0.5 a minute is one in two minutes.
        self._span = _MINUTE / min(requests, 1)
        self._max_requests, self._max_tokens = max(requests, 1), tokens
        self._charges: deque[_Charge] = deque()
        self._tokens = 0

    def wait(self, tokens: int, now: float) -> float:
        charges = self._charges
        while charges and charges[0].expires - now < 1e-5:
            self.correct(charges[0], 0)
            charges.popleft().expires = -math.inf
        is_full = len(charges) + 1 > self._max_requests or self._tokens + tokens > self._max_tokens
        return charges[0].expires - now if charges and is_full else 0

    def charge(self, tokens: int, now: float) -> _Charge:
        self._charges.append(charge := _Charge(now + self._span, tokens))
        self._tokens += tokens
        return charge

    def correct(self, charge: _Charge, tokens: int) -> None:
        if charge.expires > -math.inf:
            self._tokens += tokens - charge.tokens
            charge.tokens = tokens


class _Limiter:
    """The state that all requests of one `rate_limit` share."""

    def __init__(self, model: Model, requests: float, tokens: float, concurrency: float) -> None:
        self.model, self.requests, self.tokens, self.concurrency = model, requests, tokens, concurrency
        self.queue = RequestQueue()
        self.pace = Pace()
        self.minute = _LastMinute(requests, tokens) if min(requests, tokens) < math.inf else None
        self.last_sent, self.gap = -math.inf, 0.0
        leaves = models_in(model)
        # One provider's refusal must not hold up a flow that has another to turn to.
        self.has_one_provider = all(each is leaves[0] for each in leaves)
        own_limits = [each.info.options.max_output_tokens for each in leaves if isinstance(each, NamedModel)]
        self.max_output_tokens = max(filter(None, own_limits), default=0)

    def __reduce__(self) -> tuple[Any, ...]:
        """Make a copy that has learnt nothing, for another process."""
        return _Limiter, (self.model, self.requests, self.tokens, self.concurrency)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return self.queue.send(self.model, request, lambda: _RateClaim(self, request))

    @property
    def due(self) -> float:
        return max(self.pace.paused_until, self.last_sent + max(self.gap, 1 / self.pace.rate))


class _RateClaim(Claim):
    """One request's part of the limits, and what its response teaches about them."""

    def __init__(self, limiter: _Limiter, request: Request) -> None:
        self._limiter, self._request = limiter, request
        self._state = RunState() if limiter.tokens < math.inf else None
        self._input = estimate_tokens(request) if self._state else 0
        self._tokens = self._input + (request.options.max_output_tokens or limiter.max_output_tokens)
        self._allowance: Allowance | None = None
        self._has_begun = self._was_refused = False

    def wait(self, now: float) -> float:
        limiter = self._limiter
        if (pause := limiter.pace.paused_until - now) > _LONGEST_PAUSE:
            raise RateLimited(f"the provider's rate limit is spent for another {pause:.0f} s", retry_after=pause)
        if len(limiter.queue.in_flight) >= limiter.concurrency:
            return math.inf
        return max(limiter.due - now, limiter.minute.wait(self._tokens, now) if limiter.minute else 0)

    def begin(self, now: float) -> None:
        limiter = self._limiter
        limiter.last_sent = limiter.due if now - limiter.due < _TIMER_SLACK else now
        limiter.gap = min(_MINUTE * max(1 / limiter.requests, self._input / limiter.tokens), _LONGEST_GAP)
        self._round = limiter.pace.sent(now)
        self._charge = limiter.minute.charge(self._tokens, now) if limiter.minute else None

    def on_event(self, event: StepEvent, now: float) -> None:
        limiter = self._limiter
        if self._state and not isinstance(event, Nested):
            self._state.add(event)
        match event:
            case Allowance() if limiter.has_one_provider:
                self._allowance = event  # It may have come with a 429, whose own wait is more exact.
            case AttemptDiscarded() if limiter.has_one_provider:
                self._learn_from(event.error, now)
            case AttemptStart() if self._was_refused:  # A `retry` inside sends again.
                self._round, self._was_refused = limiter.pace.sent(now), False
            case StepStart():
                self._has_begun = True
                limiter.pace.accepted(self._round, now)
        if self._has_begun and (waits := self._take_waits()):
            limiter.pace.spent(self._round, now, max(waits) or None)

    def end(self, error: Exception | None, now: float) -> None:
        self._learn_from(error, now)
        minute, usage = self._limiter.minute, self._state and self._state.usage
        if minute and self._charge and usage:
            minute.correct(self._charge, usage.total_tokens)

    def _learn_from(self, error: Exception | None, now: float) -> None:
        waits, self._has_begun = self._take_waits(), False
        if isinstance(error, RateLimited) and error.retryable and not self._was_refused:
            wait = (max(waits, default=0) or None) if error.retry_after is None else error.retry_after
            self._limiter.pace.refused(self._round, now, wait)
            self._was_refused = True

    def _take_waits(self) -> list[float]:
        """For each allowance that is spent, the seconds until the next request fits, or 0 if that is not known."""
        left, self._allowance, waits = self._allowance, None, []
        if left is not None and left.requests is not None and left.requests <= 0:
            waits.append(_time_to_refill(1, left.requests_limit, left.requests_reset))
        if left is not None and left.tokens is not None and left.tokens <= 0:
            like_this_one = self._tokens - self._input + estimate_tokens(self._request)
            waits.append(_time_to_refill(like_this_one, left.tokens_limit, left.tokens_reset))
        return waits


def _time_to_refill(wanted: int, limit: int | None, reset: float | None) -> float:
    """A provider's `reset` is the time until all of `limit` is back, and it comes back steadily."""
    return (reset or 0) * (min(wanted / limit, 1) if limit else 1)
