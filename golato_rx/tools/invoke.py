"""One call, from its arguments to the result that the model will read."""

import asyncio
import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from golato_rx.reactive.listeners import log
from golato_rx.reactive.threads import call_off_loop
from golato_rx.tools.context import ToolContext
from golato_rx.tools.tool import describe
from golato_rx.values.errors import ToolError
from golato_rx.values.files import File
from golato_rx.values.jsontext import Json, dumps
from golato_rx.values.messages import Content, ToolCall, ToolResult

OnToolCall: TypeAlias = Callable[[str, Json, ToolContext[Any]], object]


async def invoke(call: ToolCall, context: ToolContext[Any], on_tool_call: OnToolCall | None) -> ToolResult:
    """Every failure becomes an error result, but for a fatal `ToolError` and cancellation, which are raised."""
    try:
        return _as_result(call, await _run(call, context, on_tool_call))
    except ToolError as error:
        if error.fatal:
            raise
        return ToolResult(call.id, call.name, str(error), is_error=True)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        log.exception("Tool %s failed", call.name)
        # The class name only: an exception's text can hold secrets.
        return ToolResult(call.id, call.name, type(error).__name__, is_error=True)


async def _run(call: ToolCall, context: ToolContext[Any], on_tool_call: OnToolCall | None) -> object:
    if call.arguments is None:
        raise ToolError("Invalid arguments: they must be one complete JSON object.", type="invalid_arguments")
    if on_tool_call is not None:
        value = await call_off_loop(on_tool_call, call.name, copy.deepcopy(call.arguments), context)
        if value is not None:
            return value
    function = context.registry.get(call.name)
    if function is None:
        raise ToolError(f"Unknown tool {call.name!r}. The tools are {context.registry.names}.", type="unknown_tool")
    described = describe(function)
    if described.signature is None or not callable(function):
        raise ToolError(f"Tool {call.name!r} is declared, but nothing here runs it.", type="unknown_tool")
    positional, keywords = described.signature.bind(call.arguments, context)
    limit = asyncio.timeout(described.settings.timeout)
    try:
        async with limit:
            return await call_off_loop(function, *positional, **keywords)
    except TimeoutError:
        if not limit.expired():
            raise
        seconds = described.settings.timeout
        raise ToolError(f"The call timed out after {seconds:g} s and may have taken effect.", type="timeout") from None


def _as_result(call: ToolCall, value: object) -> ToolResult:
    if isinstance(value, ToolError):
        raise value
    if isinstance(value, ToolResult):
        return replace(value, call_id=call.id, name=call.name)
    if isinstance(value, File):
        value = (value,)
    if isinstance(value, list | tuple) and any(isinstance(part, File) for part in value):
        return ToolResult(call.id, call.name, tuple(map(_as_content, value)))
    return ToolResult(call.id, call.name, value if isinstance(value, str) else dumps(value).decode())


def _as_content(value: object) -> Content:
    return value if isinstance(value, Content) else dumps(value).decode()
