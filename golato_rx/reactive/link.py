"""The base of our sources and stateful operators.

A stock subscription costs as much as several deltas, and a run has ten. So two of our links are joined directly, and
keep Rx's contract themselves: nothing after the end or after disposal, and the end disposes. To stock operators and
subscribers, upstream or downstream, they are ordinary observables.
"""

import asyncio
import contextvars
import functools
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar, TypeVarTuple

from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, OnCompleted, OnError, OnNext, SchedulerBase
from reactivex.disposable import Disposable
from reactivex.scheduler import CurrentThreadScheduler, VirtualTimeScheduler

from golato_rx.reactive.lifetime import lifetime
from golato_rx.reactive.loops import call_on, call_soon, home_loop, raise_if_ctrl_c, running_loop
from golato_rx.reactive.on_loop import OnLoop
from golato_rx.values.errors import Aborted

In = TypeVar("In")
Out = TypeVar("Out")
Args = TypeVarTuple("Args")
OnEnd: TypeAlias = Callable[[Exception | None], None]

CLOCK_TICK = 1e-6  # Virtual time is kept in whole microseconds.
_trampoline = CurrentThreadScheduler.singleton()  # Its queue is per thread.


def ignore(*_: object) -> None:
    pass


def either(on_error: Callable[[Exception], None], on_completed: Callable[[], None] = ignore) -> OnEnd:
    """Join Rx's two callbacks for the end into the one that a link takes."""
    return lambda error: on_completed() if error is None else on_error(error)


def inside_stock_subscribe() -> bool:
    return not _trampoline.schedule_required()


class Link(DisposableBase, Generic[In, Out]):
    """One subscription, whose `on_` methods hear its source and call `emit`, `fail` and `complete`."""

    __slots__ = ("__dict__", "disposed", "emit")  # Each delta reads these, and a slot is faster.

    # A confined link hears from several sources or timers at once, so it begins and ends on its loop's thread.
    confined = False
    # A link with this set may be interrupted while it works, so events from other threads are brought to its loop.
    stays_on_loop = False
    scheduler: SchedulerBase | None = None
    upstream: DisposableBase | None = None
    _source: Observable[In] | None = None
    _loop: asyncio.AbstractEventLoop | None = None
    _timer: DisposableBase | None = None
    _aborts: dict[object, Callable[[], None]] | None = None
    _is_live = False

    def __init__(self, source: Observable[In] | None = None) -> None:
        self._source = source
        self.disposed = False

    def attach(self, on_next: Callable[[Out], None], on_end: OnEnd, scheduler: SchedulerBase | None) -> None:
        """Connect the observer, and call `begin`."""
        self.emit, self._on_end, self.scheduler = on_next, on_end, scheduler
        if self.confined and not isinstance(scheduler, VirtualTimeScheduler):
            self._loop = home_loop(scheduler)
            call_on(self._loop, self._come_alive)
        else:
            self._come_alive()

    def _come_alive(self) -> None:
        if not self.disposed:
            self._is_live = True
            try:
                self.begin()
            except BaseException as error:
                self.report(error)

    def begin(self) -> None:
        source, self._source = self._source, None
        if source is not None:
            self.follow(source)

    def on_next(self, value: In, /) -> None:
        raise NotImplementedError

    def on_error(self, error: Exception) -> None:
        self.end(error)

    def on_completed(self) -> None:
        self.end(None)

    def fail(self, error: Exception) -> None:
        self.end(error)

    def complete(self) -> None:
        self.end(None)

    def end(self, error: Exception | None) -> None:
        if not self.disposed:
            self.disposed, self.emit = True, ignore
            try:
                self._on_end(error)
            finally:
                if self._is_live:  # Usually the observer has ended too, and has disposed this already.
                    self.dispose()

    def follow(
        self,
        source: Observable[Any],
        on_next: Callable[[Any], None] | None = None,
        on_completed: Callable[[], None] | None = None,
    ) -> None:
        """Subscribe to `source` in place of the last one."""
        self.join(link_to(source, self.stays_on_loop), on_next, on_completed)

    def join(
        self,
        link: "Link[Any, Any]",
        on_next: Callable[[Any], None] | None = None,
        on_completed: Callable[[], None] | None = None,
    ) -> None:
        """Make `link` the source in place of the last one. By default its events go to this link's `on_` methods."""
        last, self.upstream = self.upstream, link
        if last is not None:
            last.dispose()
        if not self.disposed:
            on_end = functools.partial(self._source_ended, then=on_completed) if on_completed else self._source_ended
            link.attach(on_next or self.on_next, on_end, self.scheduler)

    def _source_ended(self, error: Exception | None, then: Callable[[], None] | None = None) -> None:
        if error is None:
            self.run_safely(then or self.on_completed)
        else:
            self.run_safely(self.on_error, error)

    def run_safely(self, action: Callable[..., object], *args: object) -> None:
        """Run `action` unless this link has ended. What it raises ends the stream."""
        if not self.disposed:
            try:
                action(*args)
            except BaseException as error:
                self.report(error)

    def report(self, error: Any) -> None:
        """Fail with `error`. If nobody is left to hear it, it goes to the loop's exception handler."""
        raise_if_ctrl_c(error)
        try:
            if self.disposed:
                raise error
            self.fail(error)
        except Exception as unhandled:
            if (loop := running_loop()) is None:
                raise
            loop.call_exception_handler({"message": "Unhandled error in a golato_rx stream", "exception": unhandled})

    def when_subscribed(self, action: Callable[[], None]) -> None:
        """Run `action` after any stock subscription under way: disposal then works, and the stack stays flat."""
        if inside_stock_subscribe():
            _trampoline.schedule(lambda *_: self.run_safely(action))
        else:
            self.run_safely(action)

    @property
    def clock(self) -> Callable[[], float]:
        scheduler = self.scheduler
        if isinstance(scheduler, VirtualTimeScheduler):
            return lambda: scheduler.to_seconds(scheduler.now)
        return time.monotonic

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        """Set this link's one timer. It runs on virtual time or on the event loop, never on a timer thread."""
        self.cancel_timer()
        if isinstance(self.scheduler, VirtualTimeScheduler):
            self._timer = self.scheduler.schedule_relative(float(seconds), lambda *_: self.run_safely(action))
        elif loop := running_loop():
            self._end_with_loop()
            handle = loop.call_later(seconds, self.run_safely, action)
            self._timer = Disposable(lambda: call_on(loop, handle.cancel))
        else:
            call_soon(home_loop(self.scheduler), lambda: self.run_safely(self.after, seconds, action))

    def cancel_timer(self) -> None:
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.dispose()

    def waker(self, action: Callable[[], None]) -> Callable[[], object]:
        """Give a function by which any thread can have `action` run soon. It returns false if the loop has closed."""
        if isinstance(scheduler := self.scheduler, VirtualTimeScheduler):
            return lambda: scheduler.schedule(lambda *_: self.run_safely(action))
        self._end_with_loop()
        loop, context = home_loop(scheduler), contextvars.copy_context()
        return lambda: call_soon(loop, lambda: self.run_safely(action), context)

    def _end_with_loop(self) -> None:
        if self._aborts is None and not self.disposed and running_loop():
            self._aborts = lifetime().aborts
            self._aborts[self] = lambda: self.run_safely(self.on_error, Aborted("the event loop has ended"))

    def dispose(self) -> None:
        self.disposed = True
        self.emit = self._on_end = ignore
        if self._is_live:
            self._is_live = False
            loop = self._loop
            if loop is None or loop is running_loop() or not call_soon(loop, self.release):
                self.release()

    def release(self) -> None:
        """Let go of the source and the timer. It is called once, and only if `begin` was."""
        if self._aborts is not None:
            self._aborts.pop(self, None)
        if self._timer is not None:
            self.cancel_timer()
        upstream, self.upstream = self.upstream, None
        if upstream is not None:
            upstream.dispose()


