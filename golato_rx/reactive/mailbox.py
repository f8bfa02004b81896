"""Hand-over from a stream to its readers, who may be on any loop or thread."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from golato_rx.reactive.loops import call_soon, running_loop

T = TypeVar("T")


class Bell:
    """Wakes those who wait for a condition. They enlist before they test it, so no lock is needed."""

    __slots__ = ("waiters",)

    def __init__(self) -> None:
        self.waiters: list[asyncio.Future[None] | threading.Event] = []

    def ring(self) -> None:
        waiters = self.waiters
        while waiters:
            try:
                waiter = waiters.pop()
            except IndexError:
                return
            if isinstance(waiter, threading.Event):
                waiter.set()
            elif waiter.get_loop() is running_loop():
                _wake(waiter)
            else:
                _wake_from_outside(waiter)

    async def wait(self, ready: Callable[[], object]) -> None:
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.waiters.append(waiter)
        try:
            if not ready():
                await waiter
        finally:
            self._withdraw(waiter)

    def block(self, ready: Callable[[], object], timeout: float | None = None) -> bool:
        """False if the time ran out."""
        waiter = threading.Event()
        self.waiters.append(waiter)
        try:
            return bool(ready()) or waiter.wait(timeout)
        finally:
            self._withdraw(waiter)

    def _withdraw(self, waiter: asyncio.Future[None] | threading.Event) -> None:
        if self.waiters:
            with contextlib.suppress(ValueError):
                self.waiters.remove(waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def _wake_from_outside(waiter: asyncio.Future[None]) -> None:
    call_soon(waiter.get_loop(), lambda: _wake(waiter))


class Mailbox(Generic[T]):
    """An unbounded queue that ends. A reader who gives up a wait loses nothing, and the error is raised once."""

    __slots__ = ("_bell", "_closed", "_error", "_items")

    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self._bell = Bell()
        self._closed = False
        self._error: BaseException | None = None

    def put(self, item: T) -> None:
        if not self._closed:
            self._items.append(item)
            if self._bell.waiters:
                self._bell.ring()

    def close(self, error: BaseException | None = None) -> None:
        if not self._closed:
            self._error = error
            self._closed = True
            self._bell.ring()

    def discard(self) -> None:
        """End now, dropping what was not read."""
        self.close()
        self._error = None
        self._items.clear()

    async def __anext__(self) -> T:
        items = self._items
        while not items:
            if not self._closed:
                await self._bell.wait(self._has_news)
            elif not items:
                raise self._ending() or StopAsyncIteration
        return items.popleft()

    def __next__(self) -> T:
        items = self._items
        while not items:
            if not self._closed:
                self._bell.block(self._has_news)
            elif not items:
                raise self._ending() or StopIteration
        return items.popleft()

    def _has_news(self) -> bool:
        return self._closed or bool(self._items)

    def _ending(self) -> BaseException | None:
        error, self._error = self._error, None
        return error
