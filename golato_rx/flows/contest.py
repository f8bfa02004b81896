"""What `retry`, `fallback` and `race` share: several attempts, of which consumers see one response."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from reactivex import Observable

from golato_rx.flows.attempt import Attempt
from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.models.model import Model
from golato_rx.reactive.link import Link, linked
from golato_rx.values.errors import Aborted, GolatoError, ModelError, ParseError, ValidationFailed
from golato_rx.values.events import AttemptDiscarded, Failed, StepEvent, StepStart
from golato_rx.values.quick_init import quick_init
from golato_rx.values.request import Request
from golato_rx.values.response_error import note_response_error
from golato_rx.wires.shared.failures import is_bad_sample


@quick_init
@dataclass(frozen=True, slots=True)
class Contest:
    """A model that tries `models` in turn, `rounds` times over.

    `stagger` is the silence after which the next attempt starts beside those running; with `None` it waits for a
    failure. `backoff(failure, attempts so far)` gives the wait after a failure, or `None` to give up. An error for
    which `when` is false ends the request as it is.
    """

    models: tuple[Model, ...]
    rounds: int = 1
    stagger: float | None = None
    midstream: bool = False
    backoff: Callable[[Failed, int], float | None] | None = None
    when: Callable[[GolatoError], object] | None = None

    def flow(self) -> Flow:
        return Flow(self, self.models, TRANSPARENT)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return linked(_Attempts, self, request)


class _Attempts(Link[StepEvent, StepEvent]):
    """The attempts of one request. The first that gives content is shown, and the others are given up."""

    def __init__(self, rules: Contest, request: Request) -> None:
        super().__init__()
        self.confined = rules.stagger is not None
        self._rules = rules
        self._request = request
        self._started = 0
        self._attempts: list[Attempt] = []
        self._retryable: Failed | None = None  # The last failure that a later try may get past.

    @property
    def _has_more(self) -> bool:
        return self._started < len(self._rules.models) * self._rules.rounds

    def begin(self) -> None:
        while self._has_more and not self.disposed:
            self._start_next()
            if self._rules.stagger != 0 or any(each.is_shown for each in self._attempts):
                return

    def _start_next(self) -> None:
        model = self._rules.models[self._started % len(self._rules.models)]
        self._started += 1
        attempt = Attempt(model, self._request, self._hold, self._ended)
        self._attempts.append(attempt)
        if self._rules.stagger and self._has_more:
            self.after(self._rules.stagger, self.begin)
        attempt.send_for(self)

    def _hold(self, attempt: Attempt, event: StepEvent) -> None:
        """Take an event of an attempt that has shown nothing yet."""
        if isinstance(event, AttemptDiscarded):
            self.emit(event)
        elif not isinstance(event, StepStart):
            self._show(attempt)
            self.emit(event)

    def _show(self, winner: Attempt) -> None:
        self.cancel_timer()
        winner.show()
        if len(self._attempts) > 1:
            self._drop_all_but(winner)
        if winner.start is not None:
            self.emit(winner.start)

    def _drop_all_but(self, winner: Attempt) -> None:
        attempts, self._attempts = self._attempts, [winner]
        losers = [each for each in attempts if each is not winner]
        for discard in [each for loser in losers for each in loser.give_up(Aborted("another model answered first"))]:
            self.emit(discard)

    def _ended(self, attempt: Attempt, failed: Failed | None) -> None:
        if failed is None:
            return self.complete()
        if not self._may_replace(attempt, failed.error):
            return self._fail_with(attempt, failed)
        wait = self._wait_after(failed)
        if wait is None and len(self._attempts) == 1:
            return self._give_up(attempt, failed)
        if is_retryable(failed.error):
            self._retryable = failed
        self._attempts.remove(attempt)
        for discard in attempt.give_up(failed.error, failed):
            self.emit(discard)
        if wait:
            self.after(wait, self.begin)
        elif wait is not None:
            self.when_subscribed(self.begin)
        return None

    def _may_replace(self, attempt: Attempt, error: GolatoError) -> bool:
        """Whether another attempt may take the place of one that has failed with `error`."""
        rules = self._rules
        if not isinstance(error, ModelError | ParseError) or (isinstance(error, ValidationFailed) and error.of_prompt):
            return False
        may_discard = rules.midstream or not attempt.is_shown or is_bad_sample(error)
        return may_discard and (rules.when is None or bool(rules.when(error)))

    def _wait_after(self, failed: Failed) -> float | None:
        if not self._has_more:
            return None
        return self._rules.backoff(failed, self._started) if self._rules.backoff else 0

    def _give_up(self, attempt: Attempt, last: Failed) -> None:
        """End the request, since no model is left. A retryable error serves the caller best, also an earlier one."""
        earlier = self._retryable
        if self._rules.backoff:
            return self._fail_with(attempt, replace(last, retried=True))
        if earlier is None or is_retryable(last.error):
            return self._fail_with(attempt, last)
        earlier.error.add_note(f"The last model tried failed with {last.error!r}")
        message = last.message and replace(last.message, error=str(earlier.error))
        return self._fail_with(attempt, replace(earlier, message=message, attempt_error=last.own_error))

    def _fail_with(self, attempt: Attempt, failed: Failed) -> None:
        if not attempt.is_shown:
            self._show(attempt)
        note_response_error(failed.error)
        self.emit(failed)
        self.fail(failed.error)

    def release(self) -> None:
        super().release()
        attempts, self._attempts = self._attempts, []
        for attempt in attempts:
            attempt.dispose()


def is_retryable(error: GolatoError) -> bool:
    return isinstance(error, ModelError) and error.retryable
