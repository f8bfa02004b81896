"""Making any history sendable: every call has one result, directly after it, and no id is used twice."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from golato_rx.values.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
    not_run,
)


def repaired(messages: Sequence[Message]) -> list[Message]:
    """The messages with their calls and results paired. Those that need no repair stay the same objects."""
    output: list[Message] = []
    seen: set[str] = set()
    position, count = 0, len(messages)
    while position < count:
        end = position + 1
        while end < count and type(messages[end]) is ToolMessage:
            end += 1
        first = messages[position]
        if end == position + 1 and type(first) is UserMessage:
            output.append(first)
        elif _is_paired(ids := ids_in(first), messages, position, end) and seen.isdisjoint(ids):
            seen.update(ids)
            output += messages[position:end]
        else:
            output += _repair_turn(messages[position:end], seen)
        position = end
    return output


def ids_in(message: Message) -> tuple[str, ...]:
    """The ids of a message's calls or results."""
    return message.derived("ids", _ids)


def short_id(text: str) -> str:
    """Nine alphanumerics, which every provider takes as a call id."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:9]


def _ids(message: Message) -> tuple[str, ...]:
    if isinstance(message, AssistantMessage):
        return tuple([call.id for call in message.tool_calls])
    return tuple([result.call_id for result in message.results]) if isinstance(message, ToolMessage) else ()


def _is_paired(ids: tuple[str, ...], messages: Sequence[Message], start: int, end: int) -> bool:
    if type(messages[start]) is ToolMessage or end - start != (2 if ids else 1):
        return False
    return not ids or (ids == ids_in(messages[start + 1]) and len(set(ids)) == len(ids) and "" not in ids)


def _repair_turn(turn: Sequence[Message], seen: set[str]) -> list[Message]:
    """One message and the tool messages that follow it."""
    unclaimed: dict[str, list[ToolResult]] = {}
    for message in turn:
        for result in message.results if isinstance(message, ToolMessage) else ():
            unclaimed.setdefault(result.call_id, []).append(result)

    first, output = turn[0], list[Message]()
    if isinstance(first, AssistantMessage) and first.tool_calls:
        parts, results = list(first.parts), []
        for index, call in enumerate(parts):
            if isinstance(call, ToolCall):
                result = unclaimed[call.id].pop(0) if unclaimed.get(call.id) else not_run(call)
                id = call.id
                while not id or id in seen:
                    id = short_id(f"{id}:{len(seen)}")
                seen.add(id)
                parts[index] = replace(call, id=id)
                results.append(replace(result, call_id=id))
        output += [replace(first, parts=tuple(parts)), ToolMessage(tuple(results))]
    elif not isinstance(first, ToolMessage):
        output.append(first)
    # Providers refuse a result without its call, as when a history was trimmed. What it says is kept as text.
    for orphan in (result for results in unclaimed.values() for result in results):
        output.append(UserMessage((f"Result of the tool {orphan.name}:", *orphan.parts)))
    return output
