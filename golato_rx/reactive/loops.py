"""Which event loop does the work: the running one, or else one shared loop on a background thread."""

import asyncio
import atexit
import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from contextvars import Context
from typing import Any, TypeVar

from reactivex.abc import SchedulerBase
from reactivex.scheduler.eventloop import AsyncIOScheduler

T = TypeVar("T")

_EXIT_GRACE_SECONDS = 1.0
_WAIT_SLICE_SECONDS = 0.2

running_loop: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop
_lock = threading.Lock()
_background: asyncio.AbstractEventLoop | None = None


def home_loop(scheduler: object = None) -> asyncio.AbstractEventLoop:
    """The running loop, else that of an asyncio scheduler, else the background loop."""
    return running_loop() or getattr(scheduler, "_loop", None) or background_loop()


def background_loop() -> asyncio.AbstractEventLoop:
    global _background
    with _lock:
        if _background is None:
            _background = asyncio.new_event_loop()
            threading.Thread(target=_background.run_forever, name="golato_rx", daemon=True).start()
        return _background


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
    """In slices: a Ctrl-C that lands just before a wait begins, or on another thread, is seen only once it ends."""
    give_up = time.monotonic() + (math.inf if timeout is None else timeout)
    while not event.wait(min(_WAIT_SLICE_SECONDS, give_up - time.monotonic())):
        if time.monotonic() >= give_up:
            return False
    return True


def scheduler_for(loop: asyncio.AbstractEventLoop) -> SchedulerBase:
    """What our consumers subscribe with, so that stock time operators use the loop and not timer threads."""
    return AsyncIOScheduler(loop)


async def wait_for_tasks(notes: Iterable[object]) -> None:
    loop = asyncio.get_running_loop()
    if tasks := [note for note in notes if isinstance(note, asyncio.Task) and note.get_loop() is loop]:
        await asyncio.wait(tasks)


def call_soon(loop: asyncio.AbstractEventLoop, action: Callable[[], object], context: Context | None = None) -> bool:
    """Run `action` on the loop's next turn, from any thread. False if the loop has closed."""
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
    """A forked child has the parent's loop but not its thread."""
    global _background, _lock
    _background, _lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_background)
