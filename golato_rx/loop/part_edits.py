"""Finding edits of a response's part events that its message lacks, and that the run would therefore lose."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from golato_rx.state.as_written import AsWritten
from golato_rx.values import events as ev
from golato_rx.values.messages import AssistantMessage, Text, Thinking, ToolCall

Deltas = Mapping[type, list[str]]  # The texts of a response's deltas, by their class.

_SPELLED_BY: dict[type, tuple[type, str]] = {
    ev.TextDelta: (Text, "text"),
    ev.ThinkingRawDelta: (Thinking, "raw"),
    ev.ThinkingSummaryDelta: (Thinking, "summary"),
    ev.ToolArgsDelta: (ToolCall, "raw_arguments"),
}

# What each kind of part event tells of, and how to read that from a message.
_SUBJECTS: list[tuple[str, Callable[[AssistantMessage], object], tuple[type, ...]]] = [
    (
        "text",
        lambda message: [part.text for part in message.parts if isinstance(part, Text)],
        (ev.TextDelta, ev.TextEnd),
    ),
    (
        "thinking",
        lambda message: [part for part in message.parts if isinstance(part, Thinking)],
        (ev.ThinkingStart, ev.ThinkingRawDelta, ev.ThinkingSummaryDelta, ev.ThinkingUpdate, ev.ThinkingEnd),
    ),
    ("tool calls", lambda message: message.tool_calls, (ev.ToolRequest, ev.ToolArgsDelta, ev.ToolCallEnd)),
    ("citations", lambda message: message.citations, (ev.TextCitation, ev.Citations)),
    (
        "provider tools",
        lambda message: message.provider_tool_calls,
        (ev.ProviderToolStart, ev.ProviderToolInput, ev.ProviderToolComplete, ev.ProviderToolError),
    ),
]


def lost_edit(
    given: Sequence[ev.Event], shown: Sequence[ev.Event], given_message: AssistantMessage, message: AssistantMessage
) -> str | None:
    """Name what was edited on the way from the `given` events to the `shown` ones, and not in the message."""
    if given == shown:
        return None
    for subject, read, kinds in _SUBJECTS:
        if read(message) == read(given_message) and any(_is_edit(kind, given, shown) for kind in kinds):
            return subject
    return None


def _is_edit(kind: type, all_given: Sequence[Any], all_shown: Sequence[Any]) -> bool:
    """Leaving events out, or joining deltas, only changes what is displayed. But a dropped call would still run."""
    given: list[Any] = [each for each in all_given if type(each) is kind]
    shown: list[Any] = [each for each in all_shown if type(each) is kind]
    if kind is ev.ToolCallEnd:
        return shown != given
    if kind in ev.DELTA_EVENTS:
        given, shown = [each.delta for each in given], [each.delta for each in shown]
        if "".join(given) == "".join(shown):
            return False
    remaining = iter(given)
    return not all(each in remaining for each in shown)


def lost_delta_edit(written: AsWritten, shown: Deltas, message: AssistantMessage) -> str | None:
    """Name what was edited on the way from a `Reply`'s deltas to the `shown` ones, and not in the message."""
    for kind, deltas in shown.items():
        if deltas == (given := written.deltas.get(kind, [])):
            continue
        subject, read = next((subject, read) for subject, read, kinds in _SUBJECTS if kind in kinds)
        is_regrouped = "".join(deltas) in ("".join(given), _spelled(kind, message))
        if read(message) == read(written.message) and not is_regrouped and not _are_pieces(deltas, given):
            return subject
    return None


def contradiction(events: Sequence[ev.Event], message: AssistantMessage) -> str | None:
    """Name an event that says what the message does not. This is for a response whose original events are unknown.

    Deltas are not compared: they are for display, and a model may correct them in its end events.
    """
    return next((type(each).__name__ for each in events if not _is_in(each, message)), None)


def _is_in(event: ev.Event, message: AssistantMessage) -> bool:
    match event:
        case ev.TextEnd():
            return event.final in _spelled(ev.TextDelta, message)
        case ev.ThinkingEnd():
            texts = (event.raw, ev.ThinkingRawDelta), (event.summary, ev.ThinkingSummaryDelta)
            return all((text or "") in _spelled(kind, message) for text, kind in texts)
        case ev.ToolRequest():
            return any(each.name == event.name for each in message.tool_calls)
        case ev.ToolCallEnd(call=call):
            return any((each.name, each.arguments) == (call.name, call.arguments) for each in message.tool_calls)
        case ev.TextCitation():
            return event.citation in message.citations
        case ev.Citations():
            return all(each in message.citations for each in event.citations)
        case ev.ProviderToolInput():
            return any(each.input == event.input for each in message.provider_tool_calls)
        case ev.ProviderToolComplete() | ev.ProviderToolError():
            return any(each.output == event.output for each in message.provider_tool_calls)
    return True


def _spelled(kind: type, message: AssistantMessage) -> str:
    """Give all that the deltas of one class would spell for this message."""
    part_class, field = _SPELLED_BY[kind]
    return "".join(getattr(part, field) or "" for part in message.parts if isinstance(part, part_class))


def _are_pieces(deltas: Sequence[str], given: Sequence[str]) -> bool:
    """Whether `deltas` stand in the `given` text in their order, each as one given piece or several."""
    text, edges, at = "".join(given), {0, *accumulate(map(len, given))}, 0
    for delta in deltas:
        at = text.find(delta, at)
        while at >= 0 and not (delta and at in edges and at + len(delta) in edges):
            at = text.find(delta, at + 1)
        if at < 0:
            return False
        at += len(delta)
    return True
