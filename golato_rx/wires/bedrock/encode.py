"""Writes a request as a Converse body."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from golato_rx.structured.dialects import anthropic_strict
from golato_rx.values.history import repaired
from golato_rx.values.jsontext import Json, dumps, loads
from golato_rx.values.messages import AssistantMessage, Message, Thinking, user
from golato_rx.values.request import Named, Options, Request, ToolDefinition
from golato_rx.wires.anthropic.wire import ANTHROPIC
from golato_rx.wires.bedrock.cache_points import CACHE_POINT, FOR_CLAUDE, FOR_OTHERS
from golato_rx.wires.bedrock.families import SYSTEM_TOOLS, Family, family_of
from golato_rx.wires.bedrock.history import conversation, with_documents_ready
from golato_rx.wires.bedrock.messages import encode_message, with_calls_as_text
from golato_rx.wires.shared.cache_marks import place_marks
from golato_rx.wires.shared.encoding import (
    Encoded,
    Target,
    check_choice,
    fit_name,
    in_dialect,
    names_provider_tool,
    parameters,
    present,
    system_with_schema,
    tool_items,
    turns,
    wanted_output,
)

_ANY_PROMPT = user("Hi")


def encode(request: Request, options: Options, target: Target) -> Encoded:
    family = family_of(target.model)
    _check(request, options, target, family)
    messages, tool_config = repaired(request.messages), None
    if options.tool_choice == "none":  # Converse has no such choice.
        messages = tuple(map(with_calls_as_text, messages))
    else:
        tool_config = _tool_config(request, messages, options)

    system, text_format = request.system, None
    if output := wanted_output(request):
        if schema := family.takes_schema and target.profile.takes_schema and in_dialect(output, anthropic_strict):
            structure = {"jsonSchema": {"schema": dumps(schema).decode(), "name": output.name}}
            text_format = {"type": "json_schema", "structure": structure}
        else:
            system = system_with_schema(system, output)
    may_cite = family.cites and not (output or options.forces_a_tool)
    history = with_documents_ready(turns(messages, target, encode_message), may_cite)
    items = conversation(history, family)
    marks = place_marks(items, FOR_CLAUDE if family.is_claude else FOR_OTHERS, request, options, target)
    system_blocks: list[Json] = [{"text": system}] if system and system.strip() else []
    if system_blocks and marks.on_system:
        system_blocks.append(CACHE_POINT)
    elif tool_config and marks.on_tools and family.is_claude:
        tool_config["tools"].append(CACHE_POINT)
    max_tokens, own_fields = (_claude_fields if family.is_claude else _own_fields)(messages, options, target)
    inference = {
        "maxTokens": max_tokens,
        "temperature": options.temperature,
        "topP": options.top_p,
        "stopSequences": list(options.stop) if options.stop else None,
    }
    body = {
        "system": system_blocks or None,
        "inferenceConfig": present(inference),
        "toolConfig": tool_config,
        "outputConfig": present({"textFormat": text_format}),
        "additionalModelRequestFields": own_fields,
    }
    streams = options.streams and (target.profile.streams_tools or not tool_config)
    path = f"/model/{quote(target.model, safe='')}/converse{'-stream' if streams else ''}"
    return Encoded(path, present(body), {"messages": items}, {"accept": "*/*"})


def _check(request: Request, options: Options, target: Target, family: Family) -> None:
    check_choice(request, options, target)
    if names_provider_tool(request, options):
        raise target.refuse("a tool_choice that names a provider tool")
    if request.tools and options.parallel_tool_calls is False:
        raise target.refuse("parallel_tool_calls=False", "set tool_concurrency=1 to run its calls in order")
    if options.stop and not target.profile.stops:
        raise target.refuse("stop")
    if options.logprobs:
        raise target.refuse("logprobs=True")
    if options.max_output_tokens and not family.limits_high_effort and target.level(options) == "high":
        raise target.refuse("max_output_tokens at high effort", 'leave it out, or set thinking="medium"')
    if options.cache and not family.caches:
        raise target.refuse("cache=True")
    if (options.temperature, options.top_p) != (None, None) and not target.profile.samples:
        raise target.refuse("temperature or top_p")
    if (options.temperature or 0) > 1:
        raise target.refuse("a temperature above 1")
    for tool in request.provider_tools:
        if not family.has_system_tools or tool.config:
            raise target.refuse(f"the provider tool {tool.name!r}", "only Nova has any, and they take no config")


def _own_fields(messages: Sequence[Message], options: Options, target: Target) -> tuple[int | None, Json]:
    """Give the output limit, and the fields that Converse passes on to the model."""
    level, thinking = target.level(options), family_of(target.model).thinking
    if level and not thinking:
        fix = 'give its own fields in extra_body={"additionalModelRequestFields": ...}'
        raise target.refuse("a thinking level, since its name does not say how it is asked for", fix)
    return options.max_output_tokens, thinking(level) if level and thinking else {}


def _claude_fields(messages: Sequence[Message], options: Options, target: Target) -> tuple[int | None, Json]:
    """Give the same for Claude, from the Anthropic wire. Of the history, only replayed thinking matters to those."""
    responses = (each for each in reversed(messages) if type(each) is AssistantMessage)
    thoughts = (part for each in responses for part in each.parts if type(part) is Thinking and target.own(part))
    thought = next(thoughts, None) if target.profile.binds_thinking else None
    stand_in = Request([_ANY_PROMPT, AssistantMessage((thought,))] if thought else [_ANY_PROMPT])
    native = ANTHROPIC.encode(stand_in, replace(options, tool_choice=None, cache=False), target)
    fields = {name: native.body.get(name) for name in ("thinking", "output_config")}
    beta = native.headers.get("anthropic-beta")
    return native.body["max_tokens"], present(fields | {"anthropic_beta": beta and beta.split(",")})


def _tool_config(request: Request, messages: Sequence[Message], options: Options) -> Json | None:
    tools = [loads(each) for each in tool_items(request, _tool)]
    tools += [{"systemTool": {"name": SYSTEM_TOOLS.get(each.name, each.name)}} for each in request.provider_tools]
    if not tools:  # A history with calls is refused unless the request has tools.
        called = (call.name for each in messages if type(each) is AssistantMessage for call in each.tool_calls)
        gone = "This tool is no longer available. Do not call it."
        tools = [_tool(ToolDefinition(name, gone)) for name in dict.fromkeys(map(fit_name, called))]
    choice = options.tool_choice
    forced: Json = {"tool": {"name": choice.name}} if isinstance(choice, Named) else {"any": {}}
    return present({"tools": tools, "toolChoice": forced if options.forces_a_tool else None}) if tools else None


def _tool(definition: ToolDefinition) -> Json:
    fields = present({"name": definition.name, "description": definition.description or None})
    return {"toolSpec": fields | {"inputSchema": {"json": parameters(definition)}}}
