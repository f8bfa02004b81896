"""Any observable as an iterator."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, Generic, Self, TypeVar

from reactivex import Observable

from golato_rx.reactive.leftovers import dispose_and_collect
from golato_rx.reactive.link import link_to
from golato_rx.reactive.loops import blocking_loop, call_on, call_soon, run_and_wait, scheduler_for, wait_for_tasks
from golato_rx.reactive.mailbox import Mailbox

T = TypeVar("T")


class _Reader(Generic[T]):
    """Reads a subscription's items. Dropping it ends the subscription."""

    def __init__(self, source: Observable[T], loop: asyncio.AbstractEventLoop) -> None:
        box = self.mailbox = Mailbox[T]()
        link = self.subscription = link_to(source)
        weakref.finalize(self, call_soon, loop, link.dispose)
        call_on(loop, lambda: link.attach(box.put, box.close, box.close, scheduler_for(loop)))

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Coroutine[Any, Any, T]:
        return self.mailbox.__anext__()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        return self.mailbox.__next__()


class Iteration(Generic[T]):
    """An iterator and a context manager, async or blocking. It subscribes when first used.

    Outside a `with` block, only the `for` loop holds the subscription. So it ends however the loop is left, even
    where a web framework keeps this object after its client has gone.
    """

    def __init__(self, source: Observable[T]) -> None:
        self._source = source
        self._reader: weakref.ref[_Reader[T]] | None = None
        self._held: _Reader[T] | None = None

    def _read(self, *, blocking: bool, hold: bool) -> _Reader[T]:
        if self._reader is None:
            reader = _Reader(self._source, blocking_loop() if blocking else asyncio.get_running_loop())
            self._reader = weakref.ref(reader)
        elif (known := self._reader()) is None:
            raise RuntimeError("an earlier loop has ended this iteration: to read it in parts, use it in a with block")
        else:
            reader = known
        self._held = reader if hold else self._held
        return reader

    def __aiter__(self) -> AsyncIterator[T]:
        return self._read(blocking=False, hold=False)

    def __anext__(self) -> Coroutine[Any, Any, T]:
        return self._read(blocking=False, hold=True).__anext__()

    async def __aenter__(self) -> Self:
        self._read(blocking=False, hold=True)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Dispose, and wait for the clean-up of what was under way."""
        if self._reader and (reader := self._reader()):
            reader.mailbox.discard()
            await wait_for_tasks(dispose_and_collect(reader.subscription))

    def __iter__(self) -> Iterator[T]:
        return self._read(blocking=True, hold=False)

    def __next__(self) -> T:
        return next(self._read(blocking=True, hold=True))

    def __enter__(self) -> Self:
        self._read(blocking=True, hold=True)
        return self

    def __exit__(self, *_: object) -> None:
        run_and_wait(self.aclose())


def iterate(source: Observable[T]) -> Iteration[T]:
    """Read an observable with `async for` or `for`. Leaving its `with` block, or else that loop, disposes."""
    return Iteration(source)
