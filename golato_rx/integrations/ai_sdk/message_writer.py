"""Writes events and messages as the chunks of one UI message."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from golato_rx.integrations.ai_sdk.content import output_of, ui_parts
from golato_rx.integrations.ai_sdk.frames import DONE, RESET_STEP, frame
from golato_rx.integrations.ai_sdk.nested_writer import NestedWriter
from golato_rx.integrations.ai_sdk.posted import is_repeat
from golato_rx.integrations.ai_sdk.response_writer import ResponseWriter, Send
from golato_rx.integrations.ai_sdk.signing import Signer
from golato_rx.values import events as ev
from golato_rx.values.decisions import Approval, Deny
from golato_rx.values.errors import Aborted, GolatoError, ParseError
from golato_rx.values.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
    interrupted,
    new_id,
    not_approved,
    not_run,
    unanswered,
)
from golato_rx.values.results import Err, Result
from golato_rx.values.storage import dump_event

_FINISH_REASONS = {"stop": "stop", "length": "length", "tool_calls": "tool-calls", "content_filter": "content-filter"}
_PROSE_DELTAS = (ev.TextDelta, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta)


class MessageWriter:
    """Writes one assistant's UI message, which may span several runs with a pause between each two.

    `failure` is the error that the last run ended with. `is_blank` is true until a step has been written.
    `nested` has the names of the inner runs to show.
    """

    def __init__(self, send: Send, signer: Signer, nested: Collection[str] = ()) -> None:
        self._send, self._signer = send, signer
        self._nested = NestedWriter(send, nested)
        self.failure: GolatoError | None = None
        self.is_blank = True
        self._has_step = False  # A step stays open through its tool results.
        self._response: ResponseWriter | None = None  # It is set only while a response is under way.
        self._steering: list[str] = []  # These frames wait for the step's end, or a `reset-step` would drop them.
        self._response_id = ""
        self._unanswered: dict[str, ToolCall] = {}
        self._begun: set[str] = set()
        self._approval_ids: dict[str, str] = {}  # The keys are call ids.
        self.finish_reason = "other"

    def start(self, message_id: str | None) -> None:
        self._send(frame("start", messageId=message_id))

    def go_on_from(self, history: Sequence[Message]) -> None:
        """Continue the message that the client already shows as the end of `history`."""
        if response := unanswered(history):
            self._expect(response.tool_calls)
        elif isinstance(last := history[-1], ToolMessage) and is_repeat(last):
            self._expect([ToolCall(each.call_id, each.name, None) for each in last.results])
            self._answer(last.results)

    def add(self, event: ev.Event) -> None:
        if type(event) in ev.PART_EVENTS:
            return self._response.add(event) if self._response else self._join_response(event)
        match event:
            case ev.Nested():
                self._nested.add(event)
            case ev.RunStart():
                self.failure = None
                for message in event.messages:  # The loop has refused the calls that were waiting.
                    self._answer(message.results if isinstance(message, ToolMessage) else ())
            case ev.StepStart() | ev.AttemptDiscarded() if self._response is not None:
                self._response.discard(event.model if isinstance(event, ev.StepStart) else None)
            case ev.StepStart():
                self._begin_step(event.model)
            case ev.StepComplete():
                self._complete(event.message)
                if not event.message.is_whole:
                    self.answer_rest()
            case ev.ToolResultsStart():
                self._begin_batch(event)
            case ev.ToolExecStart():
                self._begun.add(event.id)
            case ev.ToolExecDelta() if event.id in self._unanswered:
                data = {"toolCallId": event.id, "chunk": dump_event(event)["chunk"]}
                self._send(frame("data-tool-progress", data=data, transient=True))
            case ev.ToolExecComplete():
                self._answer([event.result])
            case ev.ToolResultsComplete():
                self._answer(event.message.results)
            case ev.Feedback(is_steering=True):
                self.steer(event.message, new_id("steering"))
            case ev.Stopped(reason="approval"):
                self.ask(event.pending)
            case ev.Stopped():
                self.answer_rest()
            case ev.Failed():
                self.failure = event.error
                if self.is_blank and event.message and event.message.parts:
                    self._complete(event.message)
        return None

    def take_result(self, result: Result[Any]) -> None:
        """Note a failure that no event has shown, such as an answer that does not parse."""
        if isinstance(result, Err) and isinstance(result.error, ParseError) and result.stopped != "approval":
            self.failure = self.failure or result.error

    def mark(self, **metadata: bool) -> None:
        """Add to the message's `metadata`."""
        self._send(frame("message-metadata", messageMetadata=metadata))

    def replay(self, message: AssistantMessage | ToolMessage) -> None:
        """Write a whole message of a history."""
        if isinstance(message, ToolMessage):
            self._answer(message.results)
        else:
            self.answer_rest()
            self._complete(message)

    def steer(self, message: UserMessage, id: str) -> None:
        self._steering.append(frame("steering-message", id=id, parts=ui_parts(message.parts)))
        if self._response is None:
            self._finish_step()

    def ask(self, pending: Iterable[ToolCall]) -> None:
        """Ask for approval of the `pending` calls. The others of their batch are shown as approved."""
        calls, asked = [call for call in self._unanswered.values() if call.offered], {call.id for call in pending}
        batch = self._signer.batch(calls)
        for call in calls:
            automatic = call.id not in asked
            self._request(call.id, self._signer.approval_id(self._response_id, batch, call.id, automatic), automatic)
            if automatic:  # The client resumes by itself only when every call of the step has an answer.
                self._respond(call.id, True)

    def show_decisions(self, decisions: Mapping[str, Approval]) -> None:
        """Show decisions that are stored, though the run goes on only once it has them all."""
        for id, decision in decisions.items():
            if id in self._approval_ids and id in self._unanswered:
                reason = decision.reason if isinstance(decision, Deny) else None
                self._respond(id, decision is not False and reason is None, reason or None)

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

    def _begin_step(self, model: str, missed_start: bool = False) -> ResponseWriter:
        self._finish_step()
        self._send(frame("start-step"))
        self.is_blank, self._has_step = False, True
        self._response = ResponseWriter(self._send_of_response, self._signer, model, missed_start)
        self._nested.begin_step()
        self._begun, self._approval_ids = set(), {}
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
        self._begin_step("", missed_start=True).add(so_far)

    def _complete(self, message: AssistantMessage) -> None:
        (self._response or self._begin_step(message.model, missed_start=True)).complete(message)
        self._response, self._response_id = None, message.id
        self.finish_reason = _FINISH_REASONS.get(message.stop_reason, "other")
        self._expect(message.tool_calls)

    def _expect(self, calls: Iterable[ToolCall]) -> None:
        self._unanswered = {call.id: call for call in calls}

    def _begin_batch(self, start: ev.ToolResultsStart) -> None:
        for call in start.calls:
            if self._unanswered.get(call.id, call) != call:  # An `Edit` has changed its arguments.
                ResponseWriter(self._send, self._signer, "").add(ev.ToolCallEnd(call))
            if call.id in start.approved and call.id in self._approval_ids:
                self._respond(call.id, True)
        self._answer([result for result in start.results if result.denied])

    def _request(self, call_id: str, approval_id: str, automatic: bool = False) -> None:
        self._approval_ids[call_id] = approval_id
        fields = {"approvalId": approval_id, "toolCallId": call_id, "isAutomatic": automatic or None}
        self._send(frame("tool-approval-request", **fields))

    def _respond(self, call_id: str, approved: bool, reason: str | None = None) -> None:
        self._send(
            frame("tool-approval-response", approvalId=self._approval_ids[call_id], approved=approved, reason=reason)
        )

    def _answer(self, results: Iterable[ToolResult]) -> None:
        for result in results:
            if (call := self._unanswered.pop(result.call_id, None)) is None:
                continue
            if result.denied:
                self._deny(call, result.text.removeprefix(not_approved(call).text).strip())
            elif result.is_error:
                self._send(frame("tool-output-error", toolCallId=call.id, errorText=result.text))
            else:
                self._send(frame("tool-output-available", toolCallId=call.id, output=output_of(result)))

    def _deny(self, call: ToolCall, reason: str) -> None:
        if not self.is_blank:  # Otherwise the client holds the call, and its own refusal. A denied part needs one.
            if call.id not in self._approval_ids:
                self._request(call.id, f"denied.{self._response_id}.{call.id}")
            self._respond(call.id, False, reason or None)
        self._send(frame("tool-output-denied", toolCallId=call.id))

    def answer_rest(self) -> None:
        """Close all that is still open. Calls without a result are shown as interrupted, or as not run."""
        self._nested.abandon()
        if self._response is not None:
            self._response.abandon()
            self._expect(self._response.calls.values())
            self._response = None
        rest = self._unanswered.values()
        self._answer([interrupted(call.id, call.name) if call.id in self._begun else not_run(call) for call in rest])
