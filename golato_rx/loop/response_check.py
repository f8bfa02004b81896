"""The check of one response's events, on their way from the model to the stages."""

from collections import defaultdict
from dataclasses import replace
from typing import TypeVar

from golato_rx.loop import grammar
from golato_rx.loop.part_edits import contradiction, lost_delta_edit, lost_edit
from golato_rx.loop.requests import Requests
from golato_rx.state.as_written import AsWritten
from golato_rx.tools.calls import tool_named
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import (
    DELTA_EVENTS,
    PART_EVENTS,
    AttemptDiscarded,
    AttemptStart,
    Event,
    Failed,
    StepComplete,
    StepStart,
    ToolCallEnd,
)
from golato_rx.values.messages import AssistantMessage, ToolCall
from golato_rx.values.request import Request

P = TypeVar("P")


class ResponseCheck:
    """Holds a model's events to the grammar and to their message, and marks calls that `request` did not offer.

    A `Reply` marks its own calls, against the request that really reached it. So only those of a model that writes its
    events by hand are marked here. Such a model is known by its lack of an `AttemptStart`.
    """

    def __init__(self, request: Request, requests: Requests) -> None:
        self._request, self._requests = request, requests
        self._response = grammar.Response.NOT_BEGUN
        self._announced: set[str] = set()
        self._is_hand_written = True
        self._start: StepStart | None = None
        self._part_events: list[Event] = []  # Those of the response so far, but for its deltas.
        self.deltas: defaultdict[type, list[str]] = defaultdict(list)
        self.as_written: dict[str, AsWritten] = {}  # Each `Reply` below adds its response.

    def checked(self, event: Event) -> Event:
        """Give the event to pass on, or raise `OptionsError` if it may not come now."""
        self._response = grammar.after(self._response, event)
        if type(event) in PART_EVENTS:
            if type(event) not in DELTA_EVENTS:
                self._part_events.append(event)
        elif type(event) is AttemptStart:
            self._announced.add(event.id)
            self._requests.model_forces_a_tool |= event.info.options.forces_a_tool
        elif type(event) is StepStart:
            self._start, self._is_hand_written = event, event.id not in self._announced
        elif type(event) is AttemptDiscarded or type(event) is Failed:
            self._start, self._part_events, self.deltas = None, [], defaultdict(list)
        elif type(event) is StepComplete:
            self._refuse_lost_edits(event.message)
        return _with_calls_marked(event, self._request) if self._is_hand_written else event

    def _refuse_lost_edits(self, message: AssistantMessage) -> None:
        """Refuse a flow that edited a response's events, and left its message as it was."""
        written = self.as_written.get(message.id)
        self.as_written.clear()  # Tasks that outlive the step may still have it in their context.
        if not (self._part_events or self.deltas):  # With no part events, it just does not stream.
            return
        if written is None:
            if self._is_hand_written and (name := contradiction(self._part_events, message)):
                raise OptionsError(
                    f"a response's {name} says what its message does not, and the run goes by the message: a "
                    "hand-written model, and a flow that edits one, must keep the two alike. For text, use gx.map_text"
                )
            return
        subject = lost_edit(written.events, self._part_events, written.message, message)
        subject = subject or lost_delta_edit(written, self.deltas, message)
        start = self._start
        if start and (start.id != message.id or start.model not in (message.model, written.message.model)):
            subject = "StepStart"
        if subject is not None:
            raise OptionsError(
                f"a flow changed the events of a response ({subject}), but the run goes by its message: edit the "
                "message of StepComplete too, or use gx.map_text for text"
            )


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
