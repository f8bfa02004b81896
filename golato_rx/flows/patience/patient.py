"""The flow that waits for a provider. It makes the moves that `ProviderHealth` decides on.

In a cascade, a success of the small model says nothing of the large one. So each try has a depth, which is how many
answers the flows inside have passed over, and a failure is judged only by the tries that got at least as deep. So
a large model that has never answered is not waited for, just as a lone one is not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from reactivex import Observable
from reactivex.operators import do_action
from reactivex.scheduler import VirtualTimeScheduler

from golato_rx.flows.attempt import Attempt
from golato_rx.flows.caching.replay import REPLAYED
from golato_rx.flows.contest import is_retryable
from golato_rx.flows.flow import TRANSPARENT, Flow, models_in
from golato_rx.flows.patience.health import Move, ProviderHealth, Ticket
from golato_rx.flows.patience.throttle import Throttle
from golato_rx.flows.retry import DEFAULT_MAX_RETRIES
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import deferred
from golato_rx.reactive.link import CLOCK_TICK, Link, ignore, linked
from golato_rx.reactive.loops import running_loop
from golato_rx.state.spending import spending
from golato_rx.values.checks import check_model, check_number, require
from golato_rx.values.errors import Aborted, ModelError, RateLimited
from golato_rx.values.events import Allowance, AttemptDiscarded, AttemptStart, Failed, StepEvent, StepStart
from golato_rx.values.request import Request
from golato_rx.wires.shared.failures import is_bad_sample

DEFAULT_PATIENCE = 600
_WATCHED = frozenset({AttemptStart, Allowance, AttemptDiscarded})


def patient(model: Model, patience: float | None = DEFAULT_PATIENCE, *, midstream: bool = False) -> Model:
    """Make a model that waits out a provider's outages and rate limits, and then sends its requests again.

    While a provider that had been answering is down or throttling, requests wait, and a few go on trying. They fail
    once `patience` seconds pass with no success, or never if it is `None`. A request that fails while others succeed
    has two retries. If there are no others, an answered request is sent again to test the provider, at the waiting
    run's cost. Once a response has shown content, its failure is final, unless `midstream` is set. A provider that has
    never answered is not waited for, since its address may be wrong.

    Build it once and share it, also between threads and event loops, since it learns from all its requests.
    """
    return Patient(model, patience, midstream, DEFAULT_MAX_RETRIES).flow()


@dataclass(slots=True)
class _Level:
    """What is known of the tries that reach one depth."""

    health: ProviderHealth
    last_answered: Request | None = None


class Patient:
    """What the requests of one `patient` share. A job makes one with its own `max_retries`."""

    def __init__(self, model: Model, patience: float | None, midstream: bool, max_retries: int) -> None:
        check_model(model)
        if patience is not None:
            check_number("patience", patience, zero=True)
        require(isinstance(midstream, bool), "midstream", "True or False", midstream)
        self._arguments = model, patience, midstream, max_retries
        self.model, self.midstream = model, midstream
        self._limits = math.inf if patience is None else patience, max_retries
        self.health = ProviderHealth(*self._limits)
        self.throttle = Throttle(model, is_wanted=patience != 0)
        self.has_several_models = len(models_in(model)) > 1
        self._levels = {0: _Level(self.health)}

    def level(self, depth: int) -> _Level:
        return self._levels.get(depth) or self._levels.setdefault(depth, _Level(ProviderHealth(*self._limits)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process starts afresh."""
        return Patient, self._arguments

    def flow(self) -> Flow:
        return Flow(self, (self.model,), TRANSPARENT)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return linked(_PatientRequest, self, request)


