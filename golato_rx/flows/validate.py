"""A response that is shown only once it has passed a check."""

import functools
from dataclasses import replace

from reactivex import Observable

from golato_rx.flows.attempt import Attempt
from golato_rx.flows.flow import TRANSPARENT, Check, Flow
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import from_call
from golato_rx.reactive.link import Link, linked
from golato_rx.values.checks import check_callable, check_model
from golato_rx.values.errors import ParseError, ValidationFailed
from golato_rx.values.events import AttemptDiscarded, Failed, StepEvent
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request

REFUSALS = (ValueError, ParseError, ValidationFailed)  # Anything else that a check raises is a bug.


def validate(model: Model, check: Check) -> Model:
    """Hold a response back until `check(message)`, sync or async, has passed it.

    `False` or a `ValueError` is `ValidationFailed`, which is not retried. A response with tool calls passes.
    `fallback(validate(small, check), large)` is a cascade.
    """
    check_model(model)
    check_callable("check", check)
    return Flow(functools.partial(_validated, model, check), (model,), TRANSPARENT, check)


def is_answer(message: AssistantMessage) -> bool:
    """Any other response passes unchecked."""
    return not message.tool_calls and message.stop_reason != "pause"


def passes(verdict: object) -> bool:
    """`None` passes, for a check that only raises. Any other false value, such as 0 or "", does not."""
    return verdict is None or bool(verdict)


def _validated(model: Model, check: Check, request: Request) -> Observable[StepEvent]:
    return linked(lambda: _Validating(model, check, request))


class _Validating(Link[object, StepEvent]):
    def __init__(self, model: Model, check: Check, request: Request) -> None:
        super().__init__()
        self._check = check
        self._attempt = Attempt(model, request, self._hold, self._ended)
        self._held: list[StepEvent] = []

    def begin(self) -> None:
        self._attempt.send_for(self)

    def _hold(self, _: Attempt, event: StepEvent) -> None:
        if isinstance(event, AttemptDiscarded):
            self._held.clear()
            self.emit(replace(event, shown=False))
        else:
            self._held.append(event)

    def _ended(self, attempt: Attempt, failed: Failed | None) -> None:
        if failed is not None:
            self._give_up(failed)
        elif (message := attempt.state.final) is not None:
            self.follow(
                from_call(lambda: self._check(message) if is_answer(message) else True, lambda verdict: (verdict,))
            )

    def on_next(self, verdict: object, /) -> None:
        self.run_safely(self._pass_on if passes(verdict) else lambda: self._refuse("the check returned False"))

    def on_completed(self) -> None:
        """The verdict has already ended the response."""

    def on_error(self, error: Exception) -> None:
        if isinstance(error, REFUSALS):
            self._refuse(str(error))
        else:
            self.fail(error)

    def _pass_on(self) -> None:
        for event in self._held:
            self.emit(event)
        self.complete()

    def _refuse(self, why: str) -> None:
        error = ValidationFailed(f"the response was refused: {why}")
        message = self._attempt.state.final
        self._give_up(Failed(error, message and replace(message, stop_reason="error", error=str(error))))

    def _give_up(self, failed: Failed) -> None:
        if self._attempt.start is not None:
            self.emit(self._attempt.start)
        self.emit(failed)
        self.fail(failed.error)

    def release(self) -> None:
        super().release()
        self._held = []
        self._attempt.dispose()
