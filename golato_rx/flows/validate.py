"""A response that is shown only once it has passed a check."""

import functools
from dataclasses import replace

from reactivex import Observable

from golato_rx.flows.attempt import Attempt
from golato_rx.flows.flow import TRANSPARENT, Check, Flow, flows_in
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import from_call
from golato_rx.reactive.link import Link, linked
from golato_rx.values.checks import check_callable, check_model
from golato_rx.values.errors import ValidationFailed
from golato_rx.values.events import AttemptDiscarded, Failed, StepEvent
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.response_error import note_response_error
from golato_rx.values.verdicts import is_refusal, refusal_in, withheld


def validate(model: Model, check: Check) -> Model:
    """Make a model that holds each response back until `check(message)`, sync or async, has passed it.

    If the check gives a false value or raises a `ValueError`, the request fails with `ValidationFailed`, which is not
    retried, and the response's text is kept nowhere. Returning `None` passes only if the check is annotated `-> None`.
    A response with tool calls passes unchecked.
    """
    check_model(model)
    check_callable("check", check)
    return Flow(functools.partial(_validated, model, check), (model,), TRANSPARENT, check)


def is_answer(message: AssistantMessage) -> bool:
    """Whether a response is one that `validate` checks: it neither calls tools nor pauses."""
    return not message.tool_calls and message.stop_reason != "pause"


def _validated(model: Model, check: Check, request: Request) -> Observable[StepEvent]:
    return linked(_Validating, model, check, request)


class _Validating(Link[object, StepEvent]):
    """One request. It first holds the model's events, and then follows the check, whose one item is its verdict."""

    def __init__(self, model: Model, check: Check, request: Request) -> None:
        super().__init__()
        self._model, self._check = model, check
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
        message = attempt.state.final
        if failed is not None:
            self._give_up(failed)
        elif message is not None and is_answer(message):
            self.follow(from_call(lambda: self._check(message), lambda verdict: (verdict,), self.emit))
        else:
            self._pass_on()

    def on_next(self, verdict: object, /) -> None:
        self.run_safely(self._act_on, verdict)

    def _act_on(self, verdict: object) -> None:
        why = refusal_in(verdict, self._check)
        return self._pass_on() if why is None else self._refuse(why)

    def on_completed(self) -> None:
        """Do nothing, since the verdict has already ended the response."""

    def on_error(self, error: Exception) -> None:
        if is_refusal(error):
            self._refuse(str(error))
        else:
            self.fail(error)

    def _pass_on(self) -> None:
        for event in self._held:
            self.emit(event)
        self.complete()

    def _refuse(self, why: str) -> None:
        message = self._attempt.state.final
        for inner in flows_in(self._model):
            if inner.on_refused is not None and message is not None:
                inner.on_refused(message)
        self._give_up(Failed(ValidationFailed(f"the response was refused: {why}"), message))

    def _give_up(self, failed: Failed) -> None:
        if self._attempt.start is not None:
            self.emit(self._attempt.start)
        note_response_error(failed.error)
        self.emit(withheld(failed))
        self.fail(failed.error)

    def release(self) -> None:
        super().release()
        self._held = []
        self._attempt.dispose()
