"""Writes messages as Anthropic's content blocks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from golato_rx.values.history import folded
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import (
    AssistantMessage,
    Content,
    Message,
    Part,
    ProviderToolCall,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from golato_rx.wires.shared import attachments
from golato_rx.wires.shared import encoding as enc
from golato_rx.wires.shared.encoding import Target, present
from golato_rx.wires.shared.inline import Inline

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_ID = re.compile(r"[A-Za-z0-9_-]{1,256}")
_THOUGHTS = ("thinking", "redacted_thinking")


def encode_message(message: Message, target: Target) -> list[Json]:
    if isinstance(message, AssistantMessage):
        role, blocks = "assistant", _assistant(message, target)
    elif isinstance(message, UserMessage):
        role, blocks = "user", _contents(message.parts, target)
    else:
        role, blocks = "user", _results(message, target)
    return [{"role": role, "content": blocks}] if blocks else []


def with_paired_server_tools(messages: Sequence[Message], target: Target) -> Sequence[Message]:
    """Leave out a server tool's use or result that lacks the other. Only an unfinished turn may hold a use alone."""
    if not folded(messages, "has provider tools", lambda has, more: has or any(map(_provider_tools, more)), False):
        return messages
    waiting: dict[str, tuple[int, int]] = {}
    unpaired: list[tuple[int, int]] = []
    for number, message in enumerate(messages):
        if type(message) is AssistantMessage:
            for position, call in message.derived("provider tools", _provider_tools):
                own = target.reading(message).own(call)
                if own and "result" not in own:
                    unpaired += [waiting[call.id]] if call.id in waiting else []
                    waiting[call.id] = number, position
                elif own and "block" not in own and not waiting.pop(call.id, None):
                    unpaired.append((number, position))
        if waiting and _ends_turn(message, target):
            unpaired += waiting.values()
            waiting.clear()

    if not unpaired:
        return messages
    output = list(messages)
    for number, position in unpaired:
        if isinstance(message := output[number], AssistantMessage):
            parts = list(message.parts)
            parts[position] = replace(parts[position], continuity=None)
            output[number] = replace(message, parts=tuple(parts), stop_reason="stop")
    return output


def _provider_tools(message: Message) -> list[tuple[int, ProviderToolCall]]:
    parts = message.parts if type(message) is AssistantMessage else ()
    return [(position, part) for position, part in enumerate(parts) if isinstance(part, ProviderToolCall)]


def _ends_turn(message: Message, target: Target) -> bool:
    if isinstance(message, AssistantMessage):
        return bool(message.parts) and not (message.tool_calls or target.paused(message))
    return isinstance(message, UserMessage)


def _contents(parts: Iterable[Content], target: Target) -> list[Json]:
    return [_content(part, target) for part in attachments.inlined(parts) if not isinstance(part, str) or part.strip()]


def _content(part: Content, target: Target) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type not in (*attachments.IMAGE_TYPES, attachments.PDF):
        raise target.refuse(repr(part), "it takes PNG, JPEG, GIF, WebP and PDF, and text that is not a URL")
    if part.url and target.service.name == "vertex":
        raise target.refuse(repr(part), "give the file's bytes, since it fetches no address")
    source = (
        {"type": "url", "url": part.url}
        if part.url
        else {"type": "base64", "media_type": part.media_type, "data": Inline(part)}
    )
    return (
        {"type": "image", "source": source}
        if part.is_image
        else present({"type": "document", "source": source, "title": part.name})
    )


def _results(message: ToolMessage, target: Target) -> list[Json]:
    results, afterwards = [], list[Json]()
    for result in message.results:
        id, blocks = enc.fit_id(result.call_id, _ID), _contents(result.parts, target)
        if result.is_error and (found := [block for block in blocks if block["type"] != "text"]):
            # An error's content must be text.
            blocks = [block for block in blocks if block["type"] == "text"]
            afterwards += [{"type": "text", "text": f"Files from the call {id} to {result.name}:"}, *found]
        content = result.content if blocks and isinstance(result.content, str) else blocks
        fields = {"content": content or ("Error" if result.is_error else None), "is_error": result.is_error or None}
        results.append({"type": "tool_result", "tool_use_id": id, **present(fields)})
    return results + afterwards


def _assistant(message: AssistantMessage, target: Target) -> list[Json]:
    blocks: list[Json] = []
    results: dict[int, list[tuple[int, Json]]] = {}  # Server tools' results, by the part that they came after.
    is_gap = False
    for position, part in enumerate(message.parts):
        own = target.own(part)
        if isinstance(part, ProviderToolCall) and "result" in own:
            due = min(position + own.get("parts_later", 0), len(message.parts) - 1)
            results.setdefault(due, []).append((own.get("order", 0), own["result"]))
        block = _block(part, own)
        # Thinking that now touches earlier thinking, because a block between them is gone, counts as tampered with.
        is_gap = not block or (is_gap and _is_thought(block) and any(map(_is_thought, blocks[-1:])))
        if block and not is_gap:
            blocks.append(block)
        blocks += [result for _, result in sorted(results.pop(position, []), key=lambda each: each[0])]
    while blocks and _is_thought(blocks[-1]):  # A turn cannot end on thinking, as one that was cut may.
        blocks.pop()
    return blocks


def _is_thought(block: Json) -> bool:
    return block["type"] in _THOUGHTS


def _block(part: Part, own: Json) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text, **own} if part.text.strip() else None
    if isinstance(part, ToolCall):
        call = {"id": enc.fit_id(part.id, _ID), "name": enc.fit_name(part.name, TOOL_NAME)}
        return {"type": "tool_use", **call, "input": part.arguments or {}, **own}
    if isinstance(part, Thinking) and "signature" in own:
        return {"type": "thinking", "thinking": part.text, "signature": own["signature"]}
    return own.get("block")
