"""Turning what a tool returned into the result that the model will read."""

import logging
from dataclasses import replace

from golato_rx.values.errors import ToolError
from golato_rx.values.files import File
from golato_rx.values.jsontext import dumps
from golato_rx.values.messages import Content, ToolCall, ToolResult
from golato_rx.values.plain import Binary, plain


def as_result(call: ToolCall, value: object) -> ToolResult:
    """Give the result for a tool's return value. A `ToolError` that was returned is raised."""
    if isinstance(value, ToolError):
        raise value
    if isinstance(value, ToolResult):
        return replace(value, call_id=call.id, name=call.name)
    if isinstance(value, File):
        value = (value,)
    if isinstance(value, list | tuple) and any(isinstance(part, File) for part in value):
        parts = (part if isinstance(part, Content) else _as_text(call, part) for part in value)
        return ToolResult(call.id, call.name, tuple(parts))
    return ToolResult(call.id, call.name, _as_text(call, value))


def _as_text(call: ToolCall, value: object) -> str:
    """Write a value as text. This never fails, since a model that read of a failure would run the tool again."""
    if isinstance(value, str):
        return value
    try:
        data = plain(value, _left_out)
        return data if isinstance(value, Binary) else dumps(data).decode()
    except Exception:
        logging.getLogger("golato_rx").exception("The result of tool %s cannot be written as JSON", call.name)
        return _left_out(value)


def _left_out(value: object) -> str:
    """Say that a value cannot be shown. Only its type is named, since an object's own text can hold secrets."""
    what = f"{len(value)} bytes of binary data" if isinstance(value, Binary) else f"a {type(value).__name__}"
    return f"[The call succeeded and returned {what}, which cannot be shown as text.]"
