"""Writes one response as chunks."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from pydantic_core import to_jsonable_python

from golato_rx.integrations.ai_sdk.frames import RESET_STEP, delta_frames, frame
from golato_rx.integrations.ai_sdk.settings import WriterSettings
from golato_rx.integrations.ai_sdk.signing import STEP_KIND, as_in_browser
from golato_rx.values import events as ev
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import (
    AssistantMessage,
    Citation,
    Continuity,
    Part,
    ProviderToolCall,
    Text,
    Thinking,
    ToolCall,
    new_id,
    not_offered,
)

Send = Callable[[str], None]

_LONG_NUMBER = re.compile(r"\d{16}")  # JavaScript may print it with other digits, even if it holds it exactly.


class _OpenPart:
    """A text or reasoning part that the client has open."""

    def __init__(self, kind: str, send: Send) -> None:
        self.kind, self._id, self._send = kind, new_id(kind), send
        self._frame = delta_frames(f"{kind}-delta", id=self._id, delta="")
        self._deltas: list[str] = []
        send(frame(f"{kind}-start", id=self._id))

    @property
    def shown(self) -> str:
        return "".join(self._deltas)

    def write(self, delta: str) -> None:
        self._deltas.append(delta)
        self._send(self._frame(delta))

    def catch_up(self, final: str) -> None:
        if final.startswith(shown := self.shown) and final != shown:
            self.write(final[len(shown) :])

    def end(self, seal: Json | None = None) -> None:
        self._send(frame(f"{self.kind}-end", id=self._id, providerMetadata=seal))


class ResponseWriter:
    """Writes the parts of one response, and remembers what the client holds of them.

    `missed_start` says that the events began in the middle of the response, so that the client may lack some parts.
    """

    def __init__(self, send: Send, settings: WriterSettings, model: str, missed_start: bool = False) -> None:
        self._emit = send
        self._signer, self._browser_tools = settings.signer, settings.browser_tools
        self._model = model
        self._missed_start = missed_start
        self._forget()

    def _forget(self) -> None:
        self._is_blank = True
        self.calls: dict[str, ToolCall] = {}
        self._texts: list[_OpenPart] = []  # They stay open, since only the whole message has their continuity.
        self._reasoning: _OpenPart | None = None
        self._continuity: Continuity | None = None
        self._argument_frames: dict[str, Callable[[str], str]] = {}
        self._provider_calls: dict[str, ProviderToolCall] = {}
        self._sources: set[str] = set()

    def add(self, event: ev.Event) -> None:
        match event:
            case ev.TextDelta():
                self._text().write(event.delta)
            case ev.ThinkingRawDelta() | ev.ThinkingSummaryDelta():
                self._thinking().write(event.delta)
            case ev.ToolArgsDelta() if event.id in self._argument_frames:
                self._send(self._argument_frames[event.id](event.delta))
            case ev.TextStart():
                self._texts.append(_OpenPart("text", self._send))
            case ev.TextEnd():
                self._text().catch_up(event.final)
            case ev.ThinkingStart() | ev.ThinkingUpdate():
                self._thinking()
                self._continuity = event.continuity or self._continuity
            case ev.ThinkingEnd():
                self._end_thinking(Thinking(event.raw, event.summary, self._continuity))
            case ev.ToolRequest(id=id):
                self.calls[id] = ToolCall(id, event.name, None)
                self._argument_frames[id] = delta_frames("tool-input-delta", toolCallId=id, inputTextDelta="")
                self._send(frame("tool-input-start", toolCallId=id, toolName=event.name))
            case ev.ToolCallEnd():
                self._call(event.call)
            case ev.ProviderToolStart(id=id):
                self._provider_calls[id] = ProviderToolCall(id, event.name)
                self._send(frame("tool-input-start", toolCallId=id, toolName=event.name, providerExecuted=True))
            case ev.ProviderToolInput():
                self._provider_input(ProviderToolCall(event.id, event.name, event.input))
            case ev.ProviderToolComplete(id=id) if id in self._provider_calls:
                self._provider_result(replace(self._provider_calls[id], output=event.output or ""))
            case ev.ProviderToolError(id=id) if id in self._provider_calls:
                self._provider_result(replace(self._provider_calls[id], error=""))
            case ev.TextCitation():
                self._cite([event.citation])
            case ev.Citations():
                self._cite(event.citations)

    def discard(self, next_model: str | None = None) -> None:
        self._model, self._missed_start = next_model or self._model, False
        if not self._is_blank:
            self._emit(RESET_STEP)
        self._forget()

    def complete(self, message: AssistantMessage) -> None:
        texts = [part for part in message.parts if isinstance(part, Text)]
        shown = [block.shown for block in self._texts]
        is_shown = shown == [part.text for part in texts] and tuple(self.calls.values()) == message.tool_calls
        self._model = message.model
        if not is_shown or (self._missed_start and len(texts) < len(message.parts)):
            self._redraw(message)
        for block, text in zip(self._texts, texts, strict=True):
            self._end(block, replace(text, citations=()))
        self._texts = []
        for call in message.provider_tool_calls:
            if call.continuity:
                known = self._provider_calls.get(call.id, call)
                self._provider_input(call)
                self._provider_result(known)
        self._cite(message.citations)
        if message.continuity or message.stop_reason == "pause":
            whole = AssistantMessage(id=message.id, stop_reason=message.stop_reason, continuity=message.continuity)
            if seal := self._signer.seal(replace(whole, model=message.model), STEP_KIND):
                self._send(frame("custom", kind=STEP_KIND, providerMetadata=seal))
        self._end_blocks()

    def abandon(self) -> None:
        """End what a failure left open, or the client would show it as under way for ever."""
        self._end_blocks()
        for call in list(self._provider_calls.values()):
            if call.output is None and call.error is None:
                self._provider_result(replace(call, error=""))

    def _end_blocks(self) -> None:
        for block in [*self._texts, *([self._reasoning] if self._reasoning else [])]:
            block.end()
        self._texts, self._reasoning = [], None

    def _end(self, block: _OpenPart, part: Text | Thinking) -> None:
        block.end(self._seal(part, block.kind, block.shown) if part.continuity else None)

    def _seal(self, part: Part, *shown: object) -> Json | None:
        """Seal a part with the model's name, since continuity goes back only to the model that made it."""
        return self._signer.seal(AssistantMessage((part,), id="", model=self._model), *shown)

    def _redraw(self, message: AssistantMessage) -> None:
        """Send the whole message again, where the deltas differed from it. Only a reset can change a sent part."""
        self.discard()
        for part in message.parts:
            if isinstance(part, Text):
                self.add(ev.TextStart())
                self.add(ev.TextEnd(part.text))
            elif isinstance(part, Thinking):
                self._end_thinking(part)
            elif isinstance(part, ToolCall):
                self._call(part)
            else:
                self._provider_input(part)
                # Only a response that paused can leave a tool running, and a search prints nothing.
                self._provider_result(
                    part if message.stop_reason == "pause" else replace(part, output=part.output or "")
                )

    def _send(self, frame: str) -> None:
        self._is_blank = False
        self._emit(frame)

    def _text(self) -> _OpenPart:
        if not self._texts:
            self._texts.append(_OpenPart("text", self._send))
        return self._texts[-1]

    def _thinking(self) -> _OpenPart:
        self._reasoning = self._reasoning or _OpenPart("reasoning", self._send)
        return self._reasoning

    def _end_thinking(self, part: Thinking) -> None:
        block = self._thinking()
        block.catch_up(part.text)
        self._end(block, part)
        self._reasoning = self._continuity = None

    def _call(self, call: ToolCall) -> None:
        self.calls[call.id] = call
        survives = call.arguments is None or (
            dumps(as_in_browser(call.arguments)).decode() == call.raw_arguments
            and not _LONG_NUMBER.search(call.raw_arguments)
        )
        shown = call.raw_arguments if call.arguments is None else call.arguments
        self._input(call, shown, is_sealed=call.continuity is not None or not survives or not call.offered)

    def _provider_input(self, call: ProviderToolCall) -> None:
        self._provider_calls[call.id] = call
        self._input(call, {} if call.input is None else call.input, is_sealed=call.continuity is not None)

    def _input(self, call: ToolCall | ProviderToolCall, shown: object, is_sealed: bool) -> None:
        shown = to_jsonable_python(shown, inf_nan_mode="null")
        seal = self._seal(call, call.type, call.id, call.name, shown) if is_sealed else None
        # A browser's tool is the server's until it waits, or the client would run it before its approval.
        is_servers = isinstance(call, ProviderToolCall) or call.name in self._browser_tools
        fields: Json = {"providerExecuted": is_servers or None, "providerMetadata": seal}
        kind = "tool-input-available"
        if isinstance(call, ToolCall) and not call.offered:  # The client would hand an available call to its own tools.
            kind, fields = "tool-input-error", fields | {"errorText": not_offered(call).text}
        self._send(frame(kind, toolCallId=call.id, toolName=call.name, input=shown, **fields))

    def _provider_result(self, call: ProviderToolCall) -> None:
        self._provider_calls[call.id] = call
        if call.error is not None:
            self._send(frame("tool-output-error", toolCallId=call.id, errorText="The provider's tool failed."))
        elif call.output is not None:
            self._send(frame("tool-output-available", toolCallId=call.id, output=call.output))

    def _cite(self, citations: Iterable[Citation]) -> None:
        for each in citations:
            if (key := each.url or each.title) and key not in self._sources:
                self._sources.add(key)
                kind, media_type = ("source-url", None) if each.url else ("source-document", "text/plain")
                self._send(
                    frame(kind, sourceId=new_id("source"), url=each.url or None, title=each.title, mediaType=media_type)
                )
