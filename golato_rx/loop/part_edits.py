"""Finding edits of a response's part events that its message lacks, and that the run would therefore lose."""

from collections.abc import Callable, Sequence
from typing import Any

from golato_rx.values import events as ev
from golato_rx.values.messages import AssistantMessage, Text, Thinking

# What each kind of part event tells of, and how to read that from a message.
_SUBJECTS: list[tuple[str, Callable[[AssistantMessage], object], tuple[type, ...]]] = [
    ("text", lambda message: [part.text for part in message.parts if isinstance(part, Text)], (ev.TextEnd,)),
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


def are_deltas_of(deltas: Sequence[str], events: Sequence[ev.Event]) -> bool:
    """Whether `deltas` are all, or some, of the pieces of what the end events among `events` say."""
    whole, shown = "".join(map(_said_by, events)), "".join(deltas)
    if shown == whole or len(shown) > len(whole):
        return shown == whole
    at = 0
    for delta in deltas:
        found = whole.find(delta, at)
        found = whole.find(delta) if found < 0 else found  # Those of several calls may take turns.
        if found < 0 or not delta:
            return False
        at = found + len(delta)
    return True


def _said_by(event: ev.Event) -> str:
    if type(event) is ev.TextEnd:
        return event.final
    if type(event) is ev.ThinkingEnd:
        return (event.raw or "") + (event.summary or "")
    return event.call.raw_arguments if type(event) is ev.ToolCallEnd else ""
