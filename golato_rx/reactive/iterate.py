"""Any observable as an iterator."""

import asyncio
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Self, TypeVar

from reactivex import Observable
from reactivex.abc import DisposableBase
from reactivex.disposable import Disposable

from golato_rx.reactive.cleanup import dispose_and_collect
from golato_rx.reactive.link import link_to
from golato_rx.reactive.loops import LoopScheduler, blocking_loop, call_on, call_soon, wait_for_tasks
from golato_rx.reactive.mailbox import Inbox, Mailbox, NoItem
from golato_rx.reactive.readable import Readable
from golato_rx.values.checks import require

T = TypeVar("T")

_LONG_TEXT = 256


class _Cursor(Generic[T]):
    """The iterator over an inbox. The work refers to the inbox but not to this, so dropping this can end the work."""

    def __init__(self, inbox: Inbox[T]) -> None:
        self._inbox = inbox
        weakref.finalize(self, inbox.stop)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Coroutine[Any, Any, T]:
        return self._inbox.__anext__()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        return self._inbox.__next__()


class Iteration(Readable[T]):
    """What `iterate` gives: an iterator and a context manager, async or blocking. Its work starts at its first use.

    Outside a `with` block, the work ends as soon as the `for` loop is left. That holds even where a web framework keeps
    this object after its client has gone.
    """

    def __init__(self, start: Callable[[asyncio.AbstractEventLoop], Inbox[T]]) -> None:
        self._start = start
        self._inbox: Inbox[T] | None = None
        self._cursor: Callable[[], _Cursor[T] | None] = lambda: None
        self._held: _Cursor[T] | None = None

    def _read(self, *, blocking: bool, hold: bool) -> _Cursor[T]:
        cursor = self._cursor()
        if self._inbox is None:
            self._inbox = self._start(blocking_loop() if blocking else asyncio.get_running_loop())
            cursor = _Cursor(self._inbox)
            self._cursor = weakref.ref(cursor)
        if cursor is None:
            raise self._used_up()
        if hold:
            self._held = cursor
        return cursor

    def _used_up(self) -> Exception:
        return RuntimeError("an earlier loop has ended this iteration: to read it in parts, use it in a with block")

    async def aclose(self) -> None:
        """End the work, and wait for the clean-up of what was under way."""
        if self._inbox is not None:
            await self._inbox.aclose()


class _LongerText:
    """A string in the queue that extends the one before it, kept as that one and a suffix."""

    def __init__(self, before: "_LongerText | str", suffix: str) -> None:
        self.parts = before, suffix

    def text(self) -> str:
        before, suffix = self.parts
        suffixes = [suffix]
        while isinstance(before, _LongerText):
            before, suffix = before.parts
            suffixes.append(suffix)
        text = "".join([before, *reversed(suffixes)])
        self.parts = text, ""
        return text


class _Subscription(Mailbox[Any]):
    """The unread items of one subscription. Snapshots of a growing text share their start, to keep memory linear."""

    def __init__(self, source: Observable[Any], loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        self._last_text = ""
        self._last_queued: _LongerText | str = ""
        link = link_to(source)
        self._link: DisposableBase = link
        call_on(loop, lambda: link.attach(self._hear, self.close, LoopScheduler(loop, self._crash)))

    def _hear(self, item: object) -> None:
        if type(item) is str and len(item) > _LONG_TEXT:
            last, self._last_text = self._last_text, item
            if self._items and item.startswith(last):
                item = _LongerText(self._last_queued, item[len(last) :])
            self._last_queued = item
        self.put(item)

    def poll(self) -> Any | NoItem:
        item = Mailbox.poll(self)
        return item.text() if type(item) is _LongerText else item

    def _crash(self, error: BaseException) -> None:
        if self._closed:  # A shared source has kept the scheduler.
            raise error
        self.close(error)
        self._dispose()

    def _dispose(self) -> list[asyncio.Task[Any]]:
        link, self._link = self._link, Disposable()  # Its scheduler points back here.
        return dispose_and_collect(link)

    def stop(self) -> None:
        self.discard()
        call_soon(self._loop, self._dispose)

    async def aclose(self) -> None:
        self.discard()
        await wait_for_tasks(self._dispose())


def iterate(source: Observable[T]) -> Iteration[T]:
    """Make an observable readable with `async for` or `for`.

    The subscription ends when you leave the `with` block around the loop or, if there is none, the loop itself.
    """
    require(isinstance(source, Observable), "source", "an observable", source)
    return Iteration(lambda loop: _Subscription(source, loop))
