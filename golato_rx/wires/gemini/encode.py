"""Writes a request as a Gemini generateContent body."""

import re
from urllib.parse import quote

from golato_rx.structured import dialects
from golato_rx.values.files import File
from golato_rx.values.history import repaired
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import (
    AssistantMessage,
    Content,
    Message,
    Part,
    ProviderToolCall,
    Text,
    Thinking,
    ToolMessage,
    UserMessage,
)
from golato_rx.values.request import Named, Options, Request, ToolDefinition
from golato_rx.wires.gemini.names import sent_name
from golato_rx.wires.shared import attachments
from golato_rx.wires.shared import encoding as enc
from golato_rx.wires.shared.encoding import Encoded, Target, present
from golato_rx.wires.shared.inline import Inline

_NAME = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.:-]{0,127}")
_PROVIDER_TOOLS = {"web_search": "googleSearch", "code_execution": "codeExecution", "url_context": "urlContext"}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_BUDGETS = {"minimal": 128, "low": 2_048, "medium": 8_192, "high": 24_576}
_IN_RESULTS = ("image/png", "image/jpeg", "image/webp", attachments.PDF)
_MEDIA = re.compile(r"(image|audio|video)/|application/(pdf|rtf|ogg)")
_OFFICE = re.compile(r"application/(msword|vnd\.ms-(excel|powerpoint)|vnd\.openxmlformats-officedocument)")
_SLIDES = re.compile(r"powerpoint|presentationml")
_FOREIGN_SIGNATURE = "skip_thought_signature_validator"


def encode(request: Request, options: Options, target: Target) -> Encoded:
    enc.check_choice(request, options, target)
    config: Json = {
        "temperature": options.temperature,
        "topP": options.top_p,
        "maxOutputTokens": options.max_output_tokens,
        "stopSequences": list(options.stop) if options.stop else None,
        "responseLogprobs": options.logprobs or None,
        "thinkingConfig": _thinking(options, target),
    }
    functions = enc.tool_items(request, _function, _NAME)
    tools = [b'{"functionDeclarations":[%b]}' % b",".join(functions)] if functions else []
    tools += [
        dumps({_PROVIDER_TOOLS.get(each.name, each.name): dict(each.config or {})}) for each in request.provider_tools
    ]

    system = request.system
    if output := enc.wanted_output(request):
        schema = enc.in_dialect(output, dialects.gemini)
        if schema and (target.profile.mixes_tools or not tools):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        else:
            system = enc.system_with_schema(system, output)
    body: Json = {
        "systemInstruction": {"parts": [{"text": system}]} if system else None,
        "generationConfig": present(config),
        "toolConfig": _tool_config(request, options, target),
    }
    history = enc.turns(repaired(request.messages), target, _message)
    contents = enc.alternating(history, {"role": "user", "parts": [{"text": enc.NUDGE}]})
    name = target.model if target.model.startswith(("models/", "tunedModels/")) else f"models/{target.model}"
    method = "streamGenerateContent?alt=sse" if options.streams else "generateContent"
    path = f"/v1beta/{quote(name)}:{method}"
    return Encoded(path, present(body), {"contents": contents, "tools": tools})


def _thinking(options: Options, target: Target) -> Json | None:
    level = target.level(options)
    if level is None or level == "off":
        return level and {"thinkingBudget": 0}
    if target.profile.uses_budget:
        amount: Json = {"thinkingBudget": max(_BUDGETS[level], target.profile.min_budget)}
    else:
        amount = {"thinkingLevel": "XHIGH" if level == "max" else level.upper()}
    return amount | {"includeThoughts": True}


def _function(definition: ToolDefinition) -> Json:
    schema = enc.parameters(definition)
    fields = present({"name": sent_name(definition.name), "description": definition.description or None})
    return fields | {"parametersJsonSchema": dialects.gemini(schema) or schema}


