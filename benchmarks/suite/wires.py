"""A reply as each provider sends it. Only the chat wire carries tool calls here."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from suite.case import MODELS, Wire
from suite.replies import Reply

_ID = "B9MHDbslfkBeAs8l4bebGdFOJ6PeG"
_CREATED = 1_760_000_000
_INPUT_TOKENS = 25
_CHAT = {
    "id": f"chatcmpl-{_ID}",
    "created": _CREATED,
    "model": MODELS["chat"],
    "service_tier": "default",
    "system_fingerprint": "fp_6f2eabb9a5",
}
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def _data(event: object) -> str:
    return f"data: {_encode(event)}\n\n"


def _named(name: str, **fields: Any) -> str:
    return f"event: {name}\n{_data({'type': name, **fields})}"


def _chat_usage(reply: Reply) -> dict[str, Any]:
    output = len(reply.text) + sum(map(len, reply.calls))
    return {
        "prompt_tokens": _INPUT_TOKENS,
        "completion_tokens": output,
        "total_tokens": _INPUT_TOKENS + output,
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }


def _call(reply: Reply, index: int, arguments: str) -> dict[str, Any]:
    function = {"name": reply.tool, "arguments": arguments}
    return {"id": f"call_{reply.step + index:024}", "type": "function", "function": function}


def _finish_reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "stop"


def unstreamed_chat(reply: Reply) -> str:
    message: dict[str, Any] = {"role": "assistant", "content": "".join(reply.text) or None, "refusal": None}
    if reply.calls:
        message["tool_calls"] = [_call(reply, index, "".join(deltas)) for index, deltas in enumerate(reply.calls)]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(reply)}
    return _encode({**_CHAT, "object": "chat.completion", "choices": [choice], "usage": _chat_usage(reply)})


def _chat(reply: Reply) -> Iterator[str]:
    head = {**_CHAT, "object": "chat.completion.chunk"}

    def chunk(finish: str | None = None, **delta: Any) -> str:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return _data({**head, "choices": [choice], "usage": None})

    yield chunk(role="assistant", content="" if reply.text else None, refusal=None)
    yield from (chunk(content=delta) for delta in reply.text)
    for index, deltas in enumerate(reply.calls):
        yield chunk(tool_calls=[{"index": index, **_call(reply, index, "")}])
        yield from (chunk(tool_calls=[{"index": index, "function": {"arguments": delta}}]) for delta in deltas)
    yield chunk(_finish_reason(reply))
    yield _data({**head, "choices": [], "usage": _chat_usage(reply)})
    yield "data: [DONE]\n\n"


def _responses(reply: Reply) -> Iterator[str]:
    text = "".join(reply.text)
    at = {"item_id": f"msg_{_ID}", "output_index": 0, "content_index": 0}
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": ""}
    item = {"id": at["item_id"], "type": "message", "status": "in_progress", "role": "assistant", "content": []}
    done = {**item, "status": "completed", "content": [{**part, "text": text}]}
    response = {
        "id": f"resp_{_ID}",
        "object": "response",
        "created_at": _CREATED,
        "model": MODELS["responses"],
        "status": "in_progress",
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    usage = {
        "input_tokens": _INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": len(reply.text),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": _INPUT_TOKENS + len(reply.text),
    }
    events: list[tuple[str, dict[str, Any]]] = [
        ("created", {"response": response}),
        ("in_progress", {"response": response}),
        ("output_item.added", {"output_index": 0, "item": item}),
        ("content_part.added", {**at, "part": part}),
        *(("output_text.delta", {**at, "delta": delta, "logprobs": []}) for delta in reply.text),
        ("output_text.done", {**at, "text": text, "logprobs": []}),
        ("content_part.done", {**at, "part": {**part, "text": text}}),
        ("output_item.done", {"output_index": 0, "item": done}),
        ("completed", {"response": {**response, "status": "completed", "output": [done], "usage": usage}}),
    ]
    for number, (name, fields) in enumerate(events):
        yield _named(f"response.{name}", sequence_number=number, **fields)


def _anthropic(reply: Reply) -> Iterator[str]:
    usage = {"input_tokens": _INPUT_TOKENS, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    message = {"id": f"msg_{_ID}", "type": "message", "role": "assistant", "model": MODELS["anthropic"], "content": []}
    yield _named("message_start", message={**message, "stop_reason": None, "usage": {**usage, "output_tokens": 1}})
    yield _named("content_block_start", index=0, content_block={"type": "text", "text": ""})
    yield _named("ping")
    for delta in reply.text:
        yield _named("content_block_delta", index=0, delta={"type": "text_delta", "text": delta})
    yield _named("content_block_stop", index=0)
    ending = {"stop_reason": "end_turn", "stop_sequence": None}
    yield _named("message_delta", delta=ending, usage={**usage, "output_tokens": len(reply.text)})
    yield _named("message_stop")


def _gemini(reply: Reply) -> Iterator[str]:
    for number, delta in enumerate(reply.text, 1):
        candidate = {"content": {"parts": [{"text": delta}], "role": "model"}, "index": 0}
        if number == len(reply.text):
            candidate["finishReason"] = "STOP"
        usage = {
            "promptTokenCount": _INPUT_TOKENS,
            "candidatesTokenCount": number,
            "totalTokenCount": _INPUT_TOKENS + number,
            "promptTokensDetails": [{"modality": "TEXT", "tokenCount": _INPUT_TOKENS}],
        }
        event = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": MODELS["gemini"], "responseId": _ID}
        yield _data(event).replace("\n", "\r\n")


STREAMS: dict[Wire, Callable[[Reply], Iterator[str]]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
