"""Writes a request as a Chat Completions body."""

import re

from golato_rx.values.files import File
from golato_rx.values.history import repaired
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import AssistantMessage, Content, Message, Thinking, ToolCall, ToolMessage, UserMessage
from golato_rx.values.request import Named, Options, Request, ToolDefinition
from golato_rx.wires.shared import attachments
from golato_rx.wires.shared import encoding as enc
from golato_rx.wires.shared.cache_marks import MarkStyle, with_cache_control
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

_ID = re.compile(r"[A-Za-z0-9_.:-]{1,40}")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_MAX_OPENAI_STOPS = 4
_MAX_SESSION_ID = 256
_ACKNOWLEDGED = {"role": "assistant", "content": "OK"}
_OPENAI_MARKS, _OPENROUTER_MARKS = breakpoint_style("text"), MarkStyle(with_cache_control)


def encode(request: Request, options: Options, target: Target) -> Encoded:
    enc.check_choice(request, options, target)
    service = target.service
    body: Json = {
        "model": target.model,
        "stream": options.streams,
        "stream_options": {"include_usage": True} if options.streams and service.takes_stream_options else None,
        service.limit_field: options.max_output_tokens,
        "stop": _stop(options, target),
        "session_id": _session_id(request, target),
        "reasoning_format": target.profile.reasoning_format,
        **sampling(options, target),
        **_thinking(options, target),
    }
    provider_tools, search_options = _provider_tools(request, options, target)
    if tools := enc.tool_items(request, _tool) + provider_tools:
        body |= {
            "tool_choice": _tool_choice(request, options, target),
            "parallel_tool_calls": options.parallel_tool_calls,
        }

    system = request.system
    if output := enc.wanted_output(request):
        is_native = service.schema != "prompt" and (service.schema_with_tools or not tools)
        if is_native:
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema(output, target)}
        if service.schema == "both" or not is_native:
            system = enc.system_with_schema(system, output)
    if options.logprobs:  # Without a number, llama.cpp sends 20 alternatives for each token.
        body |= {"logprobs": True, "top_logprobs": 1}
    messages = _messages(request, target)
    body |= add_system_and_marks(messages, system, _mark_style(target), request, options, target)
    return Encoded("/chat/completions", present(body) | search_options, {"messages": messages, "tools": tools})


def _mark_style(target: Target) -> MarkStyle | None:
    if target.service.name == "openrouter":
        return _OPENROUTER_MARKS
    return _OPENAI_MARKS if target.profile.cache_seconds else None


def _session_id(request: Request, target: Target) -> str | None:
    if target.service.name != "openrouter" or not request.session_id:
        return None
    if len(request.session_id) > _MAX_SESSION_ID:
        raise target.refuse(f"a session_id of more than {_MAX_SESSION_ID} characters")
    return request.session_id


def _stop(options: Options, target: Target) -> list[str] | None:
    if options.stop and not target.profile.stops:
        raise target.refuse("stop sequences")
    if options.stop and len(options.stop) > _MAX_OPENAI_STOPS and target.service.name == "openai":
        raise target.refuse(f"more than {_MAX_OPENAI_STOPS} stop sequences")
    return list(options.stop) if options.stop else None


def _thinking(options: Options, target: Target) -> Json:
    level = effort(options, target)
    if level is None:
        return {}
    if target.service.thinking_field == "reasoning":
        return {"reasoning": {"enabled": False} if level == "none" else {"effort": level}}
    if target.service.thinking_field == "reasoning_effort":
        return {"reasoning_effort": level}
    if level == "none":
        return {"thinking": {"type": "disabled"}}
    return {"thinking": {"type": "enabled"}, "reasoning_effort": level}


def _tool(definition: ToolDefinition) -> Json:
    function = present({"name": definition.name, "description": definition.description or None})
    return {"type": "function", "function": function | {"parameters": enc.parameters(definition)}}


def _provider_tools(request: Request, options: Options, target: Target) -> tuple[list[bytes], Json]:
    """Give the provider's tools as items of `tools`, and as fields of the body."""
    tools, fields = [], {}
    for tool in request.provider_tools:
        if tool.name == "web_search" and target.service.name == "openrouter":
            tools.append(dumps(present({"type": "openrouter:web_search", "parameters": dict(tool.config or {})})))
        elif tool.name == "web_search" and target.profile.searches:
            fields["web_search_options"] = dict(tool.config or {})
        else:
            raise target.refuse(f"the provider tool {tool.name!r} on the chat wire")
    if enc.names_provider_tool(request, options) or (fields and options.tool_choice not in (None, "auto")):
        raise target.refuse("this tool_choice for a provider tool on the chat wire")
    return tools, fields


def _tool_choice(request: Request, options: Options, target: Target) -> Json | str | None:
    profile = target.profile
    takes_tools = profile.tools_while_thinking and (profile.tools_with_level or options.thinking is None)
    if request.tools and not takes_tools and profile.thinks(options.thinking):
        raise target.refuse("function tools on the chat wire while it reasons", "use gx.responses")
    choice = options.tool_choice
    return {"type": "function", "function": {"name": choice.name}} if isinstance(choice, Named) else choice


