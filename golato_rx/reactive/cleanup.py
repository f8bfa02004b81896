"""`dispose()` returns at once, yet a cancelled task may still be cleaning up. This lets the caller wait for it."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import Any

from reactivex.abc import DisposableBase

from golato_rx.reactive.loops import running_loop


class _Collecting(threading.local):
    tasks: list[asyncio.Task[Any]] | None = None


_collecting = _Collecting()


def dispose_and_collect(subscription: DisposableBase) -> list[asyncio.Task[Any]]:
    """Dispose, and give the tasks that this cancelled. Disposal runs up a whole pipeline in one call."""
    outer = _collecting.tasks
    tasks = _collecting.tasks = []
    try:
        subscription.dispose()
    finally:
        _collecting.tasks = outer
    return tasks


def still_cleaning_up(*tasks: asyncio.Task[Any]) -> None:
    """Add tasks to those that the `dispose_and_collect` under way will give."""
    if _collecting.tasks is not None:
        _collecting.tasks += tasks


class CancelledTasks:
    """The tasks of one run that were cancelled on its way, as the losers of a race are, and have not ended yet."""

    __slots__ = ("outer", "tasks")

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self.outer = _cancelled.get()  # Those of the run around this one, which must not end before them either.

    def watch(self, subscribe: Callable[[], None]) -> None:
        """Call `subscribe`, and take note of the tasks that come of it if they are ever cancelled."""
        token = _cancelled.set(self)
        try:
            subscribe()
        finally:
            _cancelled.reset(token)

    def when_ended(self, action: Callable[[], None]) -> None:
        """Call `action` once those on the running loop have ended, which is usually now."""
        loop = running_loop() if self.tasks else None
        task = next((each for each in self.tasks.copy() if each.get_loop() is loop and not each.done()), None)
        if task is None:
            action()
        else:
            task.add_done_callback(lambda _: self.when_ended(action))

    def stop_watching(self) -> None:
        """Let go of the outer run, or runs that each start the next would form a chain without end."""
        self.outer = None


_cancelled: ContextVar[CancelledTasks | None] = ContextVar("cancelled tasks", default=None)


def note_cancelled(task: asyncio.Task[Any], context: Context) -> None:
    """Add a task to the `CancelledTasks` of the runs that it works for. `context` is the task's own."""
    run = context.get(_cancelled)
    while run is not None:
        run.tasks.add(task)
        task.add_done_callback(run.tasks.discard)
        run = run.outer
