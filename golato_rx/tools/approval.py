"""Deciding whether a call must wait for approval."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import Any

from golato_rx.reactive.listeners import log
from golato_rx.reactive.threads import call_off_loop
from golato_rx.tools.tool import Described, describe
from golato_rx.values.errors import ToolError
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import ToolCall
from golato_rx.values.request import ToolLike


def needs_approval(tool: ToolLike, call: ToolCall) -> bool | Awaitable[bool]:
    """Say whether the call needs approval. The answer is an awaitable only if the tool's function must be asked."""
    described = describe(tool)
    rule = described.settings.approval
    if isinstance(rule, bool):
        return rule
    if call.arguments is None:
        return False  # It cannot run.
    return _ask(rule, described, call.arguments)


def can_be_judged(tool: ToolLike, call: ToolCall) -> bool:
    """Say whether the tool's approval function could be asked, which it is not while the arguments are invalid.

    An earlier call of the batch may yet make them valid, as by creating a file.
    """
    described = describe(tool)
    if described.signature is None or call.arguments is None or not callable(described.settings.approval):
        return True
    try:
        described.signature.validate(call.arguments)
    except Exception:
        return False
    return True


async def _ask(rule: Callable[[dict[str, Any]], object], tool: Described, arguments: Json) -> bool:
    assert tool.signature is not None
    try:
        values = tool.signature.validate(arguments)
    except ToolError:
        return False  # It cannot run, and the model will read why.
    except Exception:
        return True  # A validator broke, and may not the next time.
    try:
        return bool(await call_off_loop(rule, _stated_defaults(tool) | values))
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        log.exception("The approval function of tool %s failed, so its call waits for a decision", tool.definition.name)
        return True


def _stated_defaults(tool: Described) -> Json:
    """Give the defaults in a schema that came by hand or from an MCP server, which no signature holds."""
    properties = (tool.settings.schema or {}).get("properties", {}).items()
    return {
        name: copy.deepcopy(each["default"])
        for name, each in properties
        if isinstance(each, dict) and "default" in each
    }
