"""Running one call, from its arguments to the result that the model will read."""

import asyncio
import copy
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from golato_rx.reactive.listeners import log
from golato_rx.reactive.threads import call_off_loop
from golato_rx.tools.context import ToolContext
from golato_rx.tools.tool import describe
from golato_rx.values.decisions import Pending
from golato_rx.values.errors import ToolError
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import ToolCall, ToolResult, Waiting, placeholder
from golato_rx.values.results import Result
from golato_rx.values.tool_results import as_result

OnToolCall: TypeAlias = Callable[[str, Json, ToolContext[Any]], object]

_CANNOT_WAIT = "An agent that this tool called stopped before it had finished, since it cannot wait there."


class InnerRunWaits(Exception):
    """`as_tool` raises this when its run has paused."""

    def __init__(self, result: Result[Any]) -> None:
        super().__init__()
        self.waiting, self.history = result.pending, result.history


async def invoke(
    call: ToolCall, context: ToolContext[Any], on_tool_call: OnToolCall | None, *, was_approved: bool = False
) -> ToolResult:
    """Run one call. Every failure becomes an error result, but a fatal `ToolError` and cancellation are raised."""
    try:
        # The hook has had its turn at a call that is being resumed.
        value = await _run(call, context, None if context.unfinished_run else on_tool_call, was_approved)
        if isinstance(value, Pending):
            raise value
        return as_result(call, value)
    except Pending as pending:
        return placeholder(call, (Waiting(call, "answer", pending.data),))
    except InnerRunWaits as inner:
        if (tool := context.registry.get(call.name)) is not None and describe(tool).settings.kind == "agent":
            return placeholder(call, inner.waiting, inner.history)
        # To resume would run the code around that agent a second time.
        return ToolResult(call.id, call.name, _CANNOT_WAIT, is_error=True)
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


async def _run(
    call: ToolCall, context: ToolContext[Any], on_tool_call: OnToolCall | None, was_approved: bool
) -> object:
    if call.arguments is None:
        fault = "Invalid arguments: they must be one complete JSON object, with one value for each key."
        raise ToolError(fault, type="invalid_arguments")
    function = context.registry.get(call.name)
    described = None if function is None else describe(function)
    if on_tool_call is not None:
        if described and described.signature and callable(described.settings.approval):
            described.signature.validate(call.arguments)  # Invalid arguments were shown to no approval function.
        value = await _called(on_tool_call, [call.name, copy.deepcopy(call.arguments), context], {})
        if value is not None:
            return value
        if context.registry.get(call.name) is not function:  # The hook may have added or removed the tool.
            return await _run(call, context, None, was_approved)
    if described is None and was_approved:  # To go on would look as if the decision had been carried out.
        why = f"The call of {call.name!r} has a decision, but this run has no such tool: give it in tools."
        raise ToolError(why, type="unknown_tool", fatal=True)
    if described is None:
        raise ToolError(f"Unknown tool {call.name!r}. The tools are {context.registry.names}.", type="unknown_tool")
    if described.signature is None or not callable(function):
        raise ToolError(f"Tool {call.name!r} is declared, but nothing here runs it.", type="unknown_tool")
    positional, keywords = described.signature.bind(described.signature.validate(call.arguments), context)
    if (seconds := described.settings.timeout) is None:
        return await _called(function, positional, keywords)
    try:
        async with asyncio.timeout(seconds) as limit:
            return await _called(function, positional, keywords)
    except TimeoutError:
        if not limit.expired():
            raise
        raise ToolError(f"The call timed out after {seconds:g} s and may have taken effect.", type="timeout") from None


async def _called(function: Callable[..., Any], positional: list[Any], keywords: dict[str, Any]) -> object:
    """Call the function. A generator or a cursor does its work as it is read, so reading it is part of the call."""
    is_awaited = True

    def drained(value: object) -> object:
        return list(itertools.takewhile(lambda _: is_awaited, value)) if isinstance(value, Iterator) else value

    try:
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            value = await function(*positional, **keywords)
        else:  # A cursor can be read only on the thread that made it.
            value = await call_off_loop(lambda: drained(function(*positional, **keywords)))
        if inspect.isgenerator(value):
            return await call_off_loop(drained, value)
        return [each async for each in value] if inspect.isasyncgen(value) else drained(value)
    finally:
        is_awaited = False
