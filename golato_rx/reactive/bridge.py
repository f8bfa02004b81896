"""The one bridge from a coroutine to an observable."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import Any, TypeVar

from reactivex import Observable
from reactivex.scheduler import VirtualTimeScheduler

from golato_rx.reactive.cleanup import note_cancelled, still_cleaning_up
from golato_rx.reactive.enclosing import OnReport, enclose
from golato_rx.reactive.lifetime import lifetime
from golato_rx.reactive.link import Args, Link, link_to, linked
from golato_rx.reactive.loops import call_on, call_soon, home_loop, running_loop
from golato_rx.values.checks import check_callable, require
from golato_rx.values.errors import Aborted, OptionsError, ParseError, ToolError
from golato_rx.values.events import Failed
from golato_rx.values.response_error import note_response_error

T = TypeVar("T")
Emit = Callable[[T], None]

_NOT_ON_VIRTUAL_TIME = (
    "this pipeline cannot run on virtual time, since it awaits a coroutine, such as gx.generate, a tool, an async"
    " callback or a model that is not scripted: use gx.observe with gx.testing.scripted, or test it on an event loop"
)


def from_async(function: Callable[[], AsyncIterable[T] | Awaitable[T]]) -> Observable[T]:
    """Make an observable of a coroutine function's value, or of an async generator function's items.

    Each subscription calls `function` in a task of its own. Disposing, from any thread, cancels that.
    """
    check_callable("the argument of from_async", function)

    async def produce(emit: Emit[T]) -> None:
        made = function()
        if not isinstance(made, AsyncIterable):
            require(inspect.isawaitable(made), "what the function of from_async returns", "an awaitable", made)
            return emit(await made)
        try:
            async for item in made:
                emit(item)
        finally:
            if inspect.isasyncgen(made):
                await made.aclose()

    return from_task(produce)


def from_task(produce: Callable[[Emit[T], *Args], Awaitable[None]], *args: *Args) -> Observable[T]:
    """Run `produce(emit, *args)` in a task for each subscription. Disposing, from any thread, cancels the task."""
    return linked(_Producer, produce, args)


def from_call(
    function: Callable[[], Any], expand: Callable[[Any], Iterable[T]], on_report: OnReport | None = None
) -> Observable[T]:
    """The items that `expand` makes of a function's value. A sync function needs no loop, so virtual time will do.

    With `on_report`, an async function may `delegate`, and the events of its inner runs go there.
    """
    return linked(_FunctionCall, function, expand, on_report)


def just(*items: T) -> Observable[T]:
    """Emit `items` during `subscribe`. The stock `of` goes through the scheduler, which costs a loop turn or a tick."""
    return from_call(lambda: items, iter)


def deferred(function: Callable[..., Observable[T] | Awaitable[Observable[T]]], *args: object) -> Observable[T]:
    """The observable that `function(*args)` gives for each subscription, at once or when awaited. It may raise."""
    return linked(link_to_call, function, *args)


def link_to_call(function: Callable[..., Observable[T] | Awaitable[Observable[T]]], *args: object) -> Link[Any, T]:
    """Make one subscription to `deferred(function, *args)`, which begins when it is attached."""
    try:
        made = function(*args)
    except Exception as error:
        return _Later(error)
    return link_to(made, stays_on_loop=True) if isinstance(made, Observable) else _Later(made)


class _Later(Link[Any, Any]):
    """The response of a model's function that gave no observable at once: it raised, or it gave an awaitable."""

    stays_on_loop = True

    def __init__(self, made: object) -> None:
        super().__init__()
        self._made: Any = made

    def begin(self) -> None:
        if isinstance(made := self._made, Exception):
            return self.on_error(made)
        return self.follow(from_call(lambda: made, lambda source: [source], self.emit), self._keep, self._follow_it)

    def on_error(self, error: Exception) -> None:
        """An inner run's error that the function let out, as by `unwrap`, is a failure of this response and no bug."""
        if isinstance(error, ParseError | ToolError) and not isinstance(self._made, Observable):
            note_response_error(error)
            self.emit(Failed(error))
        self.fail(error)

    def _keep(self, source: object) -> None:
        self._made = source

    def _follow_it(self) -> None:
        require(isinstance(self._made, Observable), "what a model or a flow gives", "an observable", self._made)
        self.follow(self._made, self.emit)


