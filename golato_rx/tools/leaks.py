"""Tool calls that a server failed to read, and passed on as text. They are recognised, and never run."""

import contextlib
import re
from typing import Any

from golato_rx.tools.untidy import read_untidy

# How the chat templates of open models begin a call.
CALL_MARK = (
    r"<(?:\w+:)?(?:tools|tool_calls?|function_calls?|tool_use|TOOLCALL)>|<function[= ]|<invoke "
    r"|\[TOOL_(?:CALLS|REQUEST)\]"
    r"|<[|\uff5c](?:python_tag|python_start|tool[_\u2581]call)[\w\u2581]*[|\uff5c]?>|```tool_(?:code|call)"
    r"|(?:<\|start\|>assistant ?)?(?:<\|channel\|>\w+ )?to=functions\."
)
_MARKED = re.compile(rf"(?:{CALL_MARK})(?:\s|{CALL_MARK}|<[|\uff5c][\w\u2581]+[|\uff5c]>|function(?=<))*+")
_MARKED_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"']+)|name="([^"]+)|\A\[?(?:print\(|call:)?([\w.:-]+)""")
_FENCE = re.compile(r"\A```\w*\s|```\Z")
_PYTHON_CALL = re.compile(r"\[?([\w.-]+)\((?:\w+ ?=.*|\{.*\})?\)\]?", re.DOTALL)
_CLOSED = (">", "}", "]", ")", "```")
_NAME_KEYS = ("name", "function", "tool", "tool_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_CALL_KEYS = {*_NAME_KEYS, *ARGUMENT_KEYS, "id", "type", "index"}


def names_called(text: str) -> list[str]:
    """Give the tools' names if the text is nothing but calls, or else none."""
    text = text.strip()
    if mark := _MARKED.match(text):
        name = _MARKED_NAME.search(text[mark.end() :])
        is_all = text.endswith(_CLOSED) or not re.search(r"</\w+>", text)  # Or else prose follows the markup.
        return [name[name.lastindex or 0]] if name and is_all else []
    if call := _PYTHON_CALL.fullmatch(text):
        return [call[1]]
    text = _FENCE.sub("", text).strip() if text.startswith("```") else text
    if text.startswith(("{", "[")) and any(f'"{key}"' in text for key in ARGUMENT_KEYS):
        for written in (text, "[" + re.sub(r"\}\s*[\n;]\s*\{", "},{", text) + "]"):
            with contextlib.suppress(ValueError):
                return names_in_json(read_untidy(written))
    return []


def names_in_json(data: Any) -> list[str]:
    """Give the tools' names if the data is nothing but calls, as any provider writes them, or else none."""
    if isinstance(data, list):
        names = [names_in_json(each) for each in data]
        return [name for each in names for name in each] if all(names) else []
    if not isinstance(data, dict):
        return []
    for key in data.keys() & {"tool_calls", "tool_call", "function_call", "function"}:
        if isinstance(data[key], dict | list) and data.keys() <= _CALL_KEYS | {key}:
            return names_in_json(data[key])
    if data.keys() <= _CALL_KEYS and data.keys() & ARGUMENT_KEYS:
        return [data[key] for key in _NAME_KEYS if isinstance(data.get(key), str)][:1]
    return []
