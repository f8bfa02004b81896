"""Messages as Anthropic's content blocks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from golato_rx.providers import encoding as enc
from golato_rx.providers.encoding import Target, present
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
    ToolResult,
    UserMessage,
)

_ID = re.compile(r"[A-Za-z0-9_-]{1,256}")


def encode_message(message: Message, target: Target) -> list[Json]:
    if isinstance(message, AssistantMessage):
        blocks = _assistant(message, target)
        # Thinking alone, as in a response that was cut, is no turn.
        is_turn = any(block["type"] not in ("thinking", "redacted_thinking") for block in blocks)
        return [{"role": "assistant", "content": blocks}] if is_turn else []
    if isinstance(message, UserMessage):
        blocks = _contents(message.parts, target)
    else:
        blocks = [_result(result, target) for result in message.results]
    return [{"role": "user", "content": blocks}] if blocks else []


def without_abandoned_tools(messages: Sequence[Message], target: Target) -> Sequence[Message]:
    """A server tool's use goes back only with its result, or while the turn that it belongs to still goes on."""
    if not any(
        type(each) is AssistantMessage and each.derived("provider tools", _has_provider_tools) for each in messages
    ):
        return messages
    output, answered, turn_goes_on = [], set(), True
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            turn_goes_on = turn_goes_on and message.stop_reason in ("pause", "tool_calls")
            answered |= {part.id for part in message.provider_tool_calls if "result" in target.own(part)}
            abandoned = [part for part in message.provider_tool_calls if part.id not in answered and target.own(part)]
            if abandoned and not turn_goes_on:
                message = replace(
                    message,
                    parts=tuple(
                        replace(part, continuity=None) if part in abandoned else part for part in message.parts
                    ),
                )
        elif isinstance(message, UserMessage):
            turn_goes_on = False
        output.append(message)
    return output[::-1]


def _has_provider_tools(message: AssistantMessage) -> bool:
    return bool(message.provider_tool_calls)


def _contents(parts: Iterable[Content], target: Target) -> list[Json]:
    return [_content(part, target) for part in enc.inlined(parts) if not isinstance(part, str) or part.strip()]


def _content(part: Content, target: Target) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type not in (*enc.IMAGE_TYPES, enc.PDF):
        raise target.refuse(repr(part), "it takes PNG, JPEG, GIF, WebP and PDF, and text that is not a URL")
    source = (
        {"type": "url", "url": part.url}
        if part.url
        else {"type": "base64", "media_type": part.media_type, "data": enc.base64_of(part)}
    )
    return (
        {"type": "image", "source": source}
        if part.is_image
        else present({"type": "document", "source": source, "title": part.name})
    )


def _result(result: ToolResult, target: Target) -> Json:
    blocks = _contents(result.parts, target)
    content = result.content if blocks and isinstance(result.content, str) else blocks
    return present(
        {
            "type": "tool_result",
            "tool_use_id": enc.fit_id(result.call_id, _ID),
            "content": content or ("Error" if result.is_error else None),
            "is_error": result.is_error or None,
        }
    )


def _assistant(message: AssistantMessage, target: Target) -> list[Json]:
    blocks: list[Json] = []
    results: dict[int, list[tuple[int, Json]]] = {}  # By the part that they came after.
    for position, part in enumerate(message.parts):
        own = target.own(part)
        if isinstance(part, ProviderToolCall) and "result" in own:
            due = min(position + own.get("parts_later", 0), len(message.parts) - 1)
            results.setdefault(due, []).append((own.get("order", 0), own["result"]))
        if block := _block(part, own):
            blocks.append(block)
        blocks += [result for _, result in sorted(results.pop(position, []), key=lambda each: each[0])]
    return blocks


def _block(part: Part, own: Json) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text, **own} if part.text.strip() else None
    if isinstance(part, ToolCall):
        call = {"id": enc.fit_id(part.id, _ID), "name": enc.fit_name(part.name), "input": part.arguments or {}}
        return {"type": "tool_use", **call, **own}
    if isinstance(part, Thinking) and "signature" in own:
        return {"type": "thinking", "thinking": part.text, "signature": own["signature"]}
    return own.get("block")