class Linked(Observable[Out]):
    """An observable whose subscriptions are links, so that another link can join one directly."""

    def __init__(self, make: Callable[..., Link[Any, Out]], args: tuple[object, ...]) -> None:
        self.make, self.args = make, args

    @functools.cached_property
    def lock(self) -> threading.RLock:  # type: ignore[override]
        """The lock that `Observable.__init__` would make. It is made late, since few stock operators ask for it."""
        return threading.RLock()

    def subscribe(
        self,
        on_next: ObserverBase[Out] | OnNext[Out] | None = None,
        on_error: OnError | None = None,
        on_completed: OnCompleted | None = None,
        *,
        scheduler: SchedulerBase | None = None,
    ) -> DisposableBase:
        """Subscribe through a stock observable, which only subscribers that are not links pay for."""
        return Observable(self._attach).subscribe(on_next, on_error, on_completed, scheduler=scheduler)

    def _attach(self, observer: ObserverBase[Out], scheduler: SchedulerBase | None) -> DisposableBase:
        link = self.make(*self.args)
        link.attach(observer.on_next, either(observer.on_error, observer.on_completed), scheduler)
        return link


class _Stock(Link[Out, Out]):
    """A subscription to any other observable."""

    def __init__(self, source: Observable[Out], stays_on_loop: bool) -> None:
        super().__init__()
        self.stays_on_loop = stays_on_loop
        self._stock = source

    def begin(self) -> None:
        # Inside the trampoline, a synchronous source emits only after we hold the means to dispose it.
        if inside_stock_subscribe():
            self._subscribe()
        else:
            _trampoline.schedule(lambda *_: self._subscribe())

    def _subscribe(self) -> None:
        observer: list[Callable[..., None]] = [self._pass, self.fail, self.complete]
        if self.stays_on_loop and (loop := running_loop()):
            on_loop = OnLoop(loop, self.run_safely)
            observer = [functools.partial(on_loop.call, each) for each in observer]
        subscription = self.upstream = self._stock.subscribe(*observer, scheduler=self.scheduler)
        if self.disposed:
            self.upstream = None  # It points back here, and the cycle would keep the run alive.
            subscription.dispose()

    def _pass(self, value: Out) -> None:
        self.emit(value)


def linked(make: Callable[[*Args], Link[Any, Out]], *args: *Args) -> Observable[Out]:
    """An observable with a new link, `make(*args)`, for each subscription."""
    return Linked(make, args)


def link_to(source: Observable[Out], stays_on_loop: bool = False) -> Link[Any, Out]:
    """A subscription to `source` that can be disposed from the start, and that begins when it is attached."""
    ours: Any = source if Linked in type(source).__mro__ else None  # `isinstance` is slow with an abstract base.
    return _Stock(source, stays_on_loop) if ours is None else ours.make(*ours.args)
