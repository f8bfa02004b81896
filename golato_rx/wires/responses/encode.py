"""Writes a request as a Responses body. Nothing is stored at the provider, so each request has the whole history."""

import re

from golato_rx.values.history import repaired
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import (
    COMMENTARY,
    AssistantMessage,
    Content,
    Message,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from golato_rx.values.request import Named, Options, ProviderTool, Request, ToolDefinition
from golato_rx.wires.responses.containers import without_expired_containers
from golato_rx.wires.shared import attachments
from golato_rx.wires.shared import encoding as enc
from golato_rx.wires.shared.encoding import Encoded, Target, present
from golato_rx.wires.shared.inline import url_of
from golato_rx.wires.shared.openai_style import (
    add_system_and_marks,
    arguments_text,
    breakpoint_style,
    effort,
    json_schema,
    sampling,
)

_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_MARK_STYLE = breakpoint_style("input_text")
_PROVIDER_TOOLS: dict[str, Json] = {"code_execution": {"type": "code_interpreter", "container": {"type": "auto"}}}


def encode(request: Request, options: Options, target: Target) -> Encoded:
    if options.stop:
        raise target.refuse("stop sequences on the Responses wire")
    enc.check_choice(request, options, target)
    level, output = effort(options, target), enc.wanted_output(request)
    body: Json = {
        "model": target.model,
        "stream": options.streams,
        "store": False,
        "include": _include(request, options, target),
        "max_output_tokens": options.max_output_tokens,
        "reasoning": level and present({"effort": level, "summary": None if level == "none" else "auto"}),
        "text": output and {"format": {"type": "json_schema", **json_schema(output, target)}},
        **sampling(options, target),
    }
    tools = enc.tool_items(request, _tool) + [dumps(_provider_tool(each)) for each in request.provider_tools]
    if tools:
        body |= {
            "tool_choice": _tool_choice(request, options),
            "parallel_tool_calls": options.parallel_tool_calls,
        }
    history = without_expired_containers(repaired(request.messages))
    items = [turn.json for turn in enc.turns(history, target, _message)]
    # The system prompt is a message and not `instructions`, which the newest models never cache.
    style = _MARK_STYLE if target.profile.cache_seconds else None
    body |= add_system_and_marks(items, request.system, style, request, options, target)
    return Encoded("/responses", present(body), {"input": items, "tools": tools})


def _include(request: Request, options: Options, target: Target) -> list[str] | None:
    include = ["reasoning.encrypted_content"] if target.profile.thinks(options.thinking) else []
    if any(each.name == "code_execution" for each in request.provider_tools):
        include.append("code_interpreter_call.outputs")
    if options.logprobs:
        include.append("message.output_text.logprobs")
    return include or None


def _tool(definition: ToolDefinition) -> Json:
    # Without `strict`, the provider may turn optional parameters into required ones.
    fields = {"name": definition.name, "description": definition.description or None, "strict": False}
    return {"type": "function", **present(fields), "parameters": enc.parameters(definition)}


def _provider_tool(tool: ProviderTool) -> Json:
    return {**_PROVIDER_TOOLS.get(tool.name, {"type": tool.name}), **(tool.config or {})}


def _tool_choice(request: Request, options: Options) -> Json | str | None:
    choice = options.tool_choice
    if not isinstance(choice, Named):
        return choice
    for tool in request.provider_tools:
        if tool.name == choice.name:
            return {"type": "allowed_tools", "mode": "required", "tools": [{"type": _provider_tool(tool)["type"]}]}
    return {"type": "function", "name": choice.name}


def _message(message: Message, target: Target) -> list[Json]:
    if isinstance(message, UserMessage):
        return [{"role": "user", "content": _contents(message.parts, target, "\n\n")}]
    if isinstance(message, ToolMessage):
        return [
            {
                "type": "function_call_output",
                "call_id": enc.fit_id(result.call_id, _ID),
                "output": _contents(enc.error_marked(result), target, "\n"),
            }
            for result in message.results
        ]
    return _assistant(message, target)


def _contents(given: tuple[Content, ...], target: Target, separator: str) -> str | list[Json]:
    parts = attachments.inlined(given)
    if all(isinstance(part, str) for part in parts):
        return separator.join(map(str, parts))
    return [_content(part, target) for part in parts if part]


def _content(part: Content, target: Target) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.media_type in attachments.IMAGE_TYPES:
        return {"type": "input_image", "image_url": url_of(part), "detail": "auto"}
    if part.media_type != attachments.PDF and not part.is_text:
        raise target.refuse(repr(part), "it takes PNG, JPEG, GIF, WebP, PDF and text")
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": attachments.pdf_name(part), "file_data": url_of(part)}


def _assistant(message: AssistantMessage, target: Target) -> list[Json]:
    """Write a response's items. Reasoning and the item after it name each other, so both go back or neither does."""
    items: list[Json] = []
    reasoning: list[Json] = []
    keeps_ids = False
    # Reasoning that arrived late says which part it belongs before.
    parts = [(target.own(part), position, part) for position, part in enumerate(message.parts)]
    call_ids = [own.get("item", {}).get("call_id") for own, _, _ in parts]
    for own, position, part in sorted(
        parts, key=lambda each: (each[0].get("before", each[1]), "before" not in each[0])
    ):
        kind = own.get("item", {}).get("type", "")
        if kind == "reasoning":
            if "encrypted_content" in own["item"] or target.profile.takes_plain_reasoning:
                reasoning.append(own["item"])
            else:
                keeps_ids = False
            continue
        is_unanswered = kind.endswith("_call") and call_ids[position] and call_ids.count(call_ids[position]) == 1
        if is_unanswered or kind == "image_generation_call":  # A picture is looked up by its id, and none is stored.
            reasoning, keeps_ids = [], False
            continue
        keeps_ids = bool(own) and (keeps_ids or bool(reasoning))
        if item := _item(part, own, keeps_ids):
            items += [*reasoning, item] if own else [item]
            reasoning = []
    return items


def _item(part: Part, own: Json, keeps_id: bool) -> Json | None:
    id = own.get("id") if keeps_id else None
    if isinstance(part, ToolCall):
        call = {"call_id": enc.fit_id(part.id, _ID), "name": enc.fit_name(part.name), "arguments": arguments_text(part)}
        return present(
            {"type": "function_call", "id": id, **call, **{key: own.get(key) for key in ("caller", "namespace")}}
        )
    if not (isinstance(part, Text) or (isinstance(part, Thinking) and own.get("phase") == COMMENTARY)):
        # A stored history may have been edited by a client, who must not get to speak as the system.
        kept: Json = own.get("item", {})
        return None if "role" in kept or kept.get("type", "item_reference") == "item_reference" else kept
    if not part.text:
        return None
    # OpenAI can do without `type`, but llama.cpp cannot.
    item = present({"type": "message", "role": "assistant", "content": part.text, "phase": own.get("phase")})
    content = [{"type": "output_text", "text": part.text, "annotations": []}]
    return item | {"id": id, "status": "completed", "content": content} if id else item
