"""Answers Chat Completions requests with a model, as the server's side of that wire."""

import asyncio
import base64
import socket
from concurrent.futures import Future
from typing import Any

from aiohttp import web

from golato_rx.models.model import Model
from golato_rx.reactive.iterate import iterate
from golato_rx.values import errors
from golato_rx.values import events as ev
from golato_rx.values.files import File
from golato_rx.values.jsontext import WRONG_SHAPE, Json, dumps, loads, read_arguments
from golato_rx.values.messages import AssistantMessage, Content, Message, Text, ToolCall, ToolMessage, ToolResult, user
from golato_rx.values.request import Named, Options, Request, ToolDefinition
from golato_rx.values.usage import Usage
from golato_rx.wires.shared.encoding import present

_FAILURES: dict[type, tuple[int, str]] = {
    errors.AuthenticationFailed: (401, "invalid_api_key"),
    errors.QuotaExceeded: (429, "insufficient_quota"),
    errors.RateLimited: (429, "rate_limit_exceeded"),
    errors.ContextOverflow: (400, "context_length_exceeded"),
}


async def serve_until(stop: Future[None], model: Model, listener: socket.socket) -> None:
    async def handle(http: web.BaseRequest) -> web.StreamResponse:
        if http.method != "POST" or not http.path.endswith("/chat/completions"):
            return _error_response(errors.BadRequest("only POST /v1/chat/completions is served", status=404))
        try:
            body = loads(await http.content.read())
            request = _request(body)
        except WRONG_SHAPE as error:
            return _error_response(errors.BadRequest(f"not a chat request: {error!r}"))
        head = {"id": "chatcmpl-golato", "created": 0, "model": body.get("model")}
        if body.get("stream"):
            return await _streamed(http, model, request, head | {"object": "chat.completion.chunk"})
        return await _whole(model, request, head | {"object": "chat.completion"})

    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.05)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
    await asyncio.wrap_future(stop)
    await runner.cleanup()


async def _whole(model: Model, request: Request, head: Json) -> web.Response:
    try:
        [answer] = [event.message async for event in iterate(model(request)) if isinstance(event, ev.StepComplete)]
    except Exception as error:
        return _error_response(error)
    more = {"reasoning_content": answer.thinking or None, "tool_calls": [*map(_call_json, answer.tool_calls)] or None}
    message = {"role": "assistant", "content": answer.text or None, **present(more)}
    choice = {"index": 0, "message": message, "finish_reason": answer.stop_reason, **_logprobs(answer)}
    body = head | {"choices": [choice], "usage": answer.usage and _usage(answer.usage)}
    return web.Response(body=dumps(body), content_type="application/json")


async def _streamed(http: web.BaseRequest, model: Model, request: Request, head: Json) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    calls: dict[str, int] = {}
    try:
        async with iterate(model(request)) as events:
            async for event in events:
                if not isinstance(event, ev.Failed | ev.AttemptDiscarded | ev.ReportEvent):
                    await response.prepare(http)
                if chunk := _chunk(event, calls):
                    await response.write(b"data: %b\n\n" % dumps(head | chunk))
        await response.write(b"data: [DONE]\n\n")
    except ConnectionError:
        pass
    except Exception as error:
        if not response.prepared:
            return _error_response(error)
        await response.write(f"data: {_error_response(error).text}\n\n".encode())
    return response


def _chunk(event: ev.StepEvent, calls: dict[str, int]) -> Json | None:
    delta: Json = {}
    match event:
        case ev.StepStart():
            delta = {"role": "assistant"}
        case ev.TextDelta():
            delta = {"content": event.delta}
        case ev.ThinkingRawDelta() | ev.ThinkingSummaryDelta():
            delta = {"reasoning_content": event.delta}
        case ev.ToolCallEnd(call=call):
            delta = {"tool_calls": [{"index": calls.setdefault(call.id, len(calls)), **_call_json(call)}]}
        case ev.StepComplete(message=message):
            choice = {"index": 0, "delta": {}, "finish_reason": message.stop_reason, **_logprobs(message)}
            return {"choices": [choice], "usage": message.usage and _usage(message.usage)}
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} if delta else None


def _logprobs(message: AssistantMessage) -> Json:
    content = [
        {"token": token.decode(errors="replace"), "logprob": logprob, "bytes": list(token), "top_logprobs": []}
        for token, logprob in (message.logprobs.tokens(message.text) if message.logprobs else ())
    ]
    return {"logprobs": {"content": content}} if content else {}


def _call_json(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.raw_arguments}}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cached_input_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _error_response(error: Exception) -> web.Response:
    otherwise = (500, "server_error") if getattr(error, "retryable", False) else (400, "invalid_request_error")
    status, code = _FAILURES.get(type(error), otherwise)
    wait = getattr(error, "retry_after", None)
    return web.Response(
        status=getattr(error, "status", None) or status,
        body=dumps({"error": {"message": str(error), "code": code}}),
        headers={"content-type": "application/json"} | ({} if wait is None else {"retry-after": str(wait)}),
    )


def _request(body: Json) -> Request:
    system, messages, names = None, list[Message](), dict[str, str]()
    for item in body["messages"]:
        if item["role"] in ("system", "developer"):
            system = user(*_contents(item["content"])).text
        elif item["role"] == "user":
            messages.append(user(*_contents(item["content"])))
        elif item["role"] == "assistant":
            calls = [_call(each["id"], **each["function"]) for each in item.get("tool_calls") or ()]
            names |= {call.id: call.name for call in calls}
            texts = [Text(user(*_contents(item["content"])).text)] if item.get("content") else []
            messages.append(AssistantMessage((*texts, *calls), stop_reason="tool_calls" if calls else "stop"))
        else:
            result = ToolResult(
                item["tool_call_id"], names[item["tool_call_id"]], user(*_contents(item["content"])).text
            )
            earlier = messages.pop() if isinstance(messages[-1], ToolMessage) else None
            messages.append(ToolMessage((*earlier.results, result) if isinstance(earlier, ToolMessage) else (result,)))
    functions = [each["function"] for each in body.get("tools") or ()]
    tools = [
        ToolDefinition(each["name"], each.get("description", ""), each.get("parameters", {})) for each in functions
    ]
    return Request(messages, system, tools, options=_options(body))


def _call(id: str, name: str, arguments: str) -> ToolCall:
    return ToolCall(id, name, read_arguments(arguments), arguments)


def _contents(content: str | list[Json]) -> list[Content]:
    return (
        [content] if isinstance(content, str) else [part["text"] if "text" in part else _file(part) for part in content]
    )


def _file(part: Json) -> File:
    url: str = part["image_url"]["url"] if "image_url" in part else part["file"]["file_data"]
    if not url.startswith("data:"):
        return File.from_url(url, "image/*")
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return File.from_bytes(base64.b64decode(data), media_type)


def _options(body: Json) -> Options:
    choice: Any = body.get("tool_choice")
    effort: Any = body.get("reasoning_effort")
    return Options(
        **{name: body.get(name) for name in ("temperature", "top_p", "stop", "parallel_tool_calls", "logprobs")},
        max_output_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
        thinking="off" if effort == "none" else effort,
        tool_choice=Named(choice["function"]["name"]) if isinstance(choice, dict) else choice,
    )
