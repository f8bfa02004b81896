"""Users' blocking functions, off the event loop."""

import asyncio
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

_IDLE_SECONDS = 0.1  # Long enough for a busy process to reuse a thread, which costs more than most calls.
_Work = Callable[[], Callable[[], object]]  # It returns what reports its outcome.
_idle: "list[queue.SimpleQueue[_Work]]" = []


async def call_off_loop(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call a function, sync or async, without blocking the event loop. A sync one gets a thread to itself."""
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        return await function(*args, **keywords)
    value = await call_in_thread(lambda: function(*args, **keywords))
    return await value if inspect.isawaitable(value) else value


async def call_in_thread(function: Callable[[], Any]) -> Any:
    """Await `function` on a daemon thread.

    A standard executor would cap a batch by the core count, let an abandoned call hold up the interpreter's exit, and
    refuse all work once the main thread has ended.
    """
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> "Callable[[], object]":
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = context.run(function), None
        except BaseException as error:
            outcome = None, error
        return lambda: loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(outcome))

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="golato_rx call", daemon=True).start()
    inbox.put(work)
    value, error = await done
    if error is not None:
        raise error
    return value


def _serve(inbox: "queue.SimpleQueue[_Work]") -> None:
    while True:
        try:
            report = inbox.get(timeout=_IDLE_SECONDS)()
        except queue.Empty:
            try:
                return _idle.remove(inbox)
            except ValueError:
                continue  # A caller has just claimed this thread.
        _idle.append(inbox)
        with contextlib.suppress(RuntimeError):  # The caller's loop has closed.
            report()
        del report


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
