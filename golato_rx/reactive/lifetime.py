"""What an event loop has open, to be ended when the loop ends."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Callable
from contextvars import Context
from typing import Any


class Lifetime:
    """The work and the resources of one event loop, which are ended when the loop ends.

    `asyncio.run` cancels tasks, but work that waits on a timer or in a queue has none, and would never end.
    """

    def __init__(self) -> None:
        self.aborts: dict[object, Callable[[], None]] = {}
        self.tasks: dict[asyncio.Task[Any], Context] = {}  # A loop holds its tasks only weakly.
        self.on_dispose: dict[asyncio.Task[Any], dict[object, Callable[[], None]]] = {}  # What disposal calls first.
        self.resources: dict[object, Any] = {}  # Each has `aclose`.
        # A suspended async generator is the one hook that a loop calls before it closes.
        self._hook = self._until_the_end()
        with contextlib.suppress(StopIteration):
            self._hook.asend(None).send(None)

    async def _until_the_end(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            while self.aborts:
                self.aborts.popitem()[1]()
            for task in self.tasks:
                task.cancel()
            if self.tasks:
                await asyncio.wait(self.tasks)
            await self.close_resources()
            _lifetimes.pop(asyncio.get_running_loop(), None)

    async def close_resources(self) -> None:
        while self.resources:
            await self.resources.popitem()[1].aclose()


_lifetimes: dict[asyncio.AbstractEventLoop, Lifetime] = {}
_inherited: list[Lifetime] = []


def lifetime(loop: asyncio.AbstractEventLoop | None = None) -> Lifetime:
    """The `Lifetime` of the running loop. A caller that knows the loop saves the look-up by passing it."""
    loop = loop or asyncio.get_running_loop()
    if loop not in _lifetimes:
        for closed in [each for each in list(_lifetimes) if each.is_closed()]:
            _lifetimes.pop(closed, None)
        _lifetimes[loop] = Lifetime()
    return _lifetimes[loop]


def task_context() -> Context:
    """The context of the running task of `from_task`. `Task.get_context` exists only from Python 3.12."""
    task = asyncio.current_task()
    assert task is not None
    return lifetime(task.get_loop()).tasks[task]


def _disown() -> None:
    """Set the parent's lifetimes aside in a forked child, which must neither use their sockets nor close them."""
    _inherited.extend(_lifetimes.values())
    _lifetimes.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