def _tool_config(request: Request, options: Options, target: Target) -> Json | None:
    choice = options.tool_choice
    is_mixed = bool(request.tools and request.provider_tools)
    if is_mixed and not target.profile.mixes_tools:
        raise target.refuse("function tools together with provider tools")
    if request.tools and options.parallel_tool_calls is False:
        raise target.refuse("parallel_tool_calls=False", "set tool_concurrency=1 to run its calls in order")
    if (
        enc.names_provider_tool(request, options)
        or (options.forces_a_tool and not request.tools)
        or (choice == "none" and request.provider_tools)
    ):
        raise target.refuse("a tool_choice for anything but function tools")
    calling: Json | None = None
    if request.tools and choice is not None and not (is_mixed and choice == "auto"):  # A mix has its own default mode.
        calling = (
            {"mode": "ANY", "allowedFunctionNames": [sent_name(choice.name)]}
            if isinstance(choice, Named)
            else {"mode": _MODES[choice]}
        )
    return present({"functionCallingConfig": calling, "includeServerSideToolInvocations": is_mixed or None})


def _message(message: Message, target: Target) -> list[Json]:
    if isinstance(message, ToolMessage):
        return _results(message, target)
    if isinstance(message, UserMessage):
        role, parts = "user", [_content(part, target) for part in attachments.inlined(message.parts) if part]
    else:
        role, parts = "model", _model_parts(message, target)
    return [{"role": role, "parts": parts}] if parts else []


def _content(part: Content, target: Target) -> Json:
    if isinstance(part, str):
        return {"text": part}
    if office := _OFFICE.match(part.media_type):
        is_taken = ("slides" if _SLIDES.search(office.string) else "others") in target.profile.office_files
    else:
        is_taken = bool(part.url or _MEDIA.match(part.media_type))
    if not is_taken:
        raise target.refuse(repr(part), "it takes images, audio, video, PDF and text")
    if part.url:
        return {"fileData": {"mimeType": part.media_type, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.media_type, "data": Inline(part)}}


def _results(message: ToolMessage, target: Target) -> list[Json]:
    responses, afterwards = [], list[Json]()
    for result in message.results:
        texts, inside = [], []
        for part in attachments.inlined(result.parts):
            if not isinstance(part, File):
                texts.append(part)
            elif target.profile.mixes_tools and part.data is not None and part.media_type in _IN_RESULTS:
                inside.append(_content(part, target))
            else:
                afterwards += [
                    {"text": f"A file from the call {result.call_id} to {result.name}:"},
                    _content(part, target),
                ]
        # Always a string: Gemini would read a "$ref" inside an object as a reference.
        response = {"error" if result.is_error else "output": "\n".join(texts)}
        fields = {**_call(result.call_id, result.name, target), "response": response, "parts": inside or None}
        responses.append({"functionResponse": present(fields)})
    return [{"role": "user", "parts": parts} for parts in (responses, afterwards) if parts]


def _model_parts(message: AssistantMessage, target: Target) -> list[Json]:
    parts = [each for part in message.parts for each in _model_part(part, target)]
    first_call = next((part for part in parts if "functionCall" in part), None)
    if first_call is not None and target.profile.mixes_tools:
        first_call.setdefault("thoughtSignature", _FOREIGN_SIGNATURE)
    says_something = any(part.get("text", True) and not part.get("thought") for part in parts)
    return parts if says_something else []


def _model_part(part: Part, target: Target) -> list[Json]:
    own = target.own(part)
    if isinstance(part, ProviderToolCall):
        return list(own.get("parts", ()))
    if isinstance(part, Thinking):
        return [{"text": part.text, "thought": True, **own}] if own else []
    if isinstance(part, Text):
        return [{"text": part.text, **own}] if part.text or own else []
    return [{"functionCall": {**_call(part.id, part.name, target), "args": part.arguments or {}}, **own}]


def _call(id: str, name: str, target: Target) -> Json:
    """Give the fields that name a call and its response. Vertex refuses an id, and pairs the two by their order."""
    fields = {"name": sent_name(name) if _NAME.fullmatch(name) else f"_{enc.fit_name(name)}"}
    return fields if target.service.name == "vertex" else {"id": id, **fields}
