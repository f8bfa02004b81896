"""The recorder, which turns one run's events into spans."""

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from golato_rx.readers.tracing import attributes, content
from golato_rx.readers.tracing.attributes import Attributes
from golato_rx.readers.tracing.parents import conversation_of, in_conversation
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted, ProviderError, ToolError
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.request import Request
from golato_rx.values.usage import Usage


@dataclass(slots=True)
class _Attempt:
    """An attempt whose span is open."""

    span: Span
    info: ModelInfo
    began: int  # This and `first_chunk` are in nanoseconds since the epoch.
    first_chunk: int | None = None
    usage: Usage | None = None
    cost: Decimal | None = None


class Recorder:
    """Makes the spans of one run, from its first event on.

    `has_content` is asked as each span ends, since a later operator on the same run can still switch it on.
    """

    def __init__(self, parent: context.Context, has_content: Callable[[], bool], replayed: int) -> None:
        self._parent = parent
        self._conversation_id = conversation_of(parent)
        self._has_content = has_content
        self._replayed = replayed
        self._tracer = trace.get_tracer("golato_rx", schema_url=attributes.SCHEMA_URL)
        self._lock = threading.RLock()  # Any thread may dispose.
        self._has_ended = False
        self._state = RunState()
        self._run: Span | None = None
        self._request: Request | None = None
        self._outside = trace.get_current_span()
        self._subscriber = _current_task()
        self._began = time.time_ns()
        self._idle_since = self._began  # An attempt with no `AttemptStart` is taken to have begun at this time.
        self._models: set[tuple[str, str | None]] = set()
        self._attempts: dict[str | None, _Attempt] = {}
        self._answering: str | None = None
        self._awaits_content = False
        self._tools: dict[str, tuple[Span, ev.ToolExecStart]] = {}
        self._current: dict[Span, context.Context] = {}  # For each span that was made current, the context before it.

    def add(self, event: ev.Event) -> None:
        with self._lock:
            if self._has_ended:
                return
            if self._run is None:
                self._run = self._start("invoke_agent", None, SpanKind.INTERNAL, {}, self._began)
                self._parent = trace.set_span_in_context(self._run, self._parent)
            if self._replayed:
                self._replayed -= 1
            elif type(event) not in ev.PART_EVENTS:
                self._record(event)
            elif self._awaits_content and (attempt := self._attempts.get(self._answering)):
                attempt.first_chunk, self._awaits_content = time.time_ns(), False
            self._state.add(event)

    def name_run(self, name: str | None) -> None:
        """Record the name of an inner run."""
        if name is not None and self._run is not None and not self._has_ended:
            self._run.set_attribute("gen_ai.agent.name", name)

    def parent_of_inner_run(self) -> context.Context:
        """Give the context for a run that begins inside this one: that of a span opened here, or else this run's."""
        current = trace.get_current_span()
        is_opened_here = current is not self._outside and current.is_recording()
        return context.get_current() if self._has_ended or is_opened_here else self._parent

    def _record(self, event: ev.Event) -> None:
        match event:
            case ev.StepRequest():
                self._request, self._idle_since = event.request, time.time_ns()
            case ev.AttemptStart():  # Stored events have a time that is long past.
                self._begin_attempt(event.id, event.info, max(int(event.time * 1e9), self._began))
                self._make_current(self._attempts[event.id].span)
            case ev.UsageReported() if attempt := self._attempts.get(event.id):
                attempt.usage, attempt.cost = event.usage, attempt.cost if event.cost is None else event.cost
            case ev.StepStart():
                self._answering, self._awaits_content = self._attempt_id(event.id, event.model), True
            case ev.AttemptDiscarded() if event.id is None or event.id in self._attempts:
                id = event.id or self._answering or self._attempt_id(None, event.model or "")
                self._end_attempt(id, event.error, usage=event.usage, discarded=True)
            case ev.StepComplete(message=message):
                self._end_attempt(
                    self._answering or self._attempt_id(message.id, message.model), None, message, event.usage
                )
            case ev.Failed():
                self._end_attempts(event.error, event.message)
            case ev.ToolExecStart():
                span = self._start("execute_tool", event.name, SpanKind.INTERNAL, attributes.of_call(event))
                self._tools[event.id] = span, event
                self._make_current(span)
            case ev.ToolExecComplete(result=result):
                self._end_tool(event.id, ToolError(result.text) if result.is_error else None, result.text)
            case ev.ToolExecError(error=error):
                self._end_tool(event.id, Aborted(error) if error.type == "aborted" else error)

    def end(self, error: Exception | None) -> None:
        """End every span that is still open."""
        with self._lock:
            has_ended, self._has_ended = self._has_ended, True
            if has_ended or self._run is None:
                return
            state, cause = self._state, error or Aborted()
            self._end_attempts(cause, state.failure(Aborted()).message)
            for id in list(self._tools):
                self._end_tool(id, cause)
            facts = attributes.of_run(self._request, state.result()) if self._run.is_recording() else {}
            facts |= attributes.of_model(*self._models.pop()) if len(self._models) == 1 else {}
            self._close(self._run, facts, state.failed.error if state.failed else error)

    def _begin_attempt(self, id: str | None, info: ModelInfo, began: int) -> None:
        self._models.add((info.name, info.service))
        facts = attributes.of_model(info.name, info.service) | attributes.of_request(self._request, info.options)
        self._attempts[id] = _Attempt(self._start("chat", info.name, SpanKind.CLIENT, facts, began), info, began)

    def _attempt_id(self, id: str | None, model: str) -> str | None:
        """Find the attempt that a response belongs to, or begin one.

        A flow may have given the response another id, and a hand-written model may have announced no attempt.
        """
        if id not in self._attempts:
            for known, attempt in self._attempts.items():
                if attempt.info.name == model:
                    return known
            self._begin_attempt(id, ModelInfo(model), self._idle_since)
        return id

    def _end_attempts(self, error: Exception, partial: AssistantMessage | None) -> None:
        for id in list(self._attempts):
            self._end_attempt(id, error, partial if id == self._answering else None)

    def _end_attempt(
        self,
        id: str | None,
        error: Exception | None,
        message: AssistantMessage | None = None,
        usage: Usage | None = None,
        discarded: bool = False,
    ) -> None:
        attempt = self._attempts.pop(id)
        self._answering, self._idle_since = None if id == self._answering else self._answering, time.time_ns()
        usage = usage or (message and message.usage) or attempt.usage
        facts = attributes.of_usage(usage) | attributes.of_response(message)
        if attempt.first_chunk is not None:
            facts["gen_ai.response.time_to_first_chunk"] = (attempt.first_chunk - attempt.began) / 1e9
        if discarded:
            facts["golato_rx.discarded"] = True
        if attempt.span.is_recording() and usage is not None:
            info, served_by = attempt.info, message.response_model if message else None
            spent = ev.Spent(
                info.name,
                usage,
                price=info.price,
                cost=attempt.cost,
                time=attempt.began / 1e9,
                response_model=served_by,
            )
            facts |= attributes.of_cost(spent.dollars)
        if attempt.span.is_recording() and self._has_content():
            facts |= content.of_exchange(self._request, message)
        self._close(attempt.span, facts, error)

    def _end_tool(self, id: str, error: Exception | None, result: str | None = None) -> None:
        if id in self._tools:
            span, start = self._tools.pop(id)
            self._close(span, content.of_call(start, result) if self._has_content() else {}, error)

    def _make_current(self, span: Span) -> None:
        """Make `span` the parent of the spans that this task opens. An attempt or a call starts in its own task."""
        if _current_task() not in (None, self._subscriber) and trace.get_current_span() not in self._current:
            self._current[span] = context.get_current()
            context.attach(in_conversation(self._conversation_id, span))

    def _start(self, operation: str, subject: object, kind: SpanKind, facts: Attributes, at: int | None = None) -> Span:
        name = f"{operation} {subject}" if subject else operation
        facts = attributes.of_operation(operation, self._conversation_id) | facts
        return self._tracer.start_span(name, self._parent, kind, facts, start_time=at)

    def _close(self, span: Span, facts: Attributes, error: Exception | None) -> None:
        before = self._current.pop(span, None)
        if before is not None and trace.get_current_span() is span:
            context.attach(before)  # `detach` would fail in a task that only inherited the span.
        span.set_attributes(facts)
        if isinstance(error, Aborted):
            span.set_attribute("golato_rx.cancelled", True)
        elif error is not None:
            span.set_attribute("error.type", type(error).__name__)
            if isinstance(error, ProviderError) and error.status is not None:
                span.set_attribute("http.response.status_code", error.status)
            # An error's text can quote a prompt or an argument.
            span.set_status(StatusCode.ERROR, str(error) if self._has_content() else None)
        span.end()


def _current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
