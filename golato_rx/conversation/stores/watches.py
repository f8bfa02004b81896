"""Waking the tasks that wait for a conversation to change."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from golato_rx.conversation.stores.database import Append, Database
from golato_rx.values.errors import StoreError

DELETED = "deleted"  # This is announced in place of a stamp, so that even a wait for a first page ends.
UNKNOWN = "unknown"  # No head has this stamp, so a watch that is told it reads its log again.
_RECONNECT_SECONDS = 0.5
_IDLE_SECONDS = 2.0
_CLOSED = "the store was closed"

Call = tuple[asyncio.AbstractEventLoop, Callable[..., object], *tuple[object, ...]]


class Watch:
    """One task's wait for a log to change. The task sets `stamp` to that of the head that it read, and then waits."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.stamp = ""
        self.wants_news = True  # If this is false, only `wake` and `fail` end the wait.
        self.shows_events = False  # This is true if the task hands each event on as it comes.
        self.is_stale = False
        self.is_deleted = False
        self.page: Append | None = None  # If one page of this process made the watch stale, this is that page.
        self._fault: Exception | None = None
        self._is_woken = False
        self._sleep: asyncio.Future[None] | None = None

    def hear(self, stamp: str, page: Append | None = None) -> None:
        """Note the head's stamp, and wake the task if that is news."""
        if stamp != self.stamp:
            self.page = None if self.is_stale else page
            self.is_stale = True
            self.is_deleted |= stamp == DELETED
            self.wake()

    def fail(self, error: Exception) -> None:
        self._fault = error
        self.wake()

    def wake(self) -> None:
        self._is_woken = True
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    async def wait(self, seconds: float | None = None) -> None:
        """Wait to be woken, or for `seconds`. It returns at once if it was woken since the last wait."""
        timer = None if seconds is None else self.loop.call_later(seconds, self.wake)
        try:
            if not self._is_woken:
                self._sleep = self.loop.create_future()
                await self._sleep
        finally:
            if timer is not None:
                timer.cancel()
        self._is_woken, self._sleep = False, None
        if self._fault is not None:
            raise self._fault


class Watches:
    """The watches of one process. While there are any, a thread listens for the changes that others make."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._by_key: dict[str, tuple[Watch, ...]] = {}
        self._listener: threading.Thread | None = None
        self._closed = threading.Event()

    @contextlib.contextmanager
    def watch(self, key: str) -> Iterator[Watch]:
        watch = Watch()
        with self._lock:
            self._by_key[key] = (*self._by_key.get(key, ()), watch)
            if self._closed.is_set():
                watch.fail(StoreError(_CLOSED))
            elif self._listener is None:
                self._listener = threading.Thread(target=self._listen, name="golato_rx listener", daemon=True)
                self._listener.start()
        try:
            yield watch
        finally:
            # A task that is collected with its closed loop gets here on any thread, even one that holds the lock.
            if not watch.loop.is_closed():
                with self._lock:
                    self._by_key[key] = tuple([each for each in self._by_key[key] if each is not watch])
                    if not self._by_key[key]:
                        del self._by_key[key]

    def is_shown(self, key: str) -> bool:
        """Say whether a task of this process follows the conversation's events."""
        return any(each.shows_events for each in self._by_key.get(key, ()))

    def announce(self, changes: Iterable[tuple[str, str]]) -> None:
        """Tell the watches of each key its stamp. Any thread may call this."""
        call_on_loops(call for key, stamp in changes for call in self.calls_for(key, stamp))

    def calls_for(self, key: str, stamp: str, page: Append | None = None) -> list[Call]:
        """Give the calls that tell a conversation's watches of a stamp, for `call_on_loops` to make."""
        watches = self._by_key.get(key, ())
        return [(each.loop, each.hear, stamp, page) for each in watches if each.wants_news and each.stamp != stamp]

    def close(self) -> None:
        """Fail the waiters, and block until the listener has let go of its connection."""
        with self._lock:
            self._closed.set()
            listener = self._listener
            call_on_loops(
                (each.loop, each.fail, StoreError(_CLOSED)) for group in self._by_key.values() for each in group
            )
        if listener is not None:
            listener.join()

    def _keys(self) -> list[str]:
        with self._lock:
            return list(self._by_key)

    def _listen(self) -> None:
        while True:
            self._listen_while_needed()
            self._database.stop_listening()
            with self._lock:
                if self._closed.is_set() or not self._by_key:
                    self._listener = None
                    return

    def _listen_while_needed(self) -> None:
        last_needed = time.monotonic()
        while not self._closed.is_set() and time.monotonic() - last_needed < _IDLE_SECONDS:
            try:
                self.announce(self._database.changes(self._keys))
            except StoreError:
                self.announce((key, UNKNOWN) for key in self._keys())  # Each reads, and so meets the fault itself.
                self._closed.wait(_RECONNECT_SECONDS)
            if self._by_key:
                last_needed = time.monotonic()


def call_on_loops(calls: Iterable[Call]) -> None:
    """Make each `(loop, function, *arguments)` call on its loop, waking each loop once."""
    by_loop = defaultdict(list)
    for call in calls:
        by_loop[call[0]].append(call)
    for loop, batch in by_loop.items():
        with contextlib.suppress(RuntimeError):  # That loop has closed.
            loop.call_soon_threadsafe(_call_each, batch)


def _call_each(batch: list[Call]) -> None:
    for call in batch:
        call[1](*call[2:])
