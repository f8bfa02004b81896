"""The work of one `consume`: it pulls items while there is room, and runs the user's function on each."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import itertools
from collections.abc import AsyncIterable, Awaitable, Callable, Hashable
from typing import Any, Self

from reactivex.abc import DisposableBase

from golato_rx.feeds.backlog import Backlog, FeedItem
from golato_rx.reactive.bridge import Emit, from_task
from golato_rx.reactive.cleanup import dispose_and_collect
from golato_rx.reactive.link import OnEnd, ignore, link_to
from golato_rx.reactive.loops import call_on, call_soon, wait_for_tasks
from golato_rx.reactive.mailbox import Mailbox, Waiters
from golato_rx.values.checks import require
from golato_rx.values.give_up import GiveUpRule
from golato_rx.values.results import Err


class Consumer(Mailbox[Any]):
    """A mailbox of `(item, result)` pairs, with the tasks that fill it.

    The tasks and the backlog live on one event loop, and the user's loop may read from another thread. A drain, a
    failure and the source's end all do the same: they stop the pulling. The mailbox closes once the backlog is empty.
    """

    def __init__(
        self,
        source: AsyncIterable[Any],
        f: Callable[[Any], Awaitable[Any]],
        key: Callable[[Any], Hashable] | None,
        concurrency: int,
        backlog: Backlog,
        give_up: GiveUpRule,
    ) -> None:
        super().__init__()
        self._source, self._f, self._key = source, f, key
        self._concurrency, self._backlog, self._give_up = concurrency, backlog, give_up
        self._loop: asyncio.AbstractEventLoop | None = None
        self._may_pull = True
        self._room = Waiters()
        self._tasks: dict[FeedItem | None, DisposableBase] = {}  # The task that pulls is under `None`.
        self._cleaning_up: list[asyncio.Task[Any]] = []
        self._given: list[FeedItem] = []  # What the user's loop is dealing with.
        self._failure: Exception | None = None

    def start(self, loop: asyncio.AbstractEventLoop) -> Self:
        """Begin to pull on `loop`. Every task gets a copy of the caller's context."""
        self._loop, self._context = loop, contextvars.copy_context()
        call_on(loop, lambda: self._run_task(None, self._pull, ignore, self._stop_pulling))
        return self

    def drain(self) -> None:
        """Stop pulling. It takes no lock, so a signal handler may call it."""
        self._may_pull = False
        if self._loop is not None:
            # Even on the loop's own thread, a signal handler has to wake the loop from its wait.
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._advance)

    async def __anext__(self) -> tuple[Any, Any]:
        self._release_given()
        try:
            return self._give(await super().__anext__())
        except Exception:
            await wait_for_tasks(self._cleaning_up)  # Let the source close before the user's loop ends.
            raise

    def __next__(self) -> tuple[Any, Any]:
        self._release_given()
        return self._give(super().__next__())

    def stop(self) -> None:
        self._may_pull = False
        self.discard()
        if self._loop is not None:
            call_soon(self._loop, self._cancel_all)

    async def aclose(self) -> None:
        self.stop()
        self._cancel_all()
        await wait_for_tasks(self._cleaning_up)

    def _give(self, item: FeedItem) -> tuple[Any, Any]:
        self._given.append(item)
        return item.value, item.result

    def _release_given(self) -> None:
        """Free the room of what the user's loop was last given: by asking for more, it has dealt with that."""
        assert self._loop is not None
        while self._given:
            call_on(self._loop, functools.partial(self._remove, self._given.pop()))

    def _has_room(self) -> bool:
        return self._may_pull and len(self._backlog) < self._concurrency and not self._give_up.is_reached

    async def _pull(self, _: Emit[Any]) -> None:
        """Pull until the source ends. After a drain this only waits, since acknowledgements may need the source."""
        values = aiter(self._source)
        try:
            self._advance()  # The feed may have been drained before it began.
            for position in itertools.count():
                while not self._has_room():
                    await self._room.wait(self._has_room)
                self._add(position, await anext(values))
        except StopAsyncIteration:
            pass
        finally:
            if inspect.isasyncgen(values):
                await values.aclose()

    def _add(self, position: int, value: object) -> None:
        try:
            item = FeedItem(position, value, position if self._key is None else self._key(value))
            may_begin = self._backlog.add(item)
        except Exception as error:  # The key function has raised, or its key cannot be hashed.
            self._stop_pulling(error)
        else:
            if may_begin:
                self._begin(item)

    def _begin(self, item: FeedItem) -> None:
        async def work(emit: Emit[Any]) -> None:
            awaitable = self._f(item.value)
            require(inspect.isawaitable(awaitable), "what f gives", "an awaitable", awaitable)
            emit(await awaitable)

        def on_end(error: Exception | None) -> None:
            self._tasks.pop(item, None)
            if error is not None:
                self._fail(item, error)

        self._run_task(item, work, functools.partial(self._finish, item), on_end)

    def _run_task(
        self, item: FeedItem | None, work: Callable[[Emit[Any]], Awaitable[None]], on_next: Emit[Any], on_end: OnEnd
    ) -> None:
        if not self._closed:
            task = self._tasks[item] = link_to(from_task(work))
            self._context.copy().run(task.attach, on_next, on_end, None)

    def _finish(self, item: FeedItem, result: object) -> None:
        error = result.error if isinstance(result, Err) else None
        if error is not None and self._give_up.ends_a_feed(error):
            self._fail(item, error)
            return
        self._give_up.note(item.position, error)
        for due in self._backlog.finish(item, result):
            self.put(due)

    def _remove(self, item: FeedItem) -> None:
        if following := self._backlog.remove(item):
            self._begin(following)
        self._advance()

    def _fail(self, item: FeedItem, error: Exception) -> None:
        for dropped in self._backlog.fail(item):
            self._cancel(dropped)
        self._stop_pulling(error)

    def _stop_pulling(self, error: Exception | None) -> None:
        self._may_pull, self._failure = False, self._failure or error
        self._advance()

    def _advance(self) -> None:
        """Let the pulling go on if there is room, or end the feed if nothing is left and nothing more will come."""
        if self._has_room():
            self._room.wake_all()
        elif not self._backlog and not self._closed:
            self._cancel_all()
            self.close(self._failure or (self._give_up.error() if self._give_up.is_reached else None))

    def _cancel(self, item: FeedItem | None) -> None:
        if (task := self._tasks.pop(item, None)) is not None:
            self._cleaning_up += dispose_and_collect(task)

    def _cancel_all(self) -> None:
        for item in list(self._tasks):
            self._cancel(item)
