"""How a job's requests get past rate limits and outages, without spending their rows' retries.

A 429 is left to `rate_limit`, and the request goes again. After any other retryable error a request is retried as
usual. One that runs out of retries is held until it is clear whose fault that was. If others succeed, it was the row's.
If not, the job pauses: a few held requests try the provider in each round, and at the first success all begin anew.
With no new row to try, the held ones may all be bad. So a request that was answered before goes again, as a control.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

from reactivex import Observable
from reactivex.operators import do_action

from golato_rx.extraction.route import Route
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.flows.retry import MAX_RETRY_AFTER, backoff_seconds
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import deferred
from golato_rx.reactive.link import CLOCK_TICK, Link, ignore, linked
from golato_rx.state.spending import spending
from golato_rx.values.errors import Aborted, ConnectionFailed, LeakedToolCall, ModelError, ProviderError, RateLimited
from golato_rx.values.events import Allowance, AttemptDiscarded, AttemptStart, Failed, StepEvent
from golato_rx.values.request import Request

_FIRST_WAIT = 0.5
_FREE_REFUSALS = 20  # A row that is refused this often, with successes in between, is at fault itself.
_TRIALS_PER_ROUND = 4
_MOST_EXTRA_ROWS = 8
_FIRST_CONTROL_ROUND, _ROUNDS_PER_CONTROL = 3, 8  # A control is paid for, unless the provider is down.
_FIRST_REVIEW = 0.1
_SAME_MOMENT = 0.25  # A success that was sent later than this may have come after a short outage.
_UNAVAILABLE = (502, 503, 504, 529)
_LONGEST_DEFERRAL = 30.0  # Requests under way show best how the provider is, unless they hang.
_NOTED = frozenset({AttemptStart, Failed, Allowance, AttemptDiscarded})
_IDLE = 30.0  # A request that begins this long after the last failure gets the whole patience again.


class Patience:
    """The model that all rows of a job share, on one event loop. Requests are numbered from 1 as they are sent.

    When it wants `extra_rows` beyond the job's window, to see whether new rows fail too, it calls `on_extra_rows`.
    """

    def __init__(self, model: Model, seconds: float | None, max_retries: int) -> None:
        self.route = Route(model, is_limited=seconds != 0)
        self.max_retries = max_retries
        self.extra_rows = 0
        self.on_extra_rows: Callable[[], None] = ignore
        self.failed_rows = 0  # In a row. The job counts them here, since Ray's blocks are jobs with one patience.
        self.sent = self.under_way = self.failures = self.successes = self.newest_success = self.rounds = 0
        self.first_tries = 0  # Requests under way that have not yet failed.
        self.held: dict[_Request, None] = {}
        self.answered: Request | None = None
        self.has_new_request = self.wants_control = False  # In this round.
        self._seconds = math.inf if seconds is None else seconds
        self._runs_out = math.inf
        self._last_trouble = self._last_round = -math.inf
        self._timer: asyncio.TimerHandle | None = None

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return linked(_Request, self, request)

    def note_trouble(self, request_began: float) -> None:
        if self._runs_out == math.inf or request_began - self._last_trouble > _IDLE:
            self._runs_out = _now() + self._seconds
        self._last_trouble = _now()

    def lasts(self, wait: float = 0) -> bool:
        return _now() + wait < self._runs_out

    @property
    def seconds_left(self) -> float:
        """At the least: with no trouble yet, all of them."""
        return min(self._runs_out - _now(), self._seconds)

    def note_success(self, number: int, sent_at: float, is_control: bool = False) -> None:
        self.successes += 1
        self.newest_success = max(self.newest_success, number)
        self._runs_out, self.wants_control = math.inf, False
        if self.held or self.rounds:
            rounds, self.rounds, self.extra_rows = self.rounds, 0, 0
            self._cancel_review()
            for request in list(self.held):
                shows_provider_is_up = number > request.sent_before_failure
                is_alone = request.has_failed_alone and sent_at - request.failed_at < _SAME_MOMENT
                if is_control:
                    request.release_to(request.try_as_usual)
                elif shows_provider_is_up and (is_alone or (request.has_begun_anew and rounds <= 1)):
                    request.release_to(request.give_up)
                elif shows_provider_is_up or rounds:
                    request.release_to(request.begin_anew)
                else:
                    self.hold(request)

    def hold(self, request: _Request) -> None:
        self.held[request] = None
        if self._timer is None:
            self._last_round = _now()
            self._review_in(_FIRST_REVIEW)

    def let_go(self, request: _Request) -> None:
        self.held.pop(request, None)
        if not (self.held or self.under_way):
            self.rounds = self.extra_rows = 0
            self._cancel_review()

    def _review(self) -> None:
        held, self._timer = list(self.held), None
        if not held:
            return
        awaited = self.under_way if self.successes else self.first_tries
        if self.lasts() and awaited and _now() - self._last_round < _LONGEST_DEFERRAL:
            self._review_in(_FIRST_WAIT)
        elif self.lasts() and self.successes and not (self.rounds and _are_at_fault(held)):
            self._begin_round([each for each in held if each.not_before <= _now()])
        else:
            self.rounds = self.extra_rows = 0
            for request in held:
                request.release_to(request.give_up if self.lasts() else request.begin_anew)

    def _begin_round(self, due: list[_Request]) -> None:
        """Each round lets one more row in, as all those in the window may be bad. The first does only that."""
        self._last_round = _now()
        self._review_in(backoff_seconds(_FIRST_WAIT, self.rounds))
        for request in due[:_TRIALS_PER_ROUND] if self.rounds else ():
            request.release_to(request.try_provider)
        self.rounds += 1
        self.wants_control = self.rounds % _ROUNDS_PER_CONTROL == _FIRST_CONTROL_ROUND and not self.has_new_request
        self.has_new_request = False
        if due:
            self.extra_rows = min(self.extra_rows + 1, _MOST_EXTRA_ROWS)
            self.on_extra_rows()

    def _review_in(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(min(seconds, self._runs_out - _now()), self._review)

    def _cancel_review(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None


def _are_at_fault(held: list[_Request]) -> bool:
    """With no new row to try: whether one sent after each has succeeded. For the last sent, an earlier one may do."""
    doubtful = [each for each in held if not each.was_overtaken]
    return len(doubtful) <= 1 and all(each.saw_success and not _says_unavailable(each.error) for each in doubtful)


def _says_unavailable(error: ModelError) -> bool:
    return isinstance(error, ConnectionFailed) or (isinstance(error, ProviderError) and error.status in _UNAVAILABLE)


class _Request(Link[StepEvent, StepEvent]):
    """As behind a stock `catch`, the run takes a `Failed` that more events follow for an `AttemptDiscarded`."""

    stays_on_loop = True

    has_begun_anew = _is_trial = _is_control = _is_under_way = _was_retried = _has_company = _is_cached = False
    _has_left = False  # The limiter's line.
    _retries = _failures = _refusals = 0
    _successes_at_refusal = -1
    _sent_before_first_failure: float = math.inf

    def __init__(self, patience: Patience, request: Request) -> None:
        super().__init__()
        self._patience = patience
        self._request = request

    def begin(self) -> None:
        patience = self._patience
        self._began, self._first_number = _now(), patience.sent + 1
        self._successes_before, self._failures_before = patience.successes, patience.failures
        patience.has_new_request, patience.first_tries = True, patience.first_tries + 1
        self._send()

    @property
    def saw_success(self) -> bool:
        return self._patience.successes > self._successes_before

    @property
    def was_overtaken(self) -> bool:
        return self._patience.newest_success > self._first_number

    @property
    def has_failed_alone(self) -> bool:
        return not self._has_company and self._patience.failures - self._failures_before == self._failures

    def _send(self) -> None:
        patience = self._patience
        self._set_under_way(True)
        now = _now()
        if (wait := patience.route.paused_until - now) > CLOCK_TICK and patience.lasts(wait):
            return self.after(wait, self._send)
        patience.sent += 1
        self._number, self._sent_at, self._has_left = patience.sent, now, False
        self._is_provider_up = patience.newest_success > self._sent_before_first_failure
        if patience.route.is_near_limit:
            if not patience.lasts(CLOCK_TICK):
                return self.follow(deferred(patience.route.unlimited, self._request))
            self._watch_patience()
        return self.follow(deferred(patience.route.model_for(self._number), self._request))

    def _watch_patience(self) -> None:
        """A limiter that is always refused lets a request go so seldom that the job would take hours to give up."""
        if not self._has_left and (left := self._patience.seconds_left) < math.inf:
            if left > CLOCK_TICK:
                self.after(left, self._watch_patience)
            else:
                self._send()

    def _send_control(self, answered: Request) -> None:
        """Of its events, this row's run hears only what it cost."""
        patience = self._patience
        patience.wants_control, self._is_control = False, True
        patience.sent += 1
        self._number, self._sent_at = patience.sent, _now()
        events = deferred(patience.route.model_for(self._number), answered)
        self.follow(events.pipe(do_action(self._note), spending()), self.emit)

    def on_next(self, event: StepEvent, /) -> None:
        self._has_left = True
        if type(event) in _NOTED:
            self._note(event)
        self.emit(event)

    def _note(self, event: StepEvent) -> None:
        if type(event) is AttemptStart:
            self._is_cached = event.info.service == REPLAYED
        elif type(event) is Failed and not self._is_control:
            self._was_retried = event.retried
        elif type(event) is Allowance:
            self._patience.route.note_allowance(event, self._patience.under_way)
        elif type(event) is AttemptDiscarded and isinstance(event.error, RateLimited):
            self._patience.route.note_refusal(_now())

    def on_completed(self) -> None:
        patience, is_control = self._patience, self._is_control
        if is_control:
            self._hold()
        if not self._is_cached:  # A cache's answer says nothing of the provider.
            patience.answered = patience.answered if is_control else self._request
            patience.note_success(self._number, self._sent_at, is_control)
        if not is_control:
            self.complete()

    def on_error(self, error: Exception) -> None:
        self.cancel_timer()
        if self._is_control and not isinstance(error, Aborted):
            return self._hold()
        if not (isinstance(error, ModelError) and error.retryable):
            return self.fail(error)
        patience, self.error = self._patience, error
        asked = max(error.retry_after or 0, 0) if isinstance(error, ProviderError) else 0
        patience.note_trouble(self._began)
        if isinstance(error, RateLimited):
            patience.route.note_refusal(_now() + asked)
            if patience.lasts(asked) and self._count_refusal() <= _FREE_REFUSALS:
                return self.after(asked, self._send)
        self._count_failure(asked)
        # The first answers may still be on their way, as errors come back sooner.
        has_answered = patience.successes or (patience.first_tries and (self._retries or _says_unavailable(error)))
        may_be_outage = has_answered and patience.lasts(asked) and not isinstance(error, RateLimited | LeakedToolCall)
        if may_be_outage and patience.rounds:
            is_control_due = patience.wants_control and not asked
            return self._send_control(patience.answered) if is_control_due and patience.answered else self._hold()
        if may_be_outage and self._is_trial:  # The pause has ended meanwhile.
            return self.begin_anew()
        if self._retries < patience.max_retries and not self._was_retried and asked <= MAX_RETRY_AFTER:
            self._retries += 1
            return self.after(asked or backoff_seconds(_FIRST_WAIT, self._retries - 1), self._send)
        return self._hold() if may_be_outage and not self._is_provider_up else self.give_up()

    def _count_refusal(self) -> int:
        self._refusals += self._patience.successes != self._successes_at_refusal
        self._successes_at_refusal = self._patience.successes
        return self._refusals

    def _count_failure(self, retry_after: float) -> None:
        patience = self._patience
        patience.first_tries -= not self._failures
        self._has_company |= bool(patience.held or patience.rounds)
        self._failures, patience.failures = self._failures + 1, patience.failures + 1
        self._sent_before_first_failure = min(self._sent_before_first_failure, patience.sent)
        self.sent_before_failure, self.failed_at, self.not_before = patience.sent, _now(), _now() + retry_after

    def _hold(self) -> None:
        self._is_control = False
        self._set_under_way(False)
        self._wake = self.waker(lambda: self._next())
        self._patience.hold(self)

    def release_to(self, action: Callable[[], None]) -> None:
        self._set_under_way(True)
        self._patience.let_go(self)
        self._next = action
        self._wake()

    def try_provider(self) -> None:
        self._is_trial = True
        self._send()

    def try_as_usual(self) -> None:
        self._is_trial = False
        self._send()

    def begin_anew(self) -> None:
        self.has_begun_anew, self._is_trial = True, False
        self._retries, self._sent_before_first_failure = 0, math.inf
        self._send()

    def give_up(self) -> None:
        self.fail(self.error)

    def _set_under_way(self, is_under_way: bool) -> None:
        self._patience.under_way += is_under_way - self._is_under_way
        self._is_under_way = is_under_way

    def release(self) -> None:
        super().release()
        self._patience.first_tries -= not self._failures
        self._set_under_way(False)
        self._patience.let_go(self)


def _now() -> float:
    return asyncio.get_running_loop().time()
