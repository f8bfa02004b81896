"""The check of one response's events, on their way from the model to the stages."""

from dataclasses import replace
from typing import TypeVar

from golato_rx.loop import grammar
from golato_rx.loop.requests import Requests
from golato_rx.tools.calls import tool_named
from golato_rx.values.events import AttemptStart, Event, StepComplete, StepStart, ToolCallEnd
from golato_rx.values.messages import ToolCall
from golato_rx.values.request import Request

P = TypeVar("P")


class ResponseCheck:
    """Holds a model's events to the grammar, and marks the calls of tools that `request` did not offer.

    A `Reply` marks its own calls, against the request that really reached it. So only those of a model that writes its
    events by hand are marked here. Such a model is known by its lack of an `AttemptStart`.
    """

    def __init__(self, request: Request, requests: Requests) -> None:
        self._request, self._requests = request, requests
        self._response = grammar.Response.NOT_BEGUN
        self._announced: set[str] = set()
        self._is_hand_written = True

    def checked(self, event: Event) -> Event:
        """Give the event to pass on, or raise `OptionsError` if it may not come now."""
        self._response = grammar.after(self._response, event)
        if type(event) is AttemptStart:
            self._announced.add(event.id)
            self._requests.model_forces_a_tool |= event.info.options.forces_a_tool
        elif type(event) is StepStart:
            self._is_hand_written = event.id not in self._announced
        return _with_calls_marked(event, self._request) if self._is_hand_written else event


def _with_calls_marked(event: Event, request: Request) -> Event:
    if isinstance(event, ToolCallEnd):
        return ToolCallEnd(_marked(event.call, request))
    if isinstance(event, StepComplete) and event.message.tool_calls:
        parts = tuple([_marked(part, request) for part in event.message.parts])
        return replace(event, message=replace(event.message, parts=parts))
    return event


def _marked(part: P, request: Request) -> P:
    if not (isinstance(part, ToolCall) and part.offered):
        return part
    is_offered = request.options.tool_choice != "none" and tool_named(part.name, request.tools) is not None
    return part if is_offered else replace(part, offered=False)
