"""The base of our stateful operators: one subscription, with its source, its timers and its guard."""

import asyncio
import contextvars
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import SerialDisposable, SingleAssignmentDisposable
from reactivex.scheduler import CurrentThreadScheduler, VirtualTimeScheduler

from golato_rx.reactive.bridge import report_error
from golato_rx.reactive.lifetime import lifetime
from golato_rx.reactive.loops import call_on, call_soon, home_loop, running_loop
from golato_rx.values.errors import Aborted

In = TypeVar("In")
Out = TypeVar("Out")


class Link(DisposableBase, Generic[In, Out]):
    """Subclasses override the three `on_` methods. What they raise ends the stream with `on_error`."""

    observer: ObserverBase[Out]
    emit: Callable[[Out], None]
    scheduler: SchedulerBase | None

    def __init__(self, source: Observable[In] | None = None) -> None:
        self.disposed = False
        self.upstream = SerialDisposable()
        self._source = source
        self._timer: DisposableBase | None = None
        self._aborts: dict[object, Callable[[], None]] | None = None

    def attach(self, observer: ObserverBase[Out], scheduler: SchedulerBase | None) -> DisposableBase:
        self.observer = observer
        self.emit = observer.on_next
        self.scheduler = scheduler
        self.begin()
        return self

    def begin(self) -> None:
        if self._source is not None:
            self.follow(self._source)

    def on_next(self, value: In, /) -> None:
        raise NotImplementedError

    def on_error(self, error: Exception) -> None:
        self.observer.on_error(error)

    def on_completed(self) -> None:
        self.observer.on_completed()

    def follow(
        self,
        source: Observable[Any],
        on_next: Callable[[Any], None] | None = None,
        on_completed: Callable[[], None] | None = None,
    ) -> None:
        """Subscribe to `source` in place of the last one."""
        # The slot goes in first: the source may end, and the next one be followed, before `subscribe` returns.
        slot = self.upstream.disposable = SingleAssignmentDisposable()
        if not self.disposed:
            slot.disposable = source.subscribe(
                on_next or self.on_next,
                lambda error: self.guard(self.on_error, error),
                lambda: self.guard(on_completed or self.on_completed),
                scheduler=self.scheduler,
            )

    def guard(self, action: Callable[..., None], *args: object) -> None:
        if not self.disposed:
            try:
                action(*args)
            except Exception as error:
                report_error(self.observer, error)

    def when_subscribed(self, action: Callable[[], None]) -> None:
        """Run `action` once the subscriptions under way are wired up: disposal then works, and the stack stays flat."""
        CurrentThreadScheduler.singleton().schedule(lambda *_: self.guard(action))

    @property
    def clock(self) -> Callable[[], float]:
        scheduler = self.scheduler
        if isinstance(scheduler, VirtualTimeScheduler):
            return lambda: scheduler.to_seconds(scheduler.now)
        return time.monotonic

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        """Set this link's one timer. It runs on virtual time or on the event loop, never on a timer thread."""
        self.cancel_timer()
        slot = self._timer = SingleAssignmentDisposable()
        if isinstance(self.scheduler, VirtualTimeScheduler):
            slot.disposable = self.scheduler.schedule_relative(float(seconds), lambda *_: self.guard(action))
        else:
            self._end_with_loop()
            slot.disposable = _LoopTimer(home_loop(self.scheduler), seconds, lambda: self.guard(action))

    def waker(self, action: Callable[[], None]) -> Callable[[], object]:
        """A function by which any thread can have `action` run soon, in this link's context. False if it never will."""
        if isinstance(scheduler := self.scheduler, VirtualTimeScheduler):
            return lambda: scheduler.schedule(lambda *_: self.guard(action))
        self._end_with_loop()
        loop, context = home_loop(scheduler), contextvars.copy_context()
        return lambda: call_soon(loop, lambda: self.guard(action), context)

    def _end_with_loop(self) -> None:
        if self._aborts is None and not self.disposed and running_loop():
            self._aborts = lifetime().aborts
            self._aborts[self] = lambda: self.guard(self.on_error, Aborted("the event loop has ended"))

    def cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.dispose()

    def dispose(self) -> None:
        self.disposed = True
        if self._aborts is not None:
            self._aborts.pop(self, None)
        self.cancel_timer()
        self.upstream.dispose()


def linked(make: Callable[[], Link[Any, Out]], *, confined: bool = False) -> Observable[Out]:
    """An observable with a new link for each subscription.

    A `confined` link hears from several sources or timers at once, so it begins and ends on the loop's thread.
    """

    def subscribe(observer: ObserverBase[Out], scheduler: SchedulerBase | None) -> DisposableBase:
        if not confined or isinstance(scheduler, VirtualTimeScheduler):
            return make().attach(observer, scheduler)
        loop = home_loop(scheduler)
        if running_loop() is loop:
            return _OnLoop(loop, make().attach(observer, scheduler))
        slot = SingleAssignmentDisposable()
        call_on(loop, lambda: slot.set_disposable(Observable(subscribe).subscribe(observer, scheduler=scheduler)))
        return slot

    return Observable(subscribe)


class _OnLoop(DisposableBase):
    def __init__(self, loop: asyncio.AbstractEventLoop, inner: DisposableBase) -> None:
        self._loop = loop
        self._inner = inner

    def dispose(self) -> None:
        call_on(self._loop, self._inner.dispose)


class _LoopTimer(DisposableBase):
    def __init__(self, loop: asyncio.AbstractEventLoop, seconds: float, action: Callable[[], None]) -> None:
        self._loop = loop
        self._handle: asyncio.TimerHandle | None = None
        self._disposed = False
        call_on(loop, lambda: self._set(seconds, action))

    def _set(self, seconds: float, action: Callable[[], None]) -> None:
        if not self._disposed:
            self._handle = self._loop.call_later(seconds, action)

    def dispose(self) -> None:
        self._disposed = True
        if self._handle is not None:
            call_on(self._loop, self._handle.cancel)
