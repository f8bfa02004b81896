"""What one process has open of a store: its connection, what it remembers, and the conversations that it keeps."""

import asyncio
import functools
import secrets
import weakref
from collections.abc import Coroutine
from typing import Any, TypeVar

from golato_rx.conversation.cursors import Cursors
from golato_rx.conversation.log import Log
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.stores.client import Client
from golato_rx.conversation.stores.database import Database, Head
from golato_rx.conversation.supervisor import Supervisor

T = TypeVar("T")
_Slot = tuple[asyncio.AbstractEventLoop, str]

# Each page costs a commit, so text is stored more often only while it is shown here, and few conversations are live.
_SHORT_TICK, _LONG_TICK, _MANY_SUPERVISORS = 0.04, 0.08, 300


class OpenStore:
    def __init__(self, database: Database, lease: float) -> None:
        self.client = Client(database)
        self.is_closing = False  # Then it takes no new lease.
        self._lease = lease
        self._name = secrets.token_hex(8)
        self._cursors = Cursors()
        self._supervisors: dict[_Slot, Supervisor] = {}
        self._locks: weakref.WeakValueDictionary[_Slot, asyncio.Lock] = weakref.WeakValueDictionary()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def owner_id(self) -> str:
        """Under which the running event loop holds leases."""
        return f"{self._name}-{id(asyncio.get_running_loop()):x}"

    def log(self, id: str) -> Log:
        lock = self._locks.setdefault((asyncio.get_running_loop(), id), asyncio.Lock())
        return Log(self.client, self._cursors, id, self._lease, lock)

    async def to_the_end(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work that goes on if the caller is cancelled."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    def supervisor_of(self, id: str) -> Supervisor | None:
        """That of the running event loop, unless it is ending."""
        supervisor = self._supervisors.get((asyncio.get_running_loop(), id))
        return None if supervisor is None or supervisor.is_ending else supervisor

    def keep(self, id: str, setup: RunSetup, claimed: Head | None = None) -> Supervisor | None:
        """`claimed` is the head with which this event loop has just taken the lease of an idle conversation."""
        slot = asyncio.get_running_loop(), id
        if (supervisor := self.supervisor_of(id)) is not None:
            supervisor.look_again(setup)
            return supervisor
        if self.is_closing:
            return None
        log = self.log(id)
        supervisor = self._supervisors[slot] = Supervisor(
            log, self.owner_id, setup, functools.partial(self._tick, log.key), claimed
        )
        supervisor.task.add_done_callback(
            lambda _: self._supervisors.get(slot) is supervisor and self._supervisors.pop(slot)
        )
        return supervisor

    async def aclose(self, grace: float) -> None:
        self.is_closing = True
        await self.leave(grace)
        await self.client.close()

    async def leave(self, grace: float, only: str | None = None) -> None:
        """End the supervisors of every event loop that is running, or `only` those of one conversation."""
        leaving = [
            asyncio.wrap_future(asyncio.run_coroutine_threadsafe(supervisor.leave(grace), loop))
            for (loop, id), supervisor in self._supervisors.copy().items()
            if only in (None, id) and loop.is_running()
        ]
        await asyncio.gather(*leaving)

    def _tick(self, key: str) -> float:
        return (
            _SHORT_TICK
            if len(self._supervisors) < _MANY_SUPERVISORS and self.client.watches.is_shown(key)
            else _LONG_TICK
        )
