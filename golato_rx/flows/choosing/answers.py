"""What counts as an answer, and when two are the same."""

from typing import Any

from golato_rx.readers.parse_answer import parse_answer
from golato_rx.values.errors import ParseError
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
