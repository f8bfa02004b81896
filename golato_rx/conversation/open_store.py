"""What one process has open of a store: its connection, its cached cursors, and its supervisors."""

import asyncio
import functools
import secrets
import weakref
from collections.abc import Coroutine
from typing import Any, TypeVar

from golato_rx.conversation.cursor import CachedCursors
from golato_rx.conversation.log import CACHED_BYTES, END, Log
from golato_rx.conversation.logged import History
from golato_rx.conversation.queries import history_until
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.stores.client import Client
from golato_rx.conversation.stores.database import Database, Head
from golato_rx.conversation.stores.owner_names import new_owner_id
from golato_rx.conversation.supervisor import Supervisor
from golato_rx.values.lru import LruCache

T = TypeVar("T")
_LoopAndId = tuple[asyncio.AbstractEventLoop, str]

# Each page costs a commit, so text is stored more often only while it is shown here, and few conversations are live.
_SHORT_TICK, _LONG_TICK, _MANY_CONVERSATIONS = 0.04, 0.08, 300

_loop_names: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, str] = weakref.WeakKeyDictionary()


class OpenStore:
    """The state behind a `Store` in one process. All of that process's threads and event loops share it."""

    def __init__(self, database: Database, lease: float) -> None:
        self.client = Client(database)
        self.is_closing = False  # Once it is, it takes no new lease.
        self._lease = lease
        self._name = secrets.token_hex(6)
        self._cursors = LruCache[str, CachedCursors](max_size=CACHED_BYTES)
        self._supervisors: dict[_LoopAndId, Supervisor] = {}
        self._locks: weakref.WeakValueDictionary[_LoopAndId, asyncio.Lock] = weakref.WeakValueDictionary()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def owner_id(self) -> str:
        """The id under which the running event loop takes leases."""
        loop = asyncio.get_running_loop()
        return new_owner_id(self._name, _loop_names.get(loop) or _loop_names.setdefault(loop, secrets.token_hex(6)))

    def log(self, id: str) -> Log:
        lock = self._locks.setdefault((asyncio.get_running_loop(), id), asyncio.Lock())
        return Log(self.client, self._cursors, id, self._lease, lock)

    async def history(self, id: str) -> History:
        """Give a conversation's messages, or none if it does not exist."""
        return await history_until(self.log(id), END) or History()

    async def delete(self, id: str) -> None:
        """Remove a conversation, and end its supervisors in this process."""
        log = self.log(id)
        async with log.lock:
            await self.client.delete(log.key)
            await self._end_supervisors(0, only=id)
            log.forget()

    async def shielded(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work that goes on if the caller is cancelled."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    def supervisor_of(self, id: str) -> Supervisor | None:
        """Give the conversation's supervisor on the running event loop, unless it has none or that one is ending."""
        supervisor = self._supervisors.get((asyncio.get_running_loop(), id))
        return None if supervisor is None or supervisor.is_ending else supervisor

    def supervise(self, id: str, setup: RunSetup, claimed: Head | None = None) -> Supervisor | None:
        """See that the conversation has a supervisor on this event loop, unless the store is closing.

        `claimed` is the head with which this event loop has just taken the lease of an idle conversation.
        """
        if (supervisor := self.supervisor_of(id)) is not None:
            supervisor.look_again(setup)
            return supervisor
        if self.is_closing:
            return None
        key, log, supervisors = (asyncio.get_running_loop(), id), self.log(id), self._supervisors
        new = supervisors[key] = Supervisor(log, self.owner_id, setup, functools.partial(self._tick, log.key), claimed)
        new.task.add_done_callback(lambda _: supervisors.get(key) is new and supervisors.pop(key))
        return new

    def abandon_run(self, id: str) -> None:
        """Cancel this event loop's run of the conversation now, since it has lost the lease."""
        if (supervisor := self.supervisor_of(id)) is not None:
            supervisor.abandon_run()

    async def aclose(self, grace: float) -> None:
        self.is_closing = True
        await self._end_supervisors(grace)
        await self.client.close()

    async def _end_supervisors(self, grace: float, only: str | None = None) -> None:
        """End the supervisors on every event loop that is running, or `only` those of one conversation."""
        leaving = [
            asyncio.wrap_future(asyncio.run_coroutine_threadsafe(supervisor.leave(grace), loop))
            for (loop, id), supervisor in self._supervisors.copy().items()
            if only in (None, id) and loop.is_running()
        ]
        await asyncio.gather(*leaving)

    def _tick(self, key: str) -> float:
        """Give the seconds for which a conversation's events may gather before they are stored."""
        is_quiet = len(self._supervisors) < _MANY_CONVERSATIONS
        return _SHORT_TICK if is_quiet and self.client.watches.is_shown(key) else _LONG_TICK
