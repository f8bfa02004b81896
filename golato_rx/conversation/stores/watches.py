"""Waking the tasks that wait for a conversation to change."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from golato_rx.conversation.stores.database import Append, Database, StoreError

DELETED = "deleted"  # Announced in place of a stamp, so that even those who wait for a first page hear of it.
_RECONNECT_SECONDS = 0.5
_IDLE_SECONDS = 2.0
_CLOSED = "the store was closed"

Call = tuple[asyncio.AbstractEventLoop, Callable[..., object], *tuple[object, ...]]


class Watch:
    """Whoever reads the log sets `stamp` to the head's, and then `wait`s for another."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.stamp = ""
        self.wants_news = True  # If not, only `wake` and `fail` end its wait.
        self.shows_events = False  # Its reader hands each on as it comes.
        self.is_stale = False
        self.is_deleted = False
        self.page: Append | None = None  # What made it stale, if that is just one page, stored by this process.
        self._fault: Exception | None = None
        self._is_woken = False
        self._sleep: asyncio.Future[None] | None = None

    def hear(self, stamp: str, page: Append | None = None) -> None:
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
        """Return when woken, since the last wait, or after `seconds`."""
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
        return any(each.shows_events for each in self._by_key.get(key, ()))

    def announce(self, changes: Iterable[tuple[str, str]]) -> None:
        """Tell, from any thread, the stamps that these keys have now."""
        call_on_loops(call for key, stamp in changes for call in self.calls_for(key, stamp))

    def calls_for(self, key: str, stamp: str, page: Append | None = None) -> list[Call]:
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
                self.announce((key, "unknown") for key in self._keys())  # Each reads, and so meets the fault itself.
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