class _PatientRequest(Link[StepEvent, StepEvent]):
    """One request. At any time it has an attempt in flight, or a control in flight, or a timer set.

    It has a ticket at each depth that it has reached. `_health` and `_ticket` are those of its last failure's depth.
    """

    stays_on_loop = True

    _attempt: Attempt | None = None
    _failure: Failed | None = None
    _depth = _failed_depth = 0  # The first is that of the current try.
    _service: str | None = None  # Who got the current try, which may be a cache. It is `None` until one has.

    def __init__(self, shared: Patient, request: Request) -> None:
        super().__init__()
        self._shared, self._health, self._request = shared, shared.health, request

    def begin(self) -> None:
        self._ticket = Ticket(self._now())
        self._tickets = [(self._shared.level(0), self._ticket)]
        self._make(self._health.first_move(self._ticket))

    def _make(self, move: Move) -> None:
        if move is Move.SEND:
            self._send()
        elif move is Move.WAIT:
            self._wait()
        elif move is Move.CONTROL:
            self._send_control()
        elif self._failure is not None:
            self._give_up(Failed(self._failure.error))

    def _wait(self) -> None:
        ticket = self._ticket
        if ticket.wake is None:
            ticket.wake = self.waker(self._ask_again)
        is_released = not self._health.is_waiting(ticket)  # Another thread did that before `wake` was set.
        self.after(0 if is_released else max(self._health.next_check - self._now(), 0), self._ask_again)

    def _ask_again(self) -> None:
        if self._ticket.wake is not None:  # Or else its timer and a waking both came, and it has moved already.
            move = self._health.next_move(self._ticket, self._now())
            if move is not Move.WAIT:
                self._ticket.wake = None
                self.cancel_timer()
            self._make(move)

    def _send(self) -> None:
        shared, ticket, now = self._shared, self._ticket, self._now()
        left, pause = self._health.seconds_left(now), shared.throttle.paused_until - now
        if (wait := max(ticket.not_before - now, pause if pause < left else 0)) > CLOCK_TICK:
            return self.after(wait, self._send)
        first = self._tickets[0][1]
        shared.health.sent(first, now)
        model = shared.throttle.model_for(first.number) if left else shared.model
        if shared.throttle.is_near_limit and 0 < left < math.inf:
            self.after(left, self._leave_the_limiter)
        self._service, self._depth = None, 0
        self._attempt = _WatchedAttempt(model, self._request, self._show_at_content, self._attempt_ended)
        self._attempt.watch = self._watch
        return self._attempt.send_for(self)

    def _leave_the_limiter(self) -> None:
        """Stop queueing when the patience has passed. A limiter that is always refused would take hours to empty."""
        if (attempt := self._attempt) is None or attempt.is_shown or self._service is not None:
            return
        if left := self._health.seconds_left(self._now()):
            self.after(left, self._leave_the_limiter)
        else:
            attempt.dispose()
            self._send()

    def _watch(self, event: StepEvent) -> None:
        if type(event) is AttemptStart:
            self._service = event.info.service or ""
        elif type(event) is Allowance:
            self._shared.throttle.note_allowance(event, len(self._shared.health.in_flight))
        elif type(event) is AttemptDiscarded and isinstance(event.error, RateLimited):
            self._shared.throttle.note_refusal(self._now())
        elif type(event) is AttemptDiscarded and self._shared.has_several_models and not is_retryable(event.error):
            self._go_deeper()

    def _go_deeper(self) -> None:
        """Note that a flow inside has passed over an answer, and so now depends on another model."""
        self._depth += 1
        if self._attempt is not None:  # A control has a ticket only at the depth that it asks about.
            if self._depth == len(self._tickets):
                self._tickets.append((self._shared.level(self._depth), Ticket(self._ticket.began)))
            level, ticket = self._tickets[self._depth]
            level.health.sent(ticket, self._now())

    def _leave_other_depths(self) -> None:
        """Have the failure of the current try judged at its own depth alone."""
        level, self._ticket = self._tickets[self._depth]
        self._health, self._failed_depth = level.health, self._depth
        self._health.request_sources = self._shared.health.request_sources  # A job's next row may reach any depth.
        for other, ticket in self._tickets:
            if other is not level:
                other.health.ended(ticket)

    def _show_at_content(self, attempt: Attempt, event: StepEvent) -> None:
        if type(event) is not StepStart:
            if type(event) is not AttemptDiscarded:
                self._show(attempt)
            self.emit(event)

    def _show(self, attempt: Attempt) -> None:
        if not attempt.is_shown:
            attempt.show()
            if attempt.start is not None:
                self.emit(attempt.start)

    def _attempt_ended(self, attempt: Attempt, failed: Failed | None) -> None:
        self.cancel_timer()
        if failed is None:
            if self._service != REPLAYED:  # A cache's answer says nothing of the provider.
                for level, ticket in self._tickets[: self._depth + 1]:
                    level.last_answered = self._request
                    level.health.succeeded(ticket, self._now())
            return self.complete()
        error = failed.error
        may_discard = self._shared.midstream or not attempt.is_shown or is_bad_sample(error)
        if not (may_discard and isinstance(error, ModelError) and error.retryable):
            self._show(attempt)
            return self._fail_with(failed)
        if isinstance(error, RateLimited):
            self._shared.throttle.note_refusal(self._now() + max(error.retry_after or 0, 0))
        self._leave_other_depths()
        move = self._health.failed(self._ticket, error, failed.retried, self._now())
        if move is Move.FAIL:
            self._show(attempt)
            return self._give_up(failed)
        self._attempt, self._failure = None, failed
        for discard in attempt.give_up(error, failed):
            self.emit(discard)
        # On a timer, so that a model that fails at once does not deepen the stack.
        return self.after(0, self._send) if move is Move.SEND else self.run_safely(self._make, move)

    def _give_up(self, failed: Failed) -> None:
        """Fail with a retryable error, marked so that no `retry` sends it again and no feed blames its item."""
        if isinstance(error := failed.error, ModelError) and not is_bad_sample(error):
            error.is_outage = self._health.is_outage(self._ticket, error, self._now())
        self._fail_with(replace(failed, retried=True))

    def _fail_with(self, failed: Failed) -> None:
        self.emit(failed)
        self.fail(failed.error)

    def _send_control(self) -> None:
        """Send an answered request again. Of its events, this run hears only what it cost."""
        shared = self._shared
        if (answered := shared.level(self._failed_depth).last_answered) is None:
            return self._make(self._health.control_ended(self._ticket, False, self._now()))
        self._health.sent(self._ticket, self._now())
        self._service, self._depth = None, 0
        events = deferred(shared.throttle.model_for(self._tickets[0][1].number), replace(answered, fresh=True))
        return self.follow(events.pipe(do_action(self._watch), spending()), self.emit)

    def on_completed(self) -> None:
        """The control has been answered."""
        is_answered = self._service != REPLAYED and self._depth >= self._failed_depth
        self._make(self._health.control_ended(self._ticket, is_answered, self._now()))

    def on_error(self, error: Exception) -> None:
        """The control has failed, or the event loop has ended."""
        if isinstance(error, Aborted):
            self.fail(error)
        else:
            self._make(self._health.control_ended(self._ticket, False, self._now()))

    def _now(self) -> float:
        """Give the time by which this request's timers run."""
        loop = None if isinstance(self.scheduler, VirtualTimeScheduler) else running_loop()
        return loop.time() if loop else self.clock()

    def release(self) -> None:
        super().release()
        attempt, self._attempt, self._ticket.wake = self._attempt, None, None
        if attempt is not None:
            attempt.dispose()
        for level, ticket in self._tickets:
            level.health.ended(ticket)


class _WatchedAttempt(Attempt):
    """An attempt that also shows `watch` the events that tell of the provider's limits, and of a cache's answer."""

    watch: Callable[[StepEvent], None]

    def on_next(self, event: Any, /) -> None:
        if type(event) in _WATCHED:
            self.watch(event)
        super().on_next(event)

    def release(self) -> None:
        super().release()
        self.watch = ignore
