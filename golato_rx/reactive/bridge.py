"""The one bridge from a coroutine to an observable."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase
from reactivex.disposable import Disposable

from golato_rx.reactive.leftovers import leave
from golato_rx.reactive.lifetime import lifetime
from golato_rx.reactive.loops import call_on, call_soon, home_loop, running_loop
from golato_rx.values.errors import Aborted

T = TypeVar("T")
Emit = Callable[[T], None]


def from_async(produce: Callable[[Emit[T]], Awaitable[None]]) -> Observable[T]:
    """Run `produce(emit)` in a task for each subscription. Disposing, from any thread, cancels the task."""
    return Observable(lambda observer, scheduler: _Producer(produce, observer, home_loop(scheduler)))


def from_call(function: Callable[[], Any]) -> Observable[Any]:
    """The one value of a sync or async function. A sync one needs no loop, so it also works on virtual time."""

    def subscribe(observer: ObserverBase[Any], scheduler: Any) -> DisposableBase:
        value = function()
        if inspect.isawaitable(value):

            async def produce(emit: Emit[Any]) -> None:
                emit(await value)

            return _Producer(produce, observer, home_loop(scheduler), never_started=getattr(value, "close", None))
        observer.on_next(value)
        observer.on_completed()
        return Disposable()

    return Observable(subscribe)


async def call_off_loop(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Await a user's function, which gets a thread of its own unless it is async.

    The thread is a daemon outside any pool: a batch is not capped by the core count, and an abandoned call holds up
    neither other calls nor the interpreter's exit.
    """
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        return await function(*args, **keywords)
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = function(*args, **keywords), None
        except BaseException as error:
            outcome = None, error
        call_soon(loop, lambda: None if done.done() else done.set_result(outcome))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="golato_rx call", daemon=True).start()
    value, error = await done
    if error is not None:
        raise error
    return await value if inspect.isawaitable(value) else value


def report_error(observer: ObserverBase[Any], error: Exception) -> None:
    """Call `on_error`. What nobody is left to handle goes to the loop's exception handler, so it is never silent."""
    try:
        if getattr(observer, "is_stopped", False):
            raise error
        observer.on_error(error)
    except Exception as unhandled:
        if (loop := running_loop()) is None:
            raise
        loop.call_exception_handler({"message": "Unhandled error in a golato_rx stream", "exception": unhandled})


class _Producer(DisposableBase, Generic[T]):
    def __init__(
        self,
        produce: Callable[[Emit[T]], Awaitable[None]],
        observer: ObserverBase[T],
        loop: asyncio.AbstractEventLoop,
        never_started: Callable[[], object] | None = None,
    ) -> None:
        self._produce = produce
        self._observer = observer
        self._loop = loop
        self._never_started = never_started
        self._task: asyncio.Task[None] | None = None
        self._disposed = False
        self._ending = False
        call_on(loop, self._start)

    def _start(self) -> None:
        task = self._task = self._loop.create_task(self._run())
        self._held_in = lifetime().tasks
        self._held_in.add(task)
        task.add_done_callback(self._finished)

    async def _run(self) -> None:
        if self._task is None:
            await asyncio.sleep(0)  # An eager task factory must not emit before `subscribe` has returned.
        if self._disposed:
            return
        self._never_started = None
        try:
            await self._produce(self._emit)
        except Exception as error:
            self._ending = True
            if not self._disposed:
                report_error(self._observer, error)
            return
        self._ending = True
        try:
            self._observer.on_completed()
        except Exception as error:
            report_error(self._observer, error)

    def _emit(self, value: T) -> None:
        try:
            self._observer.on_next(value)
        except Exception as error:
            # A subscriber's bug must not unwind into the producer, which would take it for a failure of its own.
            report_error(self._observer, error)
            self.dispose()
        if self._disposed and not self._ending and self._inside_task():
            # Unwind from here: `Task.cancel` would instead strike the first await of the producer's clean-up.
            self._ending = True
            raise asyncio.CancelledError

    def _inside_task(self) -> bool:
        return running_loop() is self._loop and asyncio.current_task() is self._task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._held_in.discard(task)
        self._task = None
        if self._never_started:
            self._never_started()
        if task.cancelled() and not self._disposed:
            with contextlib.suppress(Aborted):
                self._observer.on_error(Aborted("the task was cancelled from outside, as when its event loop ends"))

    def dispose(self) -> None:
        if self._disposed:
            return
        self._disposed = True
        if self._ending:
            return
        if self._task is not None:
            leave(self._task)
        (call_soon if self._inside_task() else call_on)(self._loop, self._cancel)

    def _cancel(self) -> None:
        if self._task is not None and not self._ending:
            self._ending = True
            self._task.cancel()
