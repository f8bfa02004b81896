"""What one process has open of a store: its connection, what it remembers, and the conversations that it keeps."""

import asyncio
import functools
import secrets
import weakref
from collections.abc import Coroutine
from typing import Any, TypeVar

from golato_rx.conversation.keeper import Keeper
from golato_rx.conversation.log import Log
from golato_rx.conversation.places import Places
from golato_rx.conversation.run_setup import Setup
from golato_rx.conversation.stores.client import Client
from golato_rx.conversation.stores.database import Database, Head

T = TypeVar("T")
_Slot = tuple[asyncio.AbstractEventLoop, str]

# Each page costs a commit, so text is stored more often only while it is shown here, and few conversations are live.
_SHORT_TICK, _LONG_TICK, _MANY_KEEPERS = 0.04, 0.08, 300


class Host:
    def __init__(self, database: Database, lease: float) -> None:
        self.client = Client(database)
        self.is_closing = False  # Then it takes no new lease.
        self._lease = lease
        self._name = secrets.token_hex(8)
        self._places = Places()
        self._keepers: dict[_Slot, Keeper] = {}
        self._locks: weakref.WeakValueDictionary[_Slot, asyncio.Lock] = weakref.WeakValueDictionary()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def name(self) -> str:
        """Under which the running event loop holds leases."""
        return f"{self._name}-{id(asyncio.get_running_loop()):x}"

    def log(self, id: str) -> Log:
        lock = self._locks.setdefault((asyncio.get_running_loop(), id), asyncio.Lock())
        return Log(self.client, self._places, id, self._lease, lock)

    async def to_the_end(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work that goes on if the caller is cancelled."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(task)

    def keeper_of(self, id: str) -> Keeper | None:
        """That of the running event loop, unless it is ending."""
        keeper = self._keepers.get((asyncio.get_running_loop(), id))
        return None if keeper is None or keeper.is_ending else keeper

    def keep(self, id: str, setup: Setup, claimed: Head | None = None) -> Keeper | None:
        """`claimed` is the head with which this event loop has just taken the lease of an idle conversation."""
        slot = asyncio.get_running_loop(), id
        if (keeper := self.keeper_of(id)) is not None:
            keeper.look_again(setup)
            return keeper
        if self.is_closing:
            return None
        log = self.log(id)
        keeper = self._keepers[slot] = Keeper(log, self.name, setup, functools.partial(self._tick, log.key), claimed)
        keeper.task.add_done_callback(lambda _: self._keepers.get(slot) is keeper and self._keepers.pop(slot))
        return keeper

    async def aclose(self, grace: float) -> None:
        self.is_closing = True
        await self.leave(grace)
        await self.client.close()

    async def leave(self, grace: float, only: str | None = None) -> None:
        """End the keepers of every event loop that is running, or `only` those of one conversation."""
        leaving = [
            asyncio.wrap_future(asyncio.run_coroutine_threadsafe(keeper.leave(grace), loop))
            for (loop, id), keeper in self._keepers.copy().items()
            if only in (None, id) and loop.is_running()
        ]
        await asyncio.gather(*leaving)

    def _tick(self, key: str) -> float:
        return _SHORT_TICK if len(self._keepers) < _MANY_KEEPERS and self.client.watches.is_shown(key) else _LONG_TICK
