"""The one builder of a response's message, whole or partial, from its events."""

from dataclasses import replace
from typing import Any

from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted, GolatoError
from golato_rx.values.messages import (
    AssistantMessage,
    Citation,
    Part,
    ProviderToolCall,
    StopReason,
    Text,
    Thinking,
    ToolCall,
)
from golato_rx.values.usage import Usage

# A part that has just begun is one of these very objects. If it still is at the end, the message leaves it out.
_NO_TEXT, _NO_THINKING = Text(""), Thinking()


class Draft:
    """A response under way. A part consists of its deltas until its end event comes, whose text then replaces them."""

    __slots__ = ("_calls", "_open_at", "_pieces", "_provider_calls", "_sources", "parts", "start")

    def __init__(self, start: ev.StepStart) -> None:
        self.start = start
        self.parts: list[Any] = []
        self._pieces: dict[int, dict[str, list[Any]]] = {}  # The deltas of each open part, by position and field.
        self._open_at: int | None = None  # The position of the open text or thinking part.
        self._calls: dict[str, int] = {}  # The positions of the calls that have not ended, by id.
        self._provider_calls: dict[str, int] = {}  # The positions of all the provider's own calls, by id.
        self._sources: list[Citation] = []

    @property
    def has_content(self) -> bool:
        return bool(self.parts or self._sources)

    def add(self, event: ev.Event) -> list[str] | None:
        """Take a part event. For a delta, give the list to which the caller may add the texts that continue it."""
        if type(event) is ev.TextDelta:
            return self._add_piece(self._open_part(_NO_TEXT), "text", event.delta)
        if type(event) is ev.TextStart:
            self._open_at = self._append(_NO_TEXT)
        elif type(event) is ev.TextEnd:
            citations = self._pieces.pop(at := self._open_part(_NO_TEXT), {}).get("citations", ())
            self.parts[at], self._open_at = Text(event.final, tuple(citations), event.continuity), None
        elif type(event) is ev.ToolArgsDelta and event.id in self._calls:
            return self._add_piece(self._calls[event.id], "raw_arguments", event.delta)
        elif type(event) is ev.ToolRequest:
            self._calls[event.id] = self._append(ToolCall(event.id, event.name, None))
        elif type(event) is ev.ToolCallEnd:
            call = event.call
            at = self._calls.pop(call.id) if call.id in self._calls else self._append(call)
            self.parts[at] = call
            self._pieces.pop(at, None)
        elif type(event) is ev.ThinkingRawDelta:
            return self._add_piece(self._open_part(_NO_THINKING), "raw", event.delta)
        elif type(event) is ev.ThinkingSummaryDelta:
            return self._add_piece(self._open_part(_NO_THINKING), "summary", event.delta)
        elif type(event) is ev.ThinkingStart:
            self._open_at = self._append(Thinking(continuity=event.continuity) if event.continuity else _NO_THINKING)
        elif type(event) is ev.ThinkingUpdate:
            at = self._open_part(_NO_THINKING)
            self.parts[at] = Thinking(continuity=event.continuity)
        elif type(event) is ev.ThinkingEnd:
            self._pieces.pop(at := self._open_part(_NO_THINKING), None)
            self.parts[at], self._open_at = Thinking(event.raw, event.summary, self.parts[at].continuity), None
        elif type(event) is ev.TextCitation:
            self._add_piece(self._open_part(_NO_TEXT), "citations", event.citation)
        elif type(event) is ev.Citations:
            self._sources += event.citations
        elif type(event) is ev.ProviderToolStart:
            self._provider_calls[event.id] = self._append(ProviderToolCall(event.id, event.name))
        elif type(event) is ev.ProviderToolInput:
            self._update_provider_call(event, input=event.input)
        elif type(event) is ev.ProviderToolComplete:
            self._update_provider_call(event, output=event.output, error=None)
        elif type(event) is ev.ProviderToolError:
            self._update_provider_call(event, output=event.output, error=str(event.error))
        return None

    def message(self, stop_reason: StopReason, usage: Usage | None, **facts: Any) -> AssistantMessage:
        """Build the message so far. `facts` are further fields of an `AssistantMessage`."""
        parts: list[Part] = self.parts.copy()
        for at, fields in self._pieces.items():
            joined: dict[str, Any] = {
                name: tuple(pieces) if name == "citations" else "".join(pieces) for name, pieces in fields.items()
            }
            parts[at] = replace(parts[at], **joined)
        filled = tuple([part for part in parts if part is not _NO_TEXT and part is not _NO_THINKING])
        start = self.start
        return AssistantMessage(
            filled, start.id, start.model, stop_reason, usage, sources=tuple(self._sources), **facts
        )

    def partial(self, error: GolatoError, usage: Usage | None, **facts: Any) -> AssistantMessage:
        """Build the message of a response that `error` has cut short."""
        return self.message("aborted" if isinstance(error, Aborted) else "error", usage, error=str(error), **facts)

    def _append(self, part: Part) -> int:
        self.parts.append(part)
        return len(self.parts) - 1

    def _open_part(self, empty: Text | Thinking) -> int:
        """Give the position of the open part of that kind. A hand-written model may leave out its start event."""
        if self._open_at is None or type(self.parts[self._open_at]) is not type(empty):
            self._open_at = self._append(empty)
        return self._open_at

    def _add_piece(self, at: int, field: str, piece: object) -> list[Any]:
        """Add to one field of the part at that position, and give that field's pieces."""
        pieces = self._pieces.setdefault(at, {}).setdefault(field, [])
        pieces.append(piece)
        return pieces

    def _update_provider_call(
        self, event: ev.ProviderToolInput | ev.ProviderToolComplete | ev.ProviderToolError, **changes: Any
    ) -> None:
        if (at := self._provider_calls.get(event.id)) is not None:
            self.parts[at] = replace(
                self.parts[at], continuity=event.continuity or self.parts[at].continuity, **changes
            )
