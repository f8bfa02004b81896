"""Runs a call on the event loop that opened the MCP session, which works on no other."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from golato_rx.reactive.loops import is_stopped
from golato_rx.values.errors import ToolError

T = TypeVar("T")

_BLOCKED_SECONDS = 5.0
_BUSY_SECONDS = 60.0  # Users' own code may hold the loop, and may or may not be waiting for this run.


async def run_on(loop: asyncio.AbstractEventLoop, request: Callable[[], Awaitable[T]]) -> T:
    """Await `request()` on `loop`. If that is blocked or closed, the run ends, since any other call would fail."""
    if asyncio.get_running_loop() is loop:
        return await request()
    if loop.is_closed():
        raise ToolError("The event loop of the MCP session has closed, so the call was not made.", fatal=True)
    begun: Future[None] = Future()

    async def on_that_loop() -> T:
        if not begun.set_running_or_notify_cancel():
            raise asyncio.CancelledError
        begun.set_result(None)
        return await request()

    outcome = asyncio.run_coroutine_threadsafe(on_that_loop(), loop)
    try:
        start, waited = asyncio.wrap_future(begun), 0.0
        while not start.done() and waited < (_BLOCKED_SECONDS if is_stopped(loop) else _BUSY_SECONDS):
            await asyncio.wait([start], timeout=_BLOCKED_SECONDS)
            waited += _BLOCKED_SECONDS
        if begun.cancel():
            raise ToolError(
                f"The event loop of the MCP session did not run for {waited:g} s, so the call was not made. "
                "A blocking call such as gx.generate_sync stops that loop: use await gx.generate there.",
                fatal=True,
            )
        return await asyncio.wrap_future(outcome)
    finally:
        begun.cancel()
        outcome.cancel()
