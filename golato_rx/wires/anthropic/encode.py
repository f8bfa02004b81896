"""Writes a request as an Anthropic Messages body."""

import re
from collections.abc import Sequence

from golato_rx.structured.dialects import anthropic_strict
from golato_rx.tools.tool import definitions
from golato_rx.values.history import repaired
from golato_rx.values.jsontext import Json, dumps, loads
from golato_rx.values.messages import AssistantMessage, Message, Thinking, UserMessage
from golato_rx.values.request import Named, Options, Request, ToolDefinition
from golato_rx.wires.anthropic.messages import TOOL_NAME, encode_message, with_paired_server_tools
from golato_rx.wires.shared import encoding as enc
from golato_rx.wires.shared.cache_marks import Marks, MarkStyle, has_own_marks, place_marks, with_cache_control
from golato_rx.wires.shared.encoding import Encoded, Target, present

_VERSION = "2026-10-21"
_VERSION_WITH_SAMPLING = "2023-06-01"  # The current one refuses temperature and top_p on every model.
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_SAMPLING_FIELDS = {"temperature", "top_p", "top_k"}
_PROVIDER_TOOL_TYPES = {"web_search": "web_search_20250305", "code_execution": "code_execution_20250825"}
THINKING_BUDGETS = {"minimal": 1_024, "low": 2_048, "medium": 10_000, "high": 16_384, "xhigh": 32_768, "max": 32_768}
_MIN_BUDGET = 1_024
_DEFAULT_MAX_TOKENS = 64_000
_DEFAULT_MAX_TOKENS_ELSEWHERE = 8_192
_NUDGE = {"role": "user", "content": [{"type": "text", "text": enc.NUDGE}]}
_MARK_STYLE = MarkStyle(with_cache_control)


