"""Writes events and messages as the chunks of one UI message."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from golato_rx.integrations.ai_sdk.calls_writer import CallsWriter
from golato_rx.integrations.ai_sdk.content import ui_parts
from golato_rx.integrations.ai_sdk.frames import DONE, RESET_STEP, frame
from golato_rx.integrations.ai_sdk.nested_writer import NestedWriter
from golato_rx.integrations.ai_sdk.posted import is_repeat
from golato_rx.integrations.ai_sdk.response_writer import ResponseWriter, Send
from golato_rx.integrations.ai_sdk.settings import WriterSettings
from golato_rx.values import events as ev
from golato_rx.values.decisions import Approval
from golato_rx.values.errors import Aborted, GolatoError, ParseError
from golato_rx.values.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolMessage,
    UserMessage,
    new_id,
    unanswered,
)
from golato_rx.values.results import Err, Result

_FINISH_REASONS = {"stop": "stop", "length": "length", "tool_calls": "tool-calls", "content_filter": "content-filter"}
_PROSE_DELTAS = (ev.TextDelta, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta)


class MessageWriter:
    """Writes one assistant's UI message, which may span several runs with a pause between each two.

    `failure` is the error that the last run ended with. `is_blank` is true until a step has been written.
    """

    def __init__(self, send: Send, settings: WriterSettings) -> None:
        self._send, self._settings = send, settings
        self.failure: GolatoError | None = None
        self.finish_reason = "other"
        self.is_blank = True
        self._has_step = False  # A step stays open through its tool results.
        self._response: ResponseWriter | None = None  # It is set only while a response is under way.
        self._calls = CallsWriter(send, settings, (), None)  # It is that of the last whole response.
        self._nested = NestedWriter(send, settings.nested)
        self._steering: list[str] = []  # These frames wait for the step's end, or a `reset-step` would drop them.

    def start(self, message_id: str | None) -> None:
        self._send(frame("start", messageId=message_id))

    def go_on_from(self, history: Sequence[Message]) -> None:
        """Continue the message that the client already shows as the end of `history`."""
        if response := unanswered(history):
            self._expect(response.tool_calls)
        elif isinstance(last := history[-1], ToolMessage):
            unknown = [each for each in last.results if each.waiting or is_repeat(last)]
            calls = {call.id: call for each in history[-2:-1] for call in getattr(each, "tool_calls", ())}
            self._expect([calls[each.call_id] for each in unknown if each.call_id in calls])
            self._calls.answer(unknown)

    def add(self, event: ev.Event) -> None:
        if type(event) in ev.PART_EVENTS:
            return self._response.add(event) if self._response else self._join_response(event)
        match event:
            case ev.Nested():
                while isinstance(event.event, ev.Nested):
                    event = event.event
                self._nested.add(event)
                self._calls.add_inner(event)
            case ev.RunStart():
                self.failure = None
                for message in event.messages:  # The loop has refused the calls that were waiting.
                    self._calls.answer(message.results if isinstance(message, ToolMessage) else ())
                if event.messages:
                    self._nested.abandon()
            case ev.StepStart() | ev.AttemptDiscarded() if self._response is not None:
                self._response.discard(event.model if isinstance(event, ev.StepStart) else None)
            case ev.StepStart():
                self._begin_response(event.model)
            case ev.StepComplete():
                self._complete(event.message)
                if not event.message.is_whole:
                    self.answer_rest()
            case ev.Feedback(is_steering=True):
                self.steer(event.message, new_id("steering"))
            case ev.Stopped(reason="approval" | "pending"):
                self.pause(event.pending)
            case ev.Stopped():
                self.answer_rest()
            case ev.Failed():
                self.failure = event.error
                if self.is_blank and event.message and event.message.parts:
                    self._complete(event.message)
            case _:
                self._calls.add(event)
        return None

    def take_result(self, result: Result[Any]) -> None:
        """Note a failure that no event has shown, such as an answer that does not parse."""
        if isinstance(result, Err) and isinstance(result.error, ParseError):
            self.failure = self.failure or result.error

    def mark(self, **metadata: bool) -> None:
        """Add to the message's `metadata`."""
        self._send(frame("message-metadata", messageMetadata=metadata))

    def replay(self, message: AssistantMessage | ToolMessage) -> None:
        """Write a whole message of a history."""
        if isinstance(message, ToolMessage):
            self._calls.answer(message.results)
        else:
            self.answer_rest()
            self._complete(message)

    def steer(self, message: UserMessage, id: str) -> None:
        self._steering.append(frame("steering-message", id=id, parts=ui_parts(message.parts)))
        if self._response is None:
            self._finish_step()

    def pause(self, pending: Iterable[ToolCall]) -> None:
        """Ask the client for what it can decide or answer of the calls that wait."""
        if not self._calls.has_waited:
            return self._calls.ask(pending)
        inner = self._calls.show_waits()
        if not all(self._calls.is_shown(each.call) for each in inner):
            self._start_step()  # The client looks only at its last step, which must not hold the calls around these.
        for waiting in inner:
            self._calls.ask_inner(waiting)
        if not self._settings.is_stored:
            self._nested.abandon()
        return None

    def show_decisions(self, decisions: Mapping[str, Approval]) -> None:
        self._calls.show_decisions(decisions)

    def keep_client_from_posting(self) -> None:
        """End on a step that the client will not take for a reason to post by itself, until it has something new."""
        if (calls := self._calls.calls_to_show_again()) is not None:
            self._start_step()
            self.mark()  # The client keeps a new step only once a later chunk has changed the message.
            for call in calls:
                self._send(frame("tool-input-start", toolCallId=call.id, toolName=call.name))
                self._send(frame("tool-input-delta", toolCallId=call.id, inputTextDelta=call.raw_arguments))

    def answer_rest(self) -> None:
        """Close all that is still open. Calls without a result are shown as interrupted, or as not run."""
        self._nested.abandon()
        if self._response is not None:
            self._response.abandon()
            self._expect(self._response.calls.values())
            self._response = None
        self._calls.answer_rest()

    def end(self, error: Exception | None) -> None:
        if error is None:
            self._finish_step()
            self._send(frame("finish", finishReason=self.finish_reason))
        else:
            self.answer_rest()
            name = f" ({type(error).__name__})" if isinstance(error, GolatoError) else ""
            is_abort = isinstance(error, Aborted)
            self._send(frame("abort") if is_abort else frame("error", errorText=f"The response failed{name}."))
        self._send(DONE)

    def _start_step(self) -> None:
        self._finish_step()
        self._send(frame("start-step"))
        self.is_blank, self._has_step = False, True
        self._nested.begin_step()

    def _begin_response(self, model: str, missed_start: bool = False) -> ResponseWriter:
        self._start_step()
        self._response = ResponseWriter(self._send_of_response, self._settings, model, missed_start)
        return self._response

    def _send_of_response(self, frame: str) -> None:
        self._send(frame)
        if frame is RESET_STEP:
            self._nested.restore()

    def _finish_step(self) -> None:
        if self._has_step:
            self._has_step = False
            self._send(frame("finish-step"))
        while self._steering:
            self._send(self._steering.pop(0))

    def _join_response(self, event: ev.Event) -> None:
        """Begin in the middle of a response. Its open part is sent at once, and the rest at its end."""
        so_far = type(event)(event.accumulated, "") if isinstance(event, _PROSE_DELTAS) else event
        self._begin_response("", missed_start=True).add(so_far)

    def _complete(self, message: AssistantMessage) -> None:
        (self._response or self._begin_response(message.model, missed_start=True)).complete(message)
        self._response = None
        self.finish_reason = _FINISH_REASONS.get(message.stop_reason, "other")
        self._expect(message.tool_calls, message.id)

    def _expect(self, calls: Iterable[ToolCall], response_id: str | None = None) -> None:
        self._calls = CallsWriter(self._send, self._settings, calls, response_id)
