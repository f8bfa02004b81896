"""The stage that sends a bad answer back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from reactivex import Observable, operators
from typing_extensions import TypeForm

from golato_rx.loop.after_step import after_step
from golato_rx.loop.step import Stage
from golato_rx.reactive.bridge import just
from golato_rx.structured.answer import read_answer
from golato_rx.structured.checker import Checker, output_of
from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import check_count
from golato_rx.values.errors import ParseError
from golato_rx.values.events import Event, Feedback, StepComplete, StepRequest
from golato_rx.values.messages import Message, user
from golato_rx.values.verdicts import reask_text


def reask(output: TypeForm[Any] | dict[str, Any] | Instruct[Any], times: int = 1) -> Stage:
    """Make a stage that tells the model why its answer does not parse as `output`, and asks again, up to `times`."""
    check_count("reasks", times, minimum=0)
    wanted = output_of(output)

    def stage(step: Observable[Event]) -> Observable[Event]:
        left = times
        messages: Sequence[Message] = ()

        def remember(event: Event) -> None:
            nonlocal messages
            if type(event) is StepRequest:
                messages = event.request.messages

        def ask_again(last: Event) -> Observable[Event] | None:
            nonlocal left
            if not (left and isinstance(last, StepComplete) and last.message.stop_reason == "stop"):
                return None
            try:
                read_answer(last.message, Checker(wanted, output, messages))
            except ParseError as error:
                left -= 1
                return just(Feedback(user(reask_text(error))))
            return None

        # Without an `Instruct`, only the request shows what the answer may quote.
        return after_step(step if isinstance(output, Instruct) else step.pipe(operators.do_action(remember)), ask_again)

    return stage