class _FunctionCall(Link[T, T]):
    """A subscription to `from_call`."""

    def __init__(
        self, function: Callable[[], Any], expand: Callable[[Any], Iterable[T]], on_report: OnReport | None
    ) -> None:
        super().__init__()
        self._on_report = on_report
        self._function = function
        self._expand = expand
        self._coroutine: Any = None

    def begin(self) -> None:
        value = self._function()
        if inspect.isawaitable(value):
            self._coroutine = value
            self.follow(from_task(self._await), self._give)
        else:
            self._give(value)
            self.complete()

    async def _await(self, emit: Emit[Any]) -> None:
        awaitable, self._coroutine = self._coroutine, None
        if self._on_report is not None:
            awaitable = enclose(awaitable, functools.partial(self.run_safely, self._on_report))
        emit(await awaitable)

    def _give(self, value: object) -> None:
        for item in self._expand(value):
            self.emit(item)

    def release(self) -> None:
        super().release()
        self._on_report = None
        if inspect.iscoroutine(self._coroutine):
            self._coroutine.close()  # It never began, and would warn of that.


class _Producer(Link[None, T]):
    """A subscription to `from_task`, which owns the task."""

    _task: asyncio.Task[None] | None = None
    _is_unwinding = False

    def __init__(self, produce: Callable[..., Awaitable[None]], args: tuple[object, ...]) -> None:
        super().__init__()
        self._produce, self._args = produce, args

    def begin(self) -> None:
        if isinstance(self.scheduler, VirtualTimeScheduler):
            raise OptionsError(_NOT_ON_VIRTUAL_TIME)
        if loop := running_loop():
            self._home = loop
            self._start()
        else:
            self._home = home_loop(self.scheduler)
            call_soon(self._home, self._start)

    def _start(self) -> None:
        context = contextvars.copy_context()
        task = self._task = self._home.create_task(self._run(), context=context)
        self._lifetime = lifetime(self._home)
        self._lifetime.tasks[task] = context
        task.add_done_callback(self._finished)

    async def _run(self) -> None:
        if self._task is None:
            await asyncio.sleep(0)  # An eager task factory must not emit before `subscribe` has returned.
        if self.disposed:
            return
        try:
            await self._produce(self._emit, *self._args)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            self._is_unwinding = True
            if not self.disposed:
                self.report(error)
        else:
            self._is_unwinding = True
            self.run_safely(self.complete)
            if self._task is not None and self._task.remove_done_callback(self._finished):
                self._finished(self._task)  # Doing it now saves the loop a callback.

    def _emit(self, value: T) -> None:
        try:
            self.emit(value)
        except BaseException as error:
            # A subscriber's bug must not unwind into the producer, which would take it for a failure of its own.
            self.report(error)
        if self.disposed and not self._is_unwinding and self._inside_task():
            # Unwind from here: `Task.cancel` would instead strike the first await of the producer's clean-up.
            self._is_unwinding = True
            raise asyncio.CancelledError

    def _inside_task(self) -> bool:
        return running_loop() is self._home and asyncio.current_task() is self._task

    def _finished(self, task: asyncio.Task[None]) -> None:
        del self._lifetime.tasks[task]
        self._task = None
        if task.cancelled():
            with contextlib.suppress(Aborted):
                self.fail(Aborted("the task was cancelled from outside, as when its event loop ends"))

    def release(self) -> None:
        if not self._is_unwinding and self._task is not None:
            still_cleaning_up(self._task)
            if running_loop() is self._home:
                note_cancelled(self._task, self._lifetime.tasks[self._task])
            for hook in self._lifetime.on_dispose.pop(self._task, {}).values():
                hook()
            (call_soon if self._inside_task() else call_on)(self._home, self._cancel)

    def _cancel(self) -> None:
        if self._task is not None and not self._is_unwinding:
            self._is_unwinding = True
            self._task.cancel()