def encode(request: Request, options: Options, target: Target) -> Encoded:
    enc.check_choice(request, options, target)
    if options.logprobs:
        raise target.refuse("logprobs=True")
    max_tokens = _max_tokens(options, target)
    thinking, effort = _thinking(options, target, max_tokens)
    sampling = _sampling(options, target)
    is_sampled = sampling or _SAMPLING_FIELDS.intersection(options.extra_body or ())
    headers = {"anthropic-version": _VERSION_WITH_SAMPLING if is_sampled else _VERSION}
    messages = with_paired_server_tools(repaired(request.messages), target)
    if target.profile.binds_thinking and target.profile.thinks(options.thinking) and _replays_thinking(request, target):
        # A changed system prompt, tool list or history would otherwise make replayed thinking a 400.
        thinking = {"type": "adaptive", **thinking, "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        headers["anthropic-beta"] = _BINDING_BETA

    system, schema = request.system, None
    if output := enc.wanted_output(request):
        schema = enc.in_dialect(output, anthropic_strict) if target.profile.takes_schema else None
        system = system if schema else enc.system_with_schema(system, output)
    provider_tools = _provider_tools(request, target)
    tools = enc.tool_items(request, _tool, TOOL_NAME) + list(map(dumps, provider_tools))
    items = enc.alternating(enc.turns(messages, target, encode_message), _NUDGE)
    system_field: str | list[Json] | None = system if system and system.strip() else None
    # A mark of ours, for five minutes, may not come before a longer one. So beside the user's, only the last is added.
    marks_only_the_end = options.cache and has_own_marks(request, options)
    marks = Marks() if marks_only_the_end else place_marks(items, _MARK_STYLE, request, options, target)
    if system_field and marks.on_system:
        system_field = with_cache_control([{"type": "text", "text": system}])
    elif tools and marks.on_tools:
        tools[-1] = dumps(with_cache_control([loads(tools[-1])])[0])
    body: Json = {
        "model": target.model,
        "stream": options.streams,
        "max_tokens": max_tokens,
        "system": system_field,
        "stop_sequences": list(options.stop) if options.stop else None,
        "thinking": thinking,
        "output_config": present({"effort": effort, "format": schema and {"type": "json_schema", "schema": schema}}),
        "tool_choice": _tool_choice(options) if tools else None,
        "cache_control": {"type": "ephemeral"} if marks_only_the_end else None,
        "container": _container(messages, provider_tools, target),
        **sampling,
    }
    return Encoded("/v1/messages", present(body), {"messages": items, "tools": tools}, headers)


def _max_tokens(options: Options, target: Target) -> int:
    ceiling, wanted = target.profile.max_tokens, options.max_output_tokens
    if ceiling and wanted and wanted > ceiling:
        raise target.refuse(f"max_output_tokens above {ceiling}")
    return wanted or (min(ceiling, _DEFAULT_MAX_TOKENS) if ceiling else _DEFAULT_MAX_TOKENS_ELSEWHERE)


def _thinking(options: Options, target: Target, max_tokens: int) -> tuple[Json, str | None]:
    """Give the `thinking` field and the effort."""
    level = target.level(options)
    if level is None or level == "off":
        return present({"type": level and target.profile.off_form}), None
    if not target.profile.uses_budget:
        return {"type": "adaptive", "display": "summarized"}, "low" if level == "minimal" else level
    if max_tokens <= _MIN_BUDGET:
        raise target.refuse(f"thinking with max_output_tokens of {_MIN_BUDGET} or less")
    budget = THINKING_BUDGETS[level] if THINKING_BUDGETS[level] < max_tokens else max(_MIN_BUDGET, max_tokens // 2)
    return {"type": "enabled", "budget_tokens": budget}, None


def _sampling(options: Options, target: Target) -> Json:
    sampling, profile = present({"temperature": options.temperature, "top_p": options.top_p}), target.profile
    if sampling and not profile.samples:
        raise target.refuse("temperature or top_p")
    if sampling and not profile.samples_while_thinking:
        if len(sampling) > 1:
            raise target.refuse("both temperature and top_p")
        if profile.thinks(options.thinking) and (
            sampling.get("temperature", 1) != 1 or sampling.get("top_p", 1) < 0.95
        ):
            raise target.refuse("this sampling while it thinks", "only temperature 1 or a top_p from 0.95")
    return sampling


def _replays_thinking(request: Request, target: Target) -> bool:
    responses = (each for each in reversed(request.messages) if type(each) is AssistantMessage)
    return any(type(part) is Thinking and target.reading(each).own(part) for each in responses for part in each.parts)


def _tool(definition: ToolDefinition) -> Json:
    fields = present({"name": definition.name, "description": definition.description or None})
    return fields | {"input_schema": enc.parameters(definition)}


def _provider_tools(request: Request, target: Target) -> list[Json]:
    tools = []
    for tool in request.provider_tools:
        fields = {"type": _PROVIDER_TOOL_TYPES.get(tool.name), "name": tool.name, **(tool.config or {})}
        if fields["type"] is None:
            what = f"the provider tool {tool.name!r} without its versioned type"
            raise target.refuse(what, 'give config={"type": ...}')
        if any(each.name == fields["name"] for each in definitions(request.tools)):
            raise target.refuse(f"a function and a provider tool that are both named {fields['name']!r}")
        tools.append(fields)
    return tools


def _tool_choice(options: Options) -> Json | None:
    choice = options.tool_choice
    if choice == "none":
        return {"type": "none"}
    if choice is None and options.parallel_tool_calls is None:
        return None
    fields = (
        {"type": "tool", "name": choice.name}
        if isinstance(choice, Named)
        else {"type": "any" if choice == "required" else "auto"}
    )
    parallel = options.parallel_tool_calls
    return present({**fields, "disable_parallel_tool_use": None if parallel is None else not parallel})


def _container(messages: Sequence[Message], provider_tools: list[Json], target: Target) -> str | None:
    """Give the code container that an unfinished turn goes on in. That of an earlier turn may have expired."""
    if not any(re.match(r"code_execution|web_\w+_2026", str(each["type"])) for each in provider_tools):
        return None
    for message in reversed(messages):
        if isinstance(message, UserMessage):
            break
        if isinstance(message, AssistantMessage) and (
            container := target.reading(message).own(message).get("container")
        ):
            return str(container)
    return None
