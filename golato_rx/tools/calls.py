"""Reading a call as the model wrote it, against the tools that its request offered."""

import re
from collections.abc import Sequence

from golato_rx.tools.leaks import names_called
from golato_rx.tools.shape import Shape
from golato_rx.tools.tidy import Tidier
from golato_rx.tools.tool import Described, describe
from golato_rx.tools.untidy import may_repeat_a_key, read_untidy
from golato_rx.values.jsontext import Json, dumps, read_arguments
from golato_rx.values.request import ToolLike

_CONTROL_TOKEN = re.compile(r"<\|(?:channel|constrain)\|>\w*|<[^<>]*>|\[[A-Z_]+\]|\bto=|:\d+\b|\(\)|\s")
_NAMESPACE_MARK = re.compile(r"[.:/]+")
_LONGEST_NAME = 256


def tool_named(name: str, tools: Sequence[ToolLike]) -> ToolLike | None:
    """Find the tool that a model means by `name`, which may have a namespace, a control token or the wrong case."""
    for each in tools:
        if describe(each).definition.name == name:
            return each
    if len(name) > _LONGEST_NAME:
        return None
    readings = set()
    for piece in _CONTROL_TOKEN.split(name):
        steps = _NAMESPACE_MARK.split(piece)
        readings |= {"_".join(steps[start:]) for start in range(len(steps))}  # MCP's `files.read` is `files_read`.
    meant = [each for each in tools if describe(each).definition.name in readings]
    if not meant:
        letters = set(map(_letters, readings)) - {""}
        meant = [each for each in tools if _letters(describe(each).definition.name) in letters]
    return meant[0] if len(meant) == 1 else None


def _letters(name: str) -> str:
    """The name without its case and separators, which is the same for `get_stock`, `getStock` and `Get-Stock`."""
    return name.replace("_", "").replace("-", "").lower()


def arguments_for(tool: ToolLike | None, text: str) -> tuple[Json | None, str]:
    """Give a call's arguments, or `None` if they cannot be read, and their JSON text. Valid ones stay as they are."""
    written = read_arguments(text)
    if written and may_repeat_a_key(text, written) and _unwrapped(text) is None:
        return None, text
    arguments = _unwrapped(text) if written is None else written
    if arguments is not None and tool is not None:
        arguments = _tidied(arguments, describe(tool))
    if arguments is written or arguments is None:
        return written, text
    tidy_text = dumps(arguments).decode()
    checked = read_arguments(tidy_text)  # What was inside a string may be nested too deep.
    return (written, text) if checked is None else (checked, tidy_text)


def is_leaked_call(text: str, tools: Sequence[ToolLike]) -> bool:
    """Whether a response's whole text is a call to one of `tools`, which the server failed to read as one."""
    return bool(tools) and any(tool_named(name, tools) is not None for name in names_called(text))


def _unwrapped(text: str) -> Json | None:
    """Read the object in text that needs mending, is `null`, or was encoded more than once."""
    data: object = text
    try:
        while isinstance(data, str):
            data = read_untidy(data) if data.strip() else None
    except ValueError:
        return None
    return {} if data is None else data if isinstance(data, dict) else None


def _tidied(arguments: Json, tool: Described) -> Json:
    signature = None if tool.settings.schema else tool.signature
    shape = tool.definition.derived("shape", lambda definition: Shape(definition.schema))
    tidied: Json = Tidier(drops_blanks=True, leaves_scalars=signature is not None).read(arguments, shape)[0]
    blanks = {name for name, value in tidied.items() if value == "" and name in shape.fields} - shape.required
    if signature is None or (tidied is arguments and not blanks):
        return tidied
    # A function's validators have the last word: they may take more than its schema shows, or less.
    refused = signature.refused(arguments)
    chosen = {
        name: tidied[name] if name in refused else value
        for name, value in arguments.items()
        if name not in refused or (name in tidied and name not in blanks)
    }
    return arguments if chosen == arguments else chosen
