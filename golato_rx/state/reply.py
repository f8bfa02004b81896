"""The one builder of a response's events."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from io import StringIO
from typing import Any, get_args

from golato_rx.state import as_written
from golato_rx.state.draft import Draft
from golato_rx.tools.calls import arguments_for, is_leaked_call, tool_named
from golato_rx.tools.tool import describe
from golato_rx.values import events as ev
from golato_rx.values.checks import require
from golato_rx.values.errors import (
    GolatoError,
    InvalidStreamEvent,
    LeakedToolCall,
    StreamClosedBeforeTerminal,
    ToolError,
)
from golato_rx.values.history import call_ids
from golato_rx.values.jsontext import Json, well_formed, well_formed_data, without_half_pairs
from golato_rx.values.logprobs import Logprobs
from golato_rx.values.messages import Citation, Continuity, StopReason, ToolCall, new_id
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.read_only import read_only
from golato_rx.values.request import Request, ToolLike
from golato_rx.values.response_error import note_response_error
from golato_rx.values.usage import Usage

_FINISH_REASONS = set(get_args(StopReason)) - {"error", "aborted"}
_JSON_TEXT = "JSON text, such as json.dumps(arguments)"


class _Buffer:
    """A text that grows by deltas. Half a surrogate pair at the end of a delta waits for its other half."""

    __slots__ = ("_half", "_length", "_text")

    def __init__(self) -> None:
        self._text = StringIO()
        self._length = 0
        self._half = ""

    def write(self, delta: str) -> tuple[str, Any]:
        """Add a delta. Give the text to show for it, and the lazy `accumulated` of its event."""
        if self._half or not delta.isascii():
            delta, self._half = self._half + delta, ""
            if "\ud800" <= delta[-1] <= "\udbff":
                delta, self._half = delta[:-1], delta[-1]
            delta = well_formed(delta)
        self._length += self._text.write(delta)
        return delta, (self._text, self._length)

    def read(self) -> str:
        return self._text.getvalue() + ("\ufffd" if self._half else "")


class _OpenText(_Buffer):
    __slots__ = ("citations", "continuity")

    def __init__(self) -> None:
        super().__init__()
        self.citations: list[Citation] = []
        self.continuity: Continuity | None = None


@dataclass(slots=True)
class _OpenThinking:
    raw: _Buffer = field(default_factory=_Buffer)
    summary: _Buffer = field(default_factory=_Buffer)


@dataclass(slots=True)
class _OpenCall:
    name: str
    tool: ToolLike | None
    arguments: _Buffer = field(default_factory=_Buffer)


class Reply:
    """A `Reply` turns what a provider says into well-ordered events, the last of which holds the message.

    Parts open with their first content, and a text or thinking part ends when another part begins. `StepComplete`
    follows once the model's function has returned, so a response is never complete with its connection still in use.
    """

    __slots__ = ("__dict__", "_emit", "_open")

    def __init__(self, request: Request, model: str, emit: Callable[[ev.StepEvent], None], provider: str = "") -> None:
        self._request = request
        self._id = new_id("msg")
        self._model = model
        self._provider = provider or model
        self._emit = emit
        self._draft: Draft | None = None
        self._open: _OpenText | _OpenThinking | None = None
        self._calls: dict[str, _OpenCall] = {}
        self._provider_calls: dict[str, tuple[str, str]] = {}  # The id and the name that the events carry.
        self._taken_ids: set[str] | None = None  # Set by the first call.
        self._sources: set[Citation] = set()
        self._part_events: list[ev.PartEvent] = []  # All but the deltas.
        self._deltas: defaultdict[type, list[str]] = defaultdict(list)
        self._facts: Json = {}
        self._tokens: list[tuple[bytes, float]] = []
        self._usage: Usage | None = None
        self._stop_reason: StopReason | None = None

    @property
    def request(self) -> Request:
        return self._request

    @property
    def finished(self) -> bool:
        return self._stop_reason is not None

    @property
    def part_count(self) -> int:
        return len(self._draft.parts) if self._draft else 0

    def announce(self, info: ModelInfo) -> None:
        """Say that the request is going out. `custom_model` and the wires do this for you, and `close` too."""
        self._facts["time"] = now = time.time()
        self._emit(ev.AttemptStart(self._id, info, now))

    def allowance(self, **limits: Any) -> None:
        """Report the provider's rate limits, as the fields of `Allowance`."""
        self._emit(ev.Allowance(self._id, **limits))

    def start(self) -> ev.StepStart:
        """Say that the response has begun. The first content does this too."""
        return self._begun().start

    def identify(self, response_id: object, response_model: object) -> None:
        """Record the provider's own id for the response, and its name for the model that served it."""
        for name, value in (("response_id", response_id), ("response_model", response_model)):
            if value and isinstance(value, str):
                self._facts[name] = well_formed(value)

    def text(self, delta: str) -> None:
        """Add to the answer."""
        if delta:
            part = self._open
            delta, accumulated = (part if type(part) is _OpenText else self._open_text()).write(delta)
            if delta:
                self._deltas[ev.TextDelta].append(delta)
                self._emit(ev.TextDelta(delta, accumulated))

    def logprobs(self, tokens: Iterable[tuple[bytes, float]]) -> None:
        """Add tokens of the answer: the UTF-8 bytes of each, and the natural logarithm of its probability."""
        self._tokens += tokens

    def cite(self, citation: Citation) -> None:
        """Attach a source to the open text part."""
        citations = self._open_text().citations
        citations.append(citation)
        so_far: Any = citations, len(citations)
        self._send(ev.TextCitation(citation, so_far))

    def sources(self, citations: Iterable[Citation]) -> None:
        """Add sources that belong to no one piece of text. Repeats are skipped."""
        if fresh := tuple(dict.fromkeys(each for each in citations if each not in self._sources)):
            self._sources.update(fresh)
            self._send(ev.Citations(fresh))

    def thinking(self, delta: str, continuity: Json | None = None) -> None:
        """Add to the model's own reasoning. `continuity` is for the part, if this delta opens it."""
        if delta:
            delta, accumulated = self._open_thinking(continuity).raw.write(delta)
            if delta:
                self._deltas[ev.ThinkingRawDelta].append(delta)
                self._emit(ev.ThinkingRawDelta(delta, accumulated))

    def summary(self, delta: str) -> None:
        """Add to the summary of the reasoning."""
        if delta:
            delta, accumulated = self._open_thinking().summary.write(delta)
            if delta:
                self._deltas[ev.ThinkingSummaryDelta].append(delta)
                self._emit(ev.ThinkingSummaryDelta(delta, accumulated))

    def text_continuity(self, data: Json) -> None:
        """Set what the provider needs back with the open text part, or with a new empty one."""
        self._open_text().continuity = self._continuity(data)

    def thinking_continuity(self, data: Json) -> None:
        """Set what the provider needs back with the open thinking part, or with a new empty one."""
        self._open_thinking()
        self._send(ev.ThinkingUpdate(self._continuity(data)))

    def message_continuity(self, data: Json) -> None:
        """Set what the provider needs back with the message as a whole."""
        self._facts["continuity"] = self._continuity(data)

    def end_part(self, final: str | None = None) -> None:
        """End the open text or thinking part. `final` is a text part's true text, where it differs from the deltas."""
        if final:
            self._open_text()
        if self._open is not None:
            self._send(self._take_end(final))

    def tool_call(self, id: str | None, name: str, json_text: str) -> None:
        """Add a whole call. Its arguments are JSON text, as `json.dumps` gives."""
        require(isinstance(json_text, str | None), "a call's arguments", _JSON_TEXT, json_text)
        id = self.begin_call(id, name)
        self.call_arguments(id, json_text)
        self.end_call(id)

    def begin_call(self, id: str | None, name: str) -> str:
        """Open a call and return its id, which is a new one if `id` is blank or already in the conversation."""
        self._begin_part()
        if self._taken_ids is None:
            self._taken_ids = set(call_ids(self._request.messages))
        id = new_id("call") if not id or id in self._taken_ids else well_formed(id)
        self._taken_ids.add(id)
        tool = tool_named(name, self._request.tools)
        described = None if tool is None else describe(tool)
        call = self._calls[id] = _OpenCall(described.definition.name if described else well_formed(name), tool)
        self._send(ev.ToolRequest(id, call.name, described.settings.kind if described else "tool"))
        return id

    def call_arguments(self, id: str, delta: str) -> None:
        """Add to the JSON text of an open call. Several calls may be open at once."""
        call = self._open_call(id)
        if delta:
            if type(delta) is not str:
                require(isinstance(delta, str), "a call's arguments", _JSON_TEXT, delta)
            delta, accumulated = call.arguments.write(delta)
            if delta:
                self._deltas[ev.ToolArgsDelta].append(delta)
                self._emit(ev.ToolArgsDelta(id, call.name, delta, accumulated))

    def end_call(self, id: str, final: str | None = None, continuity: Json | None = None) -> None:
        """End a call. `final` is its true JSON text, where it differs from the deltas."""
        require(isinstance(final, str | None), "a call's arguments", _JSON_TEXT, final)
        written = self._open_call(id)
        del self._calls[id]
        text = without_half_pairs(well_formed(final) if final else written.arguments.read())
        arguments, text = arguments_for(written.tool, text)
        is_offered = written.tool is not None and self._request.options.tool_choice != "none"
        call = ToolCall(id, written.name, read_only(arguments), text, self._continuity(continuity), offered=is_offered)
        self._send(ev.ToolCallEnd(call))

    def begin_provider_tool(self, id: str, name: str) -> None:
        """Open a tool that the provider runs itself."""
        self._begin_part()
        self._provider_calls[id] = well_formed(id), well_formed(name)
        self._send(ev.ProviderToolStart(*self._provider_calls[id]))

    def provider_tool_input(self, id: str, input: Any, continuity: Json | None = None) -> None:
        """Say what a provider tool was asked to do."""
        input = read_only(well_formed_data(input))
        self._send(ev.ProviderToolInput(*self._provider_call(id), input, self._continuity(continuity)))

    def end_provider_tool(
        self, id: str, output: str | None = None, error: ToolError | None = None, continuity: Json | None = None
    ) -> None:
        """End a provider tool, with what it printed or why it failed."""
        output, kept = None if output is None else well_formed(output), self._continuity(continuity)
        if error is None:
            self._send(ev.ProviderToolComplete(*self._provider_call(id), output, kept))
        else:
            error.args = (well_formed(str(error)),)
            self._send(ev.ProviderToolError(*self._provider_call(id), error, output, kept))

    def usage(self, usage: Usage, cost: Decimal | None = None) -> None:
        """Report the tokens of this response so far, and the dollars that the provider states. They always count."""
        self._begun()
        if usage != self._usage or cost is not None:
            self._usage = usage
            self._emit(ev.UsageReported(self._id, self._model, usage, cost))

    def finish(self, stop_reason: StopReason = "stop", usage: Usage | None = None) -> None:
        """End the response. Only usage and sources may follow. A `"stop"` with calls becomes `"tool_calls"`."""
        if self.finished:
            raise InvalidStreamEvent("the response finished twice")
        if stop_reason not in _FINISH_REASONS:
            raise InvalidStreamEvent(f"cannot finish with {stop_reason!r}: use one of {sorted(_FINISH_REASONS)}")
        self._begin_part()
        for id in list(self._calls):
            self.end_call(id)
        if usage is not None:
            self.usage(usage)
        if stop_reason in ("stop", "tool_calls"):
            stop_reason = "stop" if self._taken_ids is None else "tool_calls"
        self._stop_reason = stop_reason

    def close(self, error: GolatoError | None = None) -> None:
        """Emit the last event, and raise the error if that is `Failed`."""
        draft, tools = self._draft, self._request.tools
        if error is None and draft and self._stop_reason:
            message = draft.message(self._stop_reason, self._usage, **self._facts)
            if self._tokens:
                message = replace(message, logprobs=Logprobs.of(message.text, *zip(*self._tokens, strict=True)))
            if not (tools and message.stop_reason == "stop" and is_leaked_call(message.text, tools)):
                if (responses := as_written.responses.get()) is not None:
                    responses[message.id] = as_written.AsWritten(message, self._part_events, self._deltas)
                return self._emit(ev.StepComplete(message, self._usage))
            error = LeakedToolCall("the model wrote a tool call as text, which the server did not read as a call")
        error = error or StreamClosedBeforeTerminal("the response ended without a finish signal")
        if draft is not None:  # The draft gets end events and no deltas, so give it the parts that have not ended.
            if self._open is not None:
                draft.add(self._take_end())
            for id, call in self._calls.items():
                draft.add(ev.ToolArgsDelta(id, call.name, text := call.arguments.read(), text))
        note_response_error(error)
        self._emit(ev.Failed(error, draft.partial(error, self._usage, **self._facts) if draft else None))
        raise error

    def _begun(self) -> Draft:
        if self._draft is None:
            self._draft = Draft(ev.StepStart(self._id, self._model))
            self._emit(self._draft.start)
        return self._draft

    def _send(self, event: ev.PartEvent) -> None:
        self._begun().add(event)
        self._part_events.append(event)
        self._emit(event)

    def _take_end(self, final: str | None = None) -> ev.TextEnd | ev.ThinkingEnd:
        part, self._open = self._open, None
        assert part is not None
        if isinstance(part, _OpenText):
            return ev.TextEnd(well_formed(final) if final else part.read(), part.continuity)
        return ev.ThinkingEnd(part.summary.read() or None, part.raw.read() or None)

    def _begin_part(self) -> None:
        if self._stop_reason is not None:
            raise InvalidStreamEvent("content arrived after the response had finished")
        self._begun()
        self.end_part()

    def _open_text(self) -> _OpenText:
        part = self._open
        if type(part) is not _OpenText:
            self._begin_part()
            part = self._open = _OpenText()
            self._send(ev.TextStart())
        return part

    def _open_thinking(self, continuity: Json | None = None) -> _OpenThinking:
        part = self._open
        if type(part) is not _OpenThinking:
            self._begin_part()
            part = self._open = _OpenThinking()
            self._send(ev.ThinkingStart(self._continuity(continuity)))
        return part

    def _open_call(self, id: str) -> _OpenCall:
        if id not in self._calls:
            raise InvalidStreamEvent(f"tool call {id!r} is not open")
        return self._calls[id]

    def _provider_call(self, id: str) -> tuple[str, str]:
        if id not in self._provider_calls:
            raise InvalidStreamEvent(f"provider tool call {id!r} was never begun")
        return self._provider_calls[id]

    def _continuity(self, data: Json | None) -> Continuity | None:
        return None if data is None else Continuity(self._provider, read_only(well_formed_data(data)))
