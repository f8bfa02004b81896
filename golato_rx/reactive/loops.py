"""Which event loop does the work: the running one, or else one shared loop on a background thread."""

import asyncio
import atexit
import contextlib
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from contextvars import Context
from typing import Any, TypeVar

from reactivex import typing as rx_typing
from reactivex.abc import DisposableBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable
from reactivex.scheduler import VirtualTimeScheduler
from reactivex.scheduler.eventloop import AsyncIOScheduler

from golato_rx.reactive.threads import call_in_thread

if sys.platform == "win32":
    from asyncio import ProactorEventLoop as _PlatformLoop
else:
    from asyncio import SelectorEventLoop as _PlatformLoop

T = TypeVar("T")

_EXIT_GRACE_SECONDS = 1.0
_WAIT_SLICE_SECONDS = 0.2


class _SharedLoop(_PlatformLoop):
    """The background loop, which serves every blocking caller for as long as the process lives."""

    thread_id: int | None = None

    def serve(self) -> None:
        self.thread_id = threading.get_ident()
        while True:
            try:
                self.run_forever()
            except (SystemExit, KeyboardInterrupt):  # The two that asyncio lets out of a callback.
                logging.getLogger("golato_rx").exception("A callback tried to end the shared event loop")

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> "asyncio.Future[T]":  # type: ignore[override]
        """Use our own threads, so that host names can still be looked up after the main thread has ended."""
        if executor is None:
            return self.create_task(call_in_thread(lambda: func(*args)))
        return super().run_in_executor(executor, func, *args)


_lock = threading.Lock()
_background: _SharedLoop | None = None
_stopped_loops: set[asyncio.AbstractEventLoop] = set()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return None
    # Under gevent all threads are greenlets of one, so asyncio shows the shared loop to each of them.
    return None if loop is _background and _background.thread_id != threading.get_ident() else loop


def home_loop(scheduler: object = None) -> asyncio.AbstractEventLoop:
    """The running loop, else that of an asyncio scheduler, else the background loop."""
    if loop := running_loop():
        return loop
    if isinstance(scheduler, LoopScheduler):
        return scheduler.loop
    # A stock asyncio scheduler has no public way to name its loop.
    return getattr(scheduler, "_loop", None) or background_loop()


def background_loop() -> asyncio.AbstractEventLoop:
    global _background
    with _lock:
        if _background is not None:
            return _background
        loop = _background = _SharedLoop()
    threading.Thread(target=loop.serve, name="golato_rx", daemon=True).start()
    return loop


def blocking_loop() -> asyncio.AbstractEventLoop:
    """The loop that works while the caller blocks."""
    loop = background_loop()
    refuse_to_block(loop)
    return loop


def refuse_to_block(loop: asyncio.AbstractEventLoop) -> None:
    if running_loop() is loop:
        raise RuntimeError("a blocking call here would stop the event loop that does the work: use await or async for")


def run_and_wait(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the background loop. An interrupted wait cancels it."""
    future, done = asyncio.run_coroutine_threadsafe(work, blocking_loop()), threading.Event()
    future.add_done_callback(lambda _: done.set())
    try:
        wait_interruptibly(done)
        return future.result()
    finally:
        future.cancel()


def wait_interruptibly(event: threading.Event, timeout: float | None = None) -> bool:
    """Wait for `event` in short slices, since one long wait could miss a Ctrl-C. False means that time ran out."""
    give_up = time.monotonic() + (math.inf if timeout is None else timeout)
    stopped = None
    try:
        while not event.wait(min(_WAIT_SLICE_SECONDS, give_up - time.monotonic())):
            if time.monotonic() >= give_up:
                return False
            if stopped := running_loop():
                _stopped_loops.add(stopped)
        return True
    finally:
        _stopped_loops.discard(stopped)


def is_stopped(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether the loop is not running, or its thread has been waiting in one of our blocking calls."""
    return loop in _stopped_loops or not loop.is_running()


def raise_if_ctrl_c(error: BaseException) -> None:
    """Raise `error` if it is a Ctrl-C. Anything else from users' code, even `SystemExit`, only ends its stream."""
    if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
        raise error


class LoopScheduler(AsyncIOScheduler):
    """A scheduler on which any thread can schedule and dispose without blocking, unlike the stock thread-safe one."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, on_error: Callable[[BaseException], object] | None = None
    ) -> None:
        """`on_error` hears what an action raises, which would otherwise leave the stream open for ever."""
        super().__init__(loop)
        self.loop = loop
        self._on_error = on_error

    def schedule(self, action: rx_typing.ScheduledAction[T], state: T | None = None) -> DisposableBase:
        return self.schedule_relative(0.0, action, state)

    def schedule_relative(
        self, duetime: rx_typing.RelativeTime, action: rx_typing.ScheduledAction[T], state: T | None = None
    ) -> DisposableBase:
        loop, seconds, work = self.loop, self.to_seconds(duetime), CompositeDisposable()

        def run() -> None:
            try:
                if not work.is_disposed:
                    work.add(self.invoke_action(action, state))
            except BaseException as error:
                raise_if_ctrl_c(error)
                if self._on_error is None:
                    raise
                self._on_error(error)

        def set_timer() -> None:
            timer = loop.call_later(seconds, run)
            work.add(Disposable(lambda: call_on(loop, timer.cancel)))

        if seconds > 0:
            call_on(loop, set_timer)
        else:
            call_soon(loop, run)
        return work


def scheduler_for(
    scheduler: SchedulerBase | asyncio.AbstractEventLoop | None = None,
    *,
    on_error: Callable[[BaseException], object] | None = None,
) -> SchedulerBase:
    """Give a scheduler for timers, from the scheduler that came with a subscription or from an event loop.

    A virtual-time scheduler is given back as it is. Otherwise the result is thread-safe, and runs on the event loop
    that was given, the running one, or else the shared background one. An exception in one of its actions goes to
    `on_error`, or by default to the loop's exception handler.
    """
    if isinstance(scheduler, VirtualTimeScheduler):
        return scheduler
    loop = scheduler if isinstance(scheduler, asyncio.AbstractEventLoop) else home_loop(scheduler)
    return LoopScheduler(loop, on_error)


async def wait_for_tasks(candidates: Iterable[object]) -> None:
    """Wait for those of `candidates` that are tasks of the running loop."""
    loop = asyncio.get_running_loop()
    if tasks := [each for each in candidates if isinstance(each, asyncio.Task) and each.get_loop() is loop]:
        await asyncio.wait(tasks)


def call_soon(loop: asyncio.AbstractEventLoop, action: Callable[[], object], context: Context | None = None) -> bool:
    """Run `action` on the loop's next turn, from any thread. Return false if the loop has closed."""
    try:
        (loop.call_soon if running_loop() is loop else loop.call_soon_threadsafe)(action, context=context)
    except RuntimeError:
        return False
    return True


def call_on(loop: asyncio.AbstractEventLoop, action: Callable[[], object]) -> None:
    """Run `action` now if this is the loop's thread, and otherwise on its next turn."""
    if running_loop() is loop:
        action()
    else:
        call_soon(loop, action)


async def _wind_down() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await asyncio.get_running_loop().shutdown_asyncgens()


@atexit.register
def _close_background() -> None:
    if _background is not None:
        with contextlib.suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(_wind_down(), _background).result(_EXIT_GRACE_SECONDS)


def _forget_background() -> None:
    """Drop the background loop in a forked child, which does not have its thread."""
    global _background, _lock
    _background, _lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_background)
