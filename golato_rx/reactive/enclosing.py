"""How a user's function reaches the run that called it, so that the runs which it starts are seen and counted there."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from threading import get_ident
from typing import Any, TypeAlias, TypeVar

from golato_rx.reactive.lifetime import lifetime
from golato_rx.reactive.loops import call_soon
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Nested, Spent

T = TypeVar("T")
OnReport: TypeAlias = Callable[[Nested | Spent], None]

_current: "ContextVar[EnclosingRun | None]" = ContextVar("enclosing run", default=None)


class EnclosingRun:
    """The run that called a flow's function, a check, a `prepare` function or a tool, while that call lasts."""

    def __init__(self, on_report: OnReport, task: "asyncio.Task[Any]") -> None:
        self._on_report: OnReport | None = on_report
        self._task = task
        self._loop, self._thread = task.get_loop(), get_ident()
        self._inner: dict[asyncio.Future[Any], Callable[[], None]] = {}
        self._is_ending = False

    def report(self, event: Nested | Spent) -> None:
        """Add an event to the run's stream, from any thread. Once the function has ended, this does nothing."""
        if get_ident() != self._thread:
            call_soon(self._loop, functools.partial(self.report, event))
        elif self._on_report is not None:
            self._on_report(event)

    def add_inner(self, ended: "asyncio.Future[Any]", stop: Callable[[], None]) -> None:
        """Tie work to the call. If the call ends or is cancelled first, it calls `stop` and waits for `ended`."""
        self._inner[ended] = stop
        ended.add_done_callback(self._inner.pop)
        lifetime(self._loop).on_dispose.setdefault(self._task, {})[self] = self._stop

    def _stop(self) -> None:
        self._is_ending = True
        for stop in list(self._inner.values()):
            stop()

    async def _end(self) -> None:
        try:
            self._stop()
            if unfinished := [each for each in self._inner.copy() if each.get_loop() is self._loop and not each.done()]:
                await asyncio.wait(unfinished)
        finally:
            self._on_report = None
            hooks = lifetime(self._loop).on_dispose
            if hooks.get(self._task, {}).pop(self, None) and not hooks[self._task]:
                del hooks[self._task]


def enclosing_run() -> EnclosingRun:
    """Give the run for which the calling code is working. Outside any run, this raises an `OptionsError`."""
    run = _current.get()
    if run is None or run._is_ending:
        raise OptionsError(
            "there is no run around this code: gx.delegate must be awaited inside a flow's function, a check, "
            "a prepare function or a tool, before that returns. Use gx.generate anywhere else"
        )
    return run


async def enclose(work: Awaitable[T], on_report: OnReport, task: "asyncio.Task[Any] | None" = None) -> T:
    """Await a user's function with an `EnclosingRun`, and end the inner runs that it leaves behind.

    `task` is the task of `from_task` that the work belongs to, by default the current one. Disposing that stops the
    inner runs at once, where its cancellation would take some turns of the loop, in which they could spend unheard.
    """
    task = task or asyncio.current_task()
    assert task is not None
    run = EnclosingRun(on_report, task)
    outer = _current.get()
    _current.set(run)
    try:
        return await work
    finally:
        _current.set(outer)
        await run._end()


async def enclose_once(work: Awaitable[T]) -> T:
    """Await a user's function that may `delegate`, also where no run encloses it, as when a checkpoint asks a check."""
    run = _current.get()
    return await (enclose(work, lambda _: None) if run is None or run._is_ending else work)
