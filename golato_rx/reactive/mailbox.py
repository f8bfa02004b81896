"""Hand-over from a stream to its readers, who may be on any loop or thread."""

import asyncio
import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, Self, TypeVar

from golato_rx.reactive.loops import call_soon, wait_interruptibly

T = TypeVar("T")


_Waiter = tuple[int, asyncio.Future[None]] | tuple[None, threading.Event]  # A future goes with its loop's thread.


class Waiters:
    """The tasks and threads that wait for a condition. They enlist before they test it, so no lock is needed."""

    __slots__ = ("waiters",)

    def __init__(self) -> None:
        self.waiters: list[_Waiter] = []

    def wake_all(self) -> None:
        waiters = self.waiters
        while waiters:
            try:
                waiter = waiters.pop()
            except IndexError:
                return
            if waiter[0] is None:
                waiter[1].set()
            elif waiter[0] != threading.get_ident():
                call_soon(waiter[1].get_loop(), functools.partial(_wake, waiter[1]))
            else:
                _wake(waiter[1])

    def enlist(self) -> tuple[int, asyncio.Future[None]]:
        """Add a waiter whose future the next `wake_all` sets. A caller that leaves earlier must `withdraw` it."""
        waiter: tuple[int, asyncio.Future[None]] = threading.get_ident(), asyncio.Future()
        self.waiters.append(waiter)
        return waiter

    async def wait(self, ready: Callable[[], object]) -> None:
        waiter = self.enlist()
        try:
            if not ready():
                await waiter[1]
        finally:
            self.withdraw(waiter)

    def block(self, ready: Callable[[], object], timeout: float | None = None) -> bool:
        """Block this thread until it is woken, unless `ready()` is true. Return false if the time ran out."""
        waiter = None, threading.Event()
        self.waiters.append(waiter)
        try:
            return bool(ready()) or wait_interruptibly(waiter[1], timeout)
        finally:
            self.withdraw(waiter)

    def withdraw(self, waiter: _Waiter) -> None:
        if self.waiters:
            with contextlib.suppress(ValueError):
                self.waiters.remove(waiter)


def _wake(future: asyncio.Future[None]) -> None:
    try:  # noqa: SIM105, for speed.
        future.set_result(None)
    except (asyncio.InvalidStateError, RuntimeError):
        pass  # The wait was cancelled, or its loop has closed.


class NoItem:
    """What `Inbox.poll` gives in place of an item."""


NOT_YET, ENDED = NoItem(), NoItem()


def visible_to_a_loop(error: BaseException | None, lead_in: str) -> BaseException | None:
    """Wrap a `StopIteration` in a `RuntimeError`, since a `for` loop would silently take it for the end."""
    if not isinstance(error, StopIteration | StopAsyncIteration):
        return error
    visible = RuntimeError(f"{lead_in} {type(error).__name__}")
    visible.__cause__ = error
    return visible


class Inbox(Waiters, Generic[T]):
    """A source of items for `async for` or `for`. A subclass calls `wake_all` whenever it may have a new one."""

    __slots__ = ()

    def poll(self) -> T | NoItem:
        """Take the next item. It runs where the reader is, and what it raises goes to the reader."""
        raise NotImplementedError

    def has_news(self) -> bool:
        """Whether it is worth polling again."""
        raise NotImplementedError

    def stop(self) -> None:
        """End the work that fills this, from any thread and without waiting."""

    async def aclose(self) -> None:
        """Do as `stop` does, and wait for the clean-up."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while isinstance(item := self.poll(), NoItem):
            if item is ENDED:
                raise StopAsyncIteration
            await self.wait(self.has_news)
        return item

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        while isinstance(item := self.poll(), NoItem):
            if item is ENDED:
                raise StopIteration
            self.block(self.has_news)
        return item


class Mailbox(Inbox[T]):
    """An unbounded queue that ends. A reader who gives up a wait loses nothing, and the error is raised once."""

    __slots__ = ("_closed", "_error", "_items")

    def __init__(self) -> None:
        super().__init__()
        self._items: deque[T] = deque()
        self._closed = False
        self._error: BaseException | None = None

    def put(self, item: T) -> None:
        if not self._closed:
            self._items.append(item)
            if self.waiters:
                self.wake_all()

    def close(self, error: BaseException | None = None) -> None:
        if not self._closed:
            self._error = visible_to_a_loop(error, "the stream failed with")
            self._closed = True
            self.wake_all()

    def discard(self) -> None:
        """End now, dropping what was not read."""
        self.close()
        self._error = None
        self._items.clear()

    async def __anext__(self) -> T:
        """Give the next item. This repeats `wait` inline, since each live delta comes this way."""
        items = self._items
        while not (items or self._closed):
            waiter = self.enlist()
            try:
                if not (items or self._closed):
                    await waiter[1]
            finally:
                if self.waiters:
                    self.withdraw(waiter)
        item = self.poll()
        return await super().__anext__() if isinstance(item, NoItem) else item

    def poll(self) -> T | NoItem:
        is_closed = self._closed  # Read first, since the last item may arrive in between.
        if self._items:
            return self._items.popleft()
        if not is_closed:
            return NOT_YET
        error, self._error = self._error, None
        if error is not None:
            raise error
        return ENDED

    def has_news(self) -> bool:
        return self._closed or bool(self._items)
