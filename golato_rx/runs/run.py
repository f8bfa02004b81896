"""A live handle on one run."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase
from reactivex.disposable import CompositeDisposable, Disposable

from golato_rx.loop.on_tool_batch_complete import Decision, OnToolBatchComplete, finishes
from golato_rx.reactive.link import either
from golato_rx.reactive.listeners import Listeners, call_logged, check_listener, log
from golato_rx.reactive.loops import LoopScheduler, blocking_loop, call_soon, home_loop, refuse_to_block, running_loop
from golato_rx.reactive.mailbox import Mailbox, Waiters
from golato_rx.reactive.readable import Readable
from golato_rx.readers.accumulate import Accumulation, Finish
from golato_rx.values.errors import Aborted, OptionsError
from golato_rx.values.events import Event
from golato_rx.values.messages import ToolMessage
from golato_rx.values.results import Result

T_co = TypeVar("T_co", covariant=True)


class Deciders(Listeners[OnToolBatchComplete]):
    """The callbacks of `Run.on_tool_batch_complete`, asked in turn."""

    __slots__ = ()

    def __call__(self, message: ToolMessage) -> Decision | Awaitable[Decision]:
        return self._ask_all(message) if self.current else "continue"

    async def _ask_all(self, message: ToolMessage) -> Decision:
        for decider in self.current.values():
            decision = decider(message)
            if finishes(await decision if inspect.isawaitable(decision) else decision):
                return "finish"
        return "continue"


class Run(Readable[Event], Generic[T_co]):
    """A handle on one run, as `stream` gives. Loop over it to read the events.

    The run starts on the next turn of the event loop or, in code without one, when you first read it or wait for it. It
    goes on if you stop reading or waiting. Only `cancel`, or leaving a `with` block, stops it.
    """

    __slots__ = ("_is_watched", "_queue")  # These are slots since each delta reads them.

    def __init__(
        self,
        events: Observable[Event],
        finish: Finish | None = None,
        deciders: Deciders | None = None,
    ) -> None:
        self._accumulation: Accumulation | None = Accumulation(events, finish, self._deliver)
        self._accumulation.stays_on_loop = True
        self._deciders = deciders
        self._on_event: Listeners[Callable[[Event], object]] = Listeners()
        self._on_end: Listeners[Callable[[], object]] = Listeners()
        self._queue: Mailbox[Event] = Mailbox()
        self._is_iterated = False
        self._is_watched = False  # An event may have to reach a callback, or meet a cancel.
        self._aborted: Aborted | None = None
        self._error: Any = None  # What the events ended with. A parse error is only in the result.
        self._outcome: Result[T_co] | BaseException | None = None
        self._ended = Waiters()
        self._lock = threading.RLock()
        self._has_begun = False
        self._context = contextvars.copy_context()
        self._loop: asyncio.AbstractEventLoop | None = None
        if loop := running_loop():
            self._start_on(loop)

    def on(self, callback: Callable[[Event], object]) -> Callable[[], None]:
        """Call `callback` with each event from now on, and return a function that undoes this."""
        check_listener(callback)
        self._is_watched = True
        return self._on_event.add(callback)

    def on_result(self, callback: Callable[[Result[T_co]], object]) -> Callable[[], None]:
        """Call `callback` with the result, at once if there already is one. Returns a function that undoes this."""
        check_listener(callback)
        return self._when_ended(lambda: isinstance(self._outcome, BaseException) or callback(self._unwrap_outcome()))

    def on_tool_batch_complete(self, callback: OnToolBatchComplete) -> Callable[[], None]:
        """Call `callback` after each batch of tool calls, and end the run if it gives `"finish"`.

        This returns a function that removes the callback.
        """
        if self._deciders is None:
            raise OptionsError("only a run of gx.stream has this hook: give gx.on_tool_batch_complete to gx.loop")
        return self._deciders.add(callback)

    @property
    def events(self) -> Observable[Event]:
        """An observable of the events from now on. Subscribing starts the run, but disposing does not cancel it."""

        def subscribe(observer: ObserverBase[Event], scheduler: object) -> DisposableBase:
            def end() -> None:
                return observer.on_completed() if self._error is None else observer.on_error(self._error)

            callbacks = Disposable(self.on(observer.on_next)), Disposable(self._when_ended(end))
            self._start_on(self._loop or home_loop(scheduler))
            return CompositeDisposable(*callbacks)

        return Observable(subscribe)

    @property
    def done(self) -> bool:
        return self._outcome is not None

    def cancel(self, reason: object = None) -> None:
        """Cancel the run from any thread, so that its result is `Err(Aborted)`.

        The request and async tools are stopped. A sync tool cannot be stopped, so its result is ignored.
        """
        if self._aborted is None and not self.done:
            self._aborted, self._is_watched = Aborted(reason), True
            call_soon(self._loop or self._start_on(home_loop()), self._interrupt)

    async def result(self) -> Result[T_co]:
        """Wait for the result. If no loop over the run has begun, its events are dropped to free their memory."""
        self._release_queue()
        await self._until_done()
        return self._unwrap_outcome()

    def wait(self, timeout: float | None = None) -> Result[T_co]:
        """Block until there is a result. After `timeout` seconds this raises `TimeoutError`, and the run goes on."""
        self._prepare_to_block()
        self._release_queue()
        if not self._ended.block(lambda: self.done, timeout):
            raise TimeoutError(f"the run has not ended after {timeout} s")
        return self._unwrap_outcome()

    async def aclose(self) -> None:
        """Cancel, and wait for the run's end."""
        self.cancel()
        await self._until_done()

    def close(self) -> None:
        """Cancel, and block until the run's end. This is `aclose` for code without a loop."""
        self.cancel()
        self._prepare_to_block()
        self._ended.block(lambda: self.done)

    def __repr__(self) -> str:
        return f"Run({self._outcome!r})" if self.done else f"Run({'running' if self._has_begun else 'not started'})"

    def _read(self, *, blocking: bool, hold: bool) -> Mailbox[Event]:
        if blocking and not (hold and self._is_iterated):
            self._prepare_to_block()
        elif self._loop is None:
            self._start_on(home_loop())
        self._is_iterated = True
        return self._queue

    def _enter(self, *, blocking: bool) -> None:
        if not blocking:  # Otherwise the run would begin at once, before the block has added its callbacks.
            self._start_on(asyncio.get_running_loop())

    def _start_on(self, loop: asyncio.AbstractEventLoop, *, move: bool = False) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None or (move and not self._has_begun):
                self._loop = loop
                call_soon(loop, self._begin, self._context.copy())
            return self._loop

    def _prepare_to_block(self) -> None:
        if not self.done and self._loop in (None, running_loop()):
            # In a notebook the run was meant for the very loop that is about to be blocked.
            refuse_to_block(self._start_on(blocking_loop(), move=True))

    def _begin(self) -> None:
        with self._lock:
            loop, accumulation = self._loop, self._accumulation
            if self._has_begun or loop is None or loop is not running_loop() or accumulation is None:
                return
            self._has_begun = True
        accumulation.attach(self._end, either(self._end), LoopScheduler(loop, self._crash))
        self._interrupt()

    def _deliver(self, event: Event) -> None:
        self._queue.put(event)
        if self._is_watched:
            if (leaving := self._on_event.notify(event)) is not None:
                self._crash(leaving)
            elif self._aborted is not None:
                self._interrupt()  # Now and not a turn later, so that what this event announced never starts.

    def _crash(self, error: BaseException) -> None:
        """End with what a timer's action or a callback raised, so that whoever waits raises it."""
        if self._accumulation is None:
            raise error
        self._accumulation.report(error)

    def _interrupt(self) -> None:
        if self._aborted and self._has_begun and self._accumulation and self._loop is running_loop():
            self._accumulation.run_safely(self._accumulation.interrupt, self._aborted)

    def _end(self, outcome: Result[T_co] | BaseException) -> None:
        failed = self._accumulation and self._accumulation.state.failed
        error = self._error = outcome if isinstance(outcome, BaseException) else failed.error if failed else None
        if outcome is error and not (self._is_iterated or self._ended.waiters):
            log.error("A run ended with an exception while nobody waited for it", exc_info=error)
        with self._lock:
            self._outcome, self._accumulation = outcome, None
        if (leaving := self._on_end.notify()) is not None:
            self._outcome = error = leaving
        self._on_event.clear()
        self._on_end.clear()
        self._queue.close(None if error is self._aborted else error)
        self._ended.wake_all()

    def _when_ended(self, callback: Callable[[], object]) -> Callable[[], None]:
        with self._lock:
            if not self.done:
                return self._on_end.add(callback)
        call_logged(callback)
        return lambda: None

    def _release_queue(self) -> None:
        if not self._is_iterated:
            self._queue.discard()

    async def _until_done(self) -> None:
        self._start_on(asyncio.get_running_loop())
        await self._ended.wait(lambda: self.done)

    def _unwrap_outcome(self) -> Result[T_co]:
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome
