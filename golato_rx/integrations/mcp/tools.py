"""Lists an MCP server's tools, and calls them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, ClientSession, ConnectionClosedError, MCPError, RequestTimeoutError, types
from pydantic import ValidationError

from golato_rx.integrations.mcp.names import portable_names
from golato_rx.integrations.mcp.results import as_result
from golato_rx.integrations.mcp.session_loop import run_on
from golato_rx.tools.context import ToolContext
from golato_rx.tools.tool import tool
from golato_rx.values.checks import require
from golato_rx.values.errors import ToolError
from golato_rx.values.messages import ToolResult

_MAX_PAGES = 1_000


async def mcp_tools(
    session: Client | ClientSession,
    *,
    prefix: str = "",
    timeout: float | None = None,
    approval: bool | Callable[[types.Tool], bool] = False,
) -> list[Callable[..., Awaitable[ToolResult]]]:
    """List the tools that a connected server has now, for `tools=`. They work while the session stays open.

    `prefix` goes before each name. `timeout` and `approval` are those of `gx.tool`; `approval` may also be a function
    of the server's listing of a tool.
    """
    require(isinstance(session, Client | ClientSession), "session", "an mcp Client or ClientSession", session)
    require(isinstance(prefix, str), "prefix", "text", prefix)
    require(isinstance(approval, bool) or callable(approval), "approval", "True, False or a function", approval)
    listed = await _list_all(session)
    names = portable_names([prefix + each.name for each in listed])
    return [
        tool(
            name=name,
            description=each.description or each.title or "",
            schema={"properties": {}} | each.input_schema,  # Some providers refuse an object without them.
            timeout=timeout,
            approval=bool(approval(each)) if callable(approval) else approval,
        )(_tool_function(session, each.name, name))
        for name, each in zip(names, listed, strict=True)
    ]


async def _list_all(session: Client | ClientSession) -> list[types.Tool]:
    by_name: dict[str, types.Tool] = {}
    cursor: str | None = None
    seen: set[str | None] = set()
    while cursor not in seen:  # The last page has no cursor, as the first had none. A repeated one has nothing new.
        if len(seen) == _MAX_PAGES:
            raise ToolError(f"the MCP server's list of tools has not ended after {_MAX_PAGES} pages")
        seen.add(cursor)
        if isinstance(session, Client):
            page = await session.list_tools(cursor=cursor)
        else:
            page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        by_name |= {each.name: each for each in page.tools}
        cursor = page.next_cursor
    return list(by_name.values())


def _tool_function(
    session: Client | ClientSession, remote_name: str, name: str
) -> Callable[..., Awaitable[ToolResult]]:
    loop = asyncio.get_running_loop()

    async def call(context: ToolContext[object], /, **arguments: Any) -> ToolResult:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            context.emit({"progress": progress, "total": total, "message": message})

        try:
            result = await run_on(
                loop, lambda: session.call_tool(remote_name, arguments, progress_callback=on_progress)
            )
        except (ConnectionClosedError, RequestTimeoutError) as error:
            raise ToolError(f"The MCP server gave no answer ({error}). The call may have taken effect.") from error
        except MCPError as error:
            raise ToolError(f"The MCP server answered with error {error.code}: {error}") from error
        except (RuntimeError, ValidationError) as error:
            # The `mcp` package raises these after the tool ran, for a result that misfits its schema. A model that
            # took that for a failure would call again.
            raise ToolError(
                f"The call was sent and may have taken effect, but its result could not be read: {error}"
            ) from error
        return as_result(context.call_id, name, result)

    call.__name__ = call.__qualname__ = name
    return call