def _messages(request: Request, target: Target) -> list[bytes]:
    history = enc.turns(repaired(request.messages), target, _message)
    if not target.profile.user_follows_results:
        history = _answered_tools(history)
    if target.profile.alternates:
        return enc.alternating(history, {"role": "user", "content": enc.NUDGE})
    return [turn.json for turn in history]


def _answered_tools(history: list[enc.Turn]) -> list[enc.Turn]:
    """Put a short response between tool results and a user's turn. Mistral's models refuse the two side by side."""
    output: list[enc.Turn] = []
    for turn in history:
        if turn.role == "user" and output and output[-1].role == "tool":
            output.append(enc.Turn("assistant", dumps(_ACKNOWLEDGED)))
        output.append(turn)
    return output


def _message(message: Message, target: Target) -> list[Json]:
    if isinstance(message, UserMessage):
        return [_user(attachments.inlined(message.parts), target)]
    return _results(message, target) if isinstance(message, ToolMessage) else _assistant(message, target)


def _user(parts: list[Content], target: Target) -> Json:
    if len(texts := [part for part in parts if isinstance(part, str)]) == len(parts):
        return {"role": "user", "content": "\n\n".join(texts)}
    return {"role": "user", "content": [_content(part, target) for part in parts if part]}


def _content(part: Content, target: Target) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    service, is_pdf = target.service, part.media_type == attachments.PDF
    images = target.profile.images
    if images is None and service.name == "openai":
        images = attachments.IMAGE_TYPES
    if part.is_image if images is None else part.media_type in images:
        return {"type": "image_url", "image_url": {"url": url_of(part)}}
    if is_pdf and service.name == "mistral":
        return {"type": "document_url", "document_url": url_of(part)}
    if is_pdf and service.takes_pdf and (not part.url or service.name == "openrouter"):
        return {"type": "file", "file": {"filename": attachments.pdf_name(part), "file_data": url_of(part)}}
    raise target.refuse(f"{part!r} on the chat wire")


def _results(message: ToolMessage, target: Target) -> list[Json]:
    """Write tool results. A tool's message holds only text, so files follow all the results, in a user's turn."""
    items: list[Json] = []
    attached: list[Content] = []
    for result in message.results:
        id, parts = _call_id(result.call_id, target), attachments.inlined(enc.error_marked(result))
        texts = [part for part in parts if isinstance(part, str)]
        if found := [part for part in parts if isinstance(part, File)]:
            texts.append("The files of this result are in the next user message.")
            attached += [f"Files from the call {id} to {result.name}:", *found]
        items.append({"role": "tool", "tool_call_id": id, "content": "\n".join(texts)})
    if attached and not target.profile.user_follows_results:
        items.append(_ACKNOWLEDGED)
    return [*items, _user(attached, target)] if attached else items


def _assistant(message: AssistantMessage, target: Target) -> list[Json]:
    answer, calls, thoughts = message.text, [], []
    for part in message.parts:
        if isinstance(part, ToolCall):
            calls.append(_call(part, target))
        elif isinstance(part, Thinking) and target.profile.levels != ("off",):
            thoughts.append((part.text, target.own(part)))
    if not (calls or answer.strip()):
        return []
    item: Json = {"role": "assistant", "content": answer or None}  # Some servers require the key.
    if calls:
        # Chat templates keep tagged thinking between the steps of a tool loop, and want none with a final answer.
        if tagged := [f"<{own['tag']}>{text}</{own['tag']}>" for text, own in thoughts if "tag" in own]:
            item["content"] = "".join([*tagged, answer and f"\n\n{answer}"])
        item["tool_calls"] = calls
        if target.service.name == "deepseek":
            item["reasoning_content"] = ""  # Required on a turn with calls, even one that another model made.
    return [item | _reasoning(thoughts, answer) if thoughts else item]


def _call(call: ToolCall, target: Target) -> Json:
    function = {"name": enc.fit_name(call.name), "arguments": arguments_text(call)}
    return {"id": _call_id(call.id, target), "type": "function", "function": function, **target.own(call)}


def _reasoning(thoughts: list[tuple[str, Json]], answer: str) -> Json:
    """Give the fields that send each thought back in the way that it came."""
    if details := [detail for _, own in thoughts for detail in own.get("details", ())]:
        return {"reasoning_details": details}
    fields: Json = {}
    for field in ("reasoning", "reasoning_content", "content"):
        if text := "".join(text for text, own in thoughts if own.get("field") == field):
            fields[field] = text
    if "content" in fields:  # Mistral's thinking is a part of the content.
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": fields["content"]}]}
        fields["content"] = [thought, {"type": "text", "text": answer}] if answer else [thought]
    return fields


def _call_id(id: str, target: Target) -> str:
    return enc.fit_id(id, _SHORT_ID if target.profile.short_ids else _ID)
