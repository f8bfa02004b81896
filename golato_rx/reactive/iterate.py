"""Any observable as an iterator."""

import asyncio
import weakref
from collections.abc import Coroutine
from typing import Any, Generic, Self, TypeVar

from reactivex import Observable
from reactivex.disposable import SingleAssignmentDisposable

from golato_rx.reactive.leftovers import dispose_and_collect
from golato_rx.reactive.loops import blocking_loop, call_on, call_soon, run_and_wait, scheduler_for, wait_for_tasks
from golato_rx.reactive.mailbox import Mailbox

T = TypeVar("T")


class Iteration(Generic[T]):
    """An iterator and a context manager, async or blocking. It subscribes when first used."""

    def __init__(self, source: Observable[T]) -> None:
        self._source = source
        self._mailbox: Mailbox[T] = Mailbox()
        self._subscription = SingleAssignmentDisposable()
        self._loop: asyncio.AbstractEventLoop | None = None

    def _subscribe(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        source, box, subscription = self._source, self._mailbox, self._subscription

        def subscribe() -> None:
            if not subscription.is_disposed:
                subscription.disposable = source.subscribe(box.put, box.close, box.close, scheduler=scheduler_for(loop))

        # A `break` outside a `with` drops the iterator, and that too must end the work.
        weakref.finalize(self, call_soon, loop, subscription.dispose)
        call_on(loop, subscribe)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Coroutine[Any, Any, T]:
        if self._loop is None:
            self._subscribe(asyncio.get_running_loop())
        return self._mailbox.__anext__()

    async def __aenter__(self) -> Self:
        if self._loop is None:
            self._subscribe(asyncio.get_running_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Dispose, and wait for the clean-up of what was under way."""
        self._mailbox.discard()
        await wait_for_tasks(dispose_and_collect(self._subscription))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if self._loop is None:
            self._subscribe(blocking_loop())
        return self._mailbox.__next__()

    def __enter__(self) -> Self:
        if self._loop is None:
            self._subscribe(blocking_loop())
        return self

    def __exit__(self, *_: object) -> None:
        run_and_wait(self.aclose())


def iterate(source: Observable[T]) -> Iteration[T]:
    """Read an observable with `async for` or `for`. Leaving its `with` block, or dropping it, disposes."""
    return Iteration(source)
