"""The helpers that the chat and Responses encoders share."""

from golato_rx.structured.dialects import openai_strict
from golato_rx.structured.examples import without_examples
from golato_rx.structured.output import Output
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import AssistantMessage, ToolCall
from golato_rx.values.request import JobHint, Options, Request
from golato_rx.wires.shared.cache_marks import MarkStyle, has_own_marks, place_marks
from golato_rx.wires.shared.encoding import Target
from golato_rx.wires.shared.tool_schema import object_schema


def sampling(options: Options, target: Target) -> Json:
    fields = {"temperature": options.temperature, "top_p": options.top_p}
    is_set = options.temperature is not None or options.top_p is not None
    if is_set and not target.profile.samples_while_thinking and target.profile.thinks(options.thinking):
        fix = 'leave them out, or set thinking="off"' if "off" in target.profile.levels else "leave them out"
        raise target.refuse("temperature or top_p while it reasons", fix)
    return fields


def effort(options: Options, target: Target) -> str | None:
    level = target.level(options)
    return "none" if level == "off" else level and (target.profile.only_effort or level)


def json_schema(output: Output, target: Target) -> Json:
    service = target.service

    def derive(output: Output) -> Json:
        strict = openai_strict(output.schema, service.not_in_strict_schemas)
        # A hosted service checks even a loose schema. A local server can hold the model to it as it stands.
        loose = None if strict or service.schema == "both" else object_schema(output.schema)
        return {"name": output.name, "schema": strict or loose or output.schema, "strict": strict is not None}

    return output.derived(("json_schema", service.schema, service.not_in_strict_schemas), derive)


def breakpoint_style(text_type: str) -> MarkStyle:
    """Make the style of OpenAI's own cache marks, which it takes in the blocks of a user's message."""
    return MarkStyle(_with_breakpoint, lambda message: message.startswith(b'{"role":"user"'), text_type, True)


def _with_breakpoint(blocks: list[Json]) -> list[Json]:
    return [*blocks[:-1], blocks[-1] | {"prompt_cache_breakpoint": {"mode": "explicit"}}]


def add_system_and_marks(
    messages: list[bytes],
    system: str | None,
    style: MarkStyle | None,
    request: Request,
    options: Options,
    target: Target,
) -> Json:
    """Put the system prompt before the encoded `messages`, and mark them in `style`, if the model takes any.

    It gives the fields that the body needs for those marks.
    """
    marks = style and place_marks(messages, style, request, options, target)
    if system:
        marked = style and marks and marks.on_system and style.mark([{"type": style.text_type, "text": system}])
        messages.insert(0, dumps({"role": "system", "content": marked or system}))
    if not (style and style.marks_the_end) or (marks and marks.is_whole) or _is_left_to_openai(request, options):
        return {}
    return {"prompt_cache_options": {"mode": "explicit"}}  # It keeps OpenAI from marking the end of the prompt.


def _is_left_to_openai(request: Request, options: Options) -> bool:
    """Tell whether the user manages the cache, or carries a conversation on by hand, which OpenAI's own mark serves."""
    if options.cache is not None:
        return False
    if has_own_marks(request, options):
        return True
    is_ours = request.hint == "conversation" or isinstance(request.hint, JobHint)
    return not is_ours and any(type(each) is AssistantMessage for each in without_examples(request.messages))


def arguments_text(call: ToolCall) -> str:
    """Give a past call's arguments, or `{}` if they are broken. Servers that parse them would refuse the history."""
    return "{}" if call.arguments is None else call.raw_arguments
