"""What counts as an answer, when two are the same, and when a choice among them may be stored."""

from collections.abc import Sequence
from typing import Any

from golato_rx.flows.identity import origins_of
from golato_rx.models.model import Model
from golato_rx.readers.parse_answer import parse_answer
from golato_rx.values.errors import OptionsError, ParseError
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.results import Err, Ok, Result


def read(message: AssistantMessage, request: Request) -> Result[Any]:
    """Read a response as its run would. One that calls tools, was cut or is blank is no answer, whatever it says."""
    if message.tool_calls:
        return Err(ParseError("the response calls tools"))
    if message.stop_reason != "stop":
        return Err(ParseError(f"the response is unfinished: it stopped for {message.stop_reason!r}"))
    return parse_answer(message, request) if message.text.strip() else Err(ParseError("the answer is empty"))


def are_same(first: Ok[Any], second: Ok[Any]) -> bool:
    """Compare two answers as their type. Equal text is enough, since a value with a NaN in it equals nothing."""
    return first.final.text.strip() == second.final.text.strip() or bool(first.response == second.response)


def version_if_known(version: str, models: Sequence[Model]) -> str | None:
    """Give `version`, or `None` if a checkpoint or a cache cannot tell one of the models from another."""
    try:
        for model in models:
            origins_of(model)
    except OptionsError:
        return None
    return version
