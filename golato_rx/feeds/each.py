"""Bounded work for each item of an observable, which cannot be made to wait."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypeVar, get_args

from reactivex import GroupedObservable, Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import SingleAssignmentDisposable

from golato_rx.reactive.bridge import from_async
from golato_rx.reactive.loops import scheduler_for
from golato_rx.values.checks import check_callable, check_count, require
from golato_rx.values.errors import GolatoError, OptionsError

B = TypeVar("B")
Overflow = Literal["error", "drop-oldest", "drop-newest"]

_GROUPS_REFUSED = (
    "each cannot take the groups of group_by, since a group that waits for room loses its items:"
    " to work on the items of one key in order, use gx.consume(source, f, key=...)"
)


class BufferFull(GolatoError):
    """More items wait for `each` than its `buffer` allows."""


def each(
    f: Callable[[Any], Observable[B] | Awaitable[B]],  # With a type variable here, mypy cannot read a lambda.
    *,
    concurrency: int = 16,
    ordered: bool = False,
    buffer: int = 100_000,
    overflow: Overflow = "error",
) -> Callable[[Observable[Any]], Observable[B]]:
    """Make an operator that runs `f(item)` for each item, and emits what it gives.

    `f` gives an observable or an awaitable. At most `concurrency` items are begun and not yet emitted, and the others
    wait. If more than `buffer` wait, the stream fails with `BufferFull`, or drops an item as `overflow` says. An error
    of `f` ends the stream.
    """
    check_callable("f", f)
    check_count("concurrency", concurrency)
    check_count("buffer", buffer, minimum=0)
    require(overflow in get_args(Overflow), "overflow", '"error", "drop-oldest" or "drop-newest"', overflow)

    def operator(feed: Observable[Any]) -> Observable[B]:
        return Observable(
            lambda observer, scheduler: _Each(f, concurrency, ordered, buffer, overflow, observer, scheduler).read(feed)
        )

    return operator


class _Begun:
    """An item whose work has begun, with the output that it holds until its turn."""

    def __init__(self) -> None:
        self.subscription = SingleAssignmentDisposable()
        self.held: deque[Any] = deque()
        self.is_done = False


class _Each(DisposableBase):
    """One subscription to `each`. The feed and the items' work may be on any threads, so a lock takes them in turn."""

    def __init__(
        self,
        f: Callable[[Any], Any],
        concurrency: int,
        ordered: bool,
        buffer: int,
        overflow: Overflow,
        observer: ObserverBase[Any],
        scheduler: SchedulerBase | None,
    ) -> None:
        self._f, self._observer, self._scheduler = f, observer, scheduler
        self._concurrency, self._ordered, self._buffer, self._overflow = concurrency, ordered, buffer, overflow
        self._waiting: deque[Any] = deque()
        self._begun: OrderedDict[_Begun, None] = OrderedDict()
        self._feed = SingleAssignmentDisposable()
        self._lock = threading.RLock()
        self._context = contextvars.copy_context()  # Otherwise an item would inherit the context of the one before.
        self._has_more = True
        self._is_advancing = self._is_over = False
        # An item from another thread is still worked on by the subscriber's loop, whose clients `f` may use.
        self._thread, self._from_elsewhere = threading.get_ident(), scheduler
        with contextlib.suppress(RuntimeError):
            self._from_elsewhere = scheduler or scheduler_for(asyncio.get_running_loop())

    def read(self, feed: Observable[Any]) -> DisposableBase:
        self._feed.disposable = feed.subscribe(self._arrive, self._fail, self._feed_ended, scheduler=self._scheduler)
        return self

    def _arrive(self, item: object) -> None:
        with self._lock:
            if self._is_over:
                return
            if isinstance(item, GroupedObservable):
                self._fail(OptionsError(_GROUPS_REFUSED))
                return
            self._waiting.append(item)
            self._advance()
            room = self._concurrency - len(self._begun)  # Room can be left if our own output pushed this item.
            if len(self._waiting) - room <= self._buffer:
                return
            if self._overflow == "error":
                advice = 'raise concurrency or buffer, or set overflow="drop-oldest"'
                self._fail(BufferFull(f"the feed has overflowed a buffer of {self._buffer} waiting items: {advice}"))
            else:
                del self._waiting[room if self._overflow == "drop-oldest" else -1]

    def _feed_ended(self) -> None:
        with self._lock:
            self._has_more = False
            self._advance()

    def _advance(self) -> None:
        """Emit what is due and fill the room. It is one flat loop, however many items finish at once."""
        if self._is_advancing:
            return
        self._is_advancing = True
        try:
            while not self._is_over:
                first = next(iter(self._begun), None)
                if first and first.held:
                    self._observer.on_next(first.held.popleft())
                elif first and first.is_done:
                    del self._begun[first]
                elif self._waiting and len(self._begun) < self._concurrency:
                    self._context.copy().run(self._begin, self._waiting.popleft())
                elif first or self._has_more:
                    break
                else:
                    self._is_over = True
                    self._observer.on_completed()
        finally:
            self._is_advancing = False

    def _begin(self, item: object) -> None:
        begun = _Begun()
        self._begun[begun] = None
        try:
            work = _as_observable(self._f(item))
        except Exception as error:
            return self._fail(error)

        def on_next(value: object) -> None:
            with self._lock:
                if self._ordered:
                    begun.held.append(value)
                    self._advance()
                elif not self._is_over:
                    self._observer.on_next(value)

        def on_completed() -> None:
            with self._lock:
                begun.is_done = True
                if not self._ordered:
                    self._begun.pop(begun, None)
                self._advance()

        scheduler = self._scheduler if threading.get_ident() == self._thread else self._from_elsewhere
        begun.subscription.disposable = work.subscribe(on_next, self._fail, on_completed, scheduler=scheduler)
        return None

    def _fail(self, error: Exception) -> None:
        with self._lock:
            if not self._is_over:
                self.dispose()
                self._observer.on_error(error)

    def dispose(self) -> None:
        with self._lock:
            self._is_over = True
            self._waiting.clear()
            begun, self._begun = self._begun, OrderedDict()
        self._feed.dispose()
        for item in begun:
            item.subscription.dispose()


def _as_observable(work: Any) -> Observable[Any]:
    if isinstance(work, Observable):
        return work
    require(inspect.isawaitable(work), "what f gives", "an observable or an awaitable", work)

    def give_up() -> None:
        """End an awaitable that nobody has begun to await, which disposing alone would leave running."""
        if inspect.iscoroutine(work) and inspect.getcoroutinestate(work) == inspect.CORO_CREATED:
            work.close()
        elif isinstance(work, asyncio.Future) and not work.done():
            work.get_loop().call_soon_threadsafe(work.cancel)

    return from_async(lambda: work).finally_action(give_up)
