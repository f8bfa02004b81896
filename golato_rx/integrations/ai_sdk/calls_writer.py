"""Writes what becomes of a response's calls: their approvals, their waits and their results."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

from golato_rx.integrations.ai_sdk.content import output_of
from golato_rx.integrations.ai_sdk.frames import frame
from golato_rx.integrations.ai_sdk.response_writer import ResponseWriter, Send
from golato_rx.integrations.ai_sdk.settings import WriterSettings
from golato_rx.values import events as ev
from golato_rx.values.decisions import Answer, Approval, Deny
from golato_rx.values.jsontext import loads
from golato_rx.values.messages import ToolCall, ToolResult, Waiting, interrupted, not_approved, not_run
from golato_rx.values.storage import dump_event


class CallsWriter:
    """Writes to the tool parts of one response, and to those of the inner calls that they wait for.

    `response_id` is `None` if an earlier stream sent the response, so that the client holds its own decisions.
    """

    def __init__(
        self, send: Send, settings: WriterSettings, calls: Iterable[ToolCall], response_id: str | None
    ) -> None:
        self._send, self._settings, self._response_id = send, settings, response_id
        # All of the following are by call id. An inner call is one that waits inside an `as_tool` call.
        self._open = {call.id: call for call in calls}  # The calls that are shown, and have no result yet.
        self._has_calls = bool(self._open)
        self._begun: set[str] = set()  # If the run is cut, these show as interrupted, and the others as not run.
        self._waiting: dict[str, tuple[Waiting, ...]] = {}  # What a call waits for: itself, or its inner calls.
        self._parents: dict[str, str] = {}  # It gives the response's own call for each inner call that is shown.
        self._asked: dict[str, ToolCall] = {}  # The client has yet to decide or answer these.
        self._answered: set[str] = set()  # These have a stored `Answer`, so the client is not asked for one.
        self._approval_ids: dict[str, str] = {}
        self._approval_responses: dict[str, str] = {}  # The last `tool-approval-response` frame that the client got.

    @property
    def has_waited(self) -> bool:
        """Whether a call has begun and then had to wait, as opposed to a batch that waits for approval."""
        return bool(self._waiting)

    def add(self, event: ev.Event) -> None:
        match event:
            case ev.ToolResultsStart():
                self._begin_batch(event)
            case ev.ToolExecStart():
                self._begun.add(event.id)
            case ev.ToolExecDelta() if event.id in self._open:
                data = {"toolCallId": event.id, "chunk": dump_event(event)["chunk"]}
                self._send(frame("data-tool-progress", data=data, transient=True))
            case ev.ToolExecComplete():
                self.answer([event.result])
            case ev.ToolResultsComplete():
                self.answer(event.message.results)

    def add_inner(self, nested: ev.Nested) -> None:
        """Take an inner run's event, for the inner calls that are shown. Only a named run's outputs are sent."""
        match event := nested.event:
            case ev.ToolExecStart() if event.id in self._parents:
                self._begun.add(event.id)
            case ev.ToolExecComplete() | ev.ToolResultsComplete() if self._parents:
                results = [event.result] if isinstance(event, ev.ToolExecComplete) else event.message.results
                for result in results:
                    if result.call_id in self._parents and not result.waiting:
                        is_shown = result.denied or nested.name in self._settings.nested
                        blank = replace(result, content="The call failed." if result.is_error else "")
                        self.answer([result if is_shown or result.name in self._settings.browser_tools else blank])

    def ask(self, pending: Iterable[ToolCall]) -> None:
        """Ask for approval of the `pending` calls, before any has run. The others of the batch show as approved."""
        calls, asked = [call for call in self._open.values() if call.offered], {call.id for call in pending}
        signature = self._settings.signer.batch(calls)
        for call in calls:
            self._request_approval(call, signature, automatic=call.id not in asked)
            if call.id not in asked:  # The client resumes by itself only when every call of the step has an answer.
                self._show_approval(call.id, True)

    def show_waits(self) -> list[Waiting]:
        """Hand the client the response's own calls that it runs, and give the inner calls that it must be asked."""
        waits = {id: each for id, each in self._waiting.items() if id in self._open}
        if not self._settings.is_stored:  # Only a stored conversation can go on with an inner run.
            agent_calls = [self._open[id] for id in waits if waits[id][0].call.id != id]
            self.answer([interrupted(call.id, call.name) for call in agent_calls])
            return []
        new = [(id, waiting) for id in waits for waiting in waits[id] if self._is_for_client(waiting)]
        own = [id for id, waiting in new if waiting.call.id == id]
        inner = [(parent, waiting) for parent, waiting in new if waiting.call.id != parent]
        if own:
            for id in waits.keys() - self._asked.keys() - self._answered:
                # The client posts by itself once every call that is not the server's has an output.
                self._show_input(self._open[id], is_servers=id not in own)
        self._parents |= {waiting.call.id: parent for parent, waiting in inner}
        return [waiting for _, waiting in inner]

    def is_shown(self, call: ToolCall) -> bool:
        return call.id in self._open

    def ask_inner(self, waiting: Waiting) -> None:
        """Show an inner call as a part of its own, for the client to approve or to run."""
        call = self._open[waiting.call.id] = waiting.call
        self._show_input(call, is_servers=waiting.kind == "approval")
        if waiting.kind == "approval":
            self._request_approval(call)

    def show_decisions(self, decisions: Mapping[str, Approval]) -> None:
        """Show decisions that are stored, though the run goes on only once it has them all."""
        for id, decision in decisions.items():
            if (call := self._open.get(id)) is None:
                continue
            if isinstance(decision, Answer):
                self._answered.add(id)
                if call.name in self._settings.browser_tools:
                    self.answer([replace(decision.result, call_id=id, name=call.name)])
            elif id in self._asked:
                reason = decision.reason if isinstance(decision, Deny) else None
                if id not in self._approval_ids:
                    self._request_approval(call)
                self._show_approval(id, decision is not False and reason is None, reason or None)

    def calls_to_show_again(self) -> list[ToolCall] | None:
        """Give the calls for a step that ends the stream, or `None` if the last step may stay the last.

        The client posts again by itself whenever every call of its last step has a decision or an output. If the
        server has nothing more to say for now, that would go on for ever.
        """
        # Inner calls are shown in a later step than the response's own.
        asked_in_last_step = self._asked.keys() & self._parents.keys() if self._parents else self._asked
        may_wait_for_server = self._has_calls and (self._waiting or self._settings.browser_tools)
        if asked_in_last_step or not may_wait_for_server:
            return None
        return list(self._asked.values())

    def answer(self, results: Iterable[ToolResult]) -> None:
        """Show the results of open calls, and note which calls wait. A result also ends the calls inside its own."""
        for result in results:
            if result.waiting:  # Its content stands in for a result that comes later.
                self._waiting[result.call_id] = result.waiting
                self._begun.add(result.call_id)
            elif (call := self._open.pop(result.call_id, None)) is not None:
                self._asked.pop(call.id, None)
                self.answer_rest(inside=call.id)
                self._show_result(call, result)

    def answer_rest(self, inside: str | None = None) -> None:
        """Show the calls that have no result as interrupted or as not run: all, or those `inside` one call."""
        rest = [call for call in self._open.values() if inside in (None, self._parents.get(call.id))]
        self.answer([interrupted(call.id, call.name) if call.id in self._begun else not_run(call) for call in rest])

    def _is_for_client(self, waiting: Waiting) -> bool:
        """Whether the client can end this wait, and has not been asked to yet."""
        id, is_browsers = waiting.call.id, waiting.call.name in self._settings.browser_tools
        return (waiting.kind == "approval" or is_browsers) and id not in self._asked and id not in self._answered

    def _begin_batch(self, start: ev.ToolResultsStart) -> None:
        for call in [each for each in start.calls if each.id in self._open]:
            if self._open[call.id] != call:  # An `Edit` has changed its arguments.
                ResponseWriter(self._send, self._settings, "").add(ev.ToolCallEnd(call))
                self._open[call.id] = call
                self._approval_responses.pop(call.id, None)  # The new input has reset the part's state.
            if call.id in start.approved and call.id in self._approval_ids and call.id not in self._begun:
                self._show_approval(call.id, True)
        self.answer([result for result in start.results if result.denied])

    def _show_input(self, call: ToolCall, is_servers: bool) -> None:
        """Show a call's input. Unless the call `is_servers`, the client then gives it to its `onToolCall`."""
        if not is_servers:
            self._asked[call.id] = call
            self._begun.add(call.id)
        about = {"responseId": self._response_id or ""}
        about |= {"parentCallId": self._parents[call.id]} if call.id in self._parents else {}
        fields = {"toolCallId": call.id, "toolName": call.name, "input": call.arguments, "toolMetadata": about}
        self._send(frame("tool-input-available", **fields, providerExecuted=is_servers))

    def _request_approval(
        self, call: ToolCall, signature: str = "", automatic: bool = False, id: str | None = None
    ) -> None:
        """Show that a call needs approval. `signature` is its batch's, which the approval's id is then tied to."""
        id = id or self._settings.signer.approval_id(self._response_id or "", signature, call.id, automatic)
        self._approval_ids[call.id], self._asked[call.id] = id, call
        self._approval_responses.pop(call.id, None)
        self._send(frame("tool-approval-request", approvalId=id, toolCallId=call.id, isAutomatic=automatic or None))

    def _show_approval(self, call_id: str, approved: bool, reason: str | None = None) -> None:
        """Show that a call was approved or denied, unless the client has had the same frame."""
        self._asked.pop(call_id, None)
        id = self._approval_ids[call_id]
        response = frame("tool-approval-response", approvalId=id, approved=approved, reason=reason)
        if self._approval_responses.get(call_id) != response:
            self._approval_responses[call_id] = response
            self._send(response)

    def _show_result(self, call: ToolCall, result: ToolResult) -> None:
        if result.denied:
            if self._response_id is not None:  # A denied part needs a refusal.
                if call.id not in self._approval_ids:
                    self._request_approval(call, id=f"denied.{self._response_id}.{call.id}")
                self._show_approval(call.id, False, result.text.removeprefix(not_approved(call).text).strip() or None)
            self._send(frame("tool-output-denied", toolCallId=call.id))
        elif result.is_error:
            # An agent that was given up tells the model the answers that it had got, which are of its inner run.
            cut = interrupted(call.id, call.name).text
            text = cut if result.text.startswith(cut) else result.text
            self._send(frame("tool-output-error", toolCallId=call.id, errorText=text))
        else:
            output: object = output_of(result)
            if call.name in self._settings.browser_tools and isinstance(output, str) and output.startswith(("{", "[")):
                with contextlib.suppress(ValueError):  # The page gets its own object back, and not the model's text.
                    output = loads(output)
            self._send(frame("tool-output-available", toolCallId=call.id, output=output))
