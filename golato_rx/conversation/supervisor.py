"""The task that sees a conversation's work done: it runs it, or stands by to take over from whoever does."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import Callable

from golato_rx.conversation.controls import dump_control
from golato_rx.conversation.inputs import Stop
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.runner import Runner
from golato_rx.conversation.stores.database import Head, StoreError
from golato_rx.conversation.stores.watches import Watch
from golato_rx.values.errors import OptionsError

_RETRY_SECONDS = 0.25

logger = logging.getLogger("golato_rx")


class Supervisor:
    """It ends when nothing is left to run. Cancelled, as when its event loop ends, it hands its lease back.

    While the store fails, it tells `waiters` and tries again. The run pauses meanwhile, and nothing of it is lost.
    """

    def __init__(self, log: Log, name: str, setup: RunSetup, tick: Callable[[], float], claimed: Head | None) -> None:
        self.waiters: weakref.WeakSet[Watch] = weakref.WeakSet()  # Woken at its end.
        self._log, self._name, self._setup, self._tick = log, name, setup, tick
        self._runner: Runner | None = None
        self._has_news = True
        self._last_fault = ""
        self._is_ending = False
        log.on_fault = self._outlast
        self.task = asyncio.create_task(self._keep(claimed), name="golato_rx conversation")

    @property
    def is_ending(self) -> bool:
        return self._is_ending or self.task.cancelling() > 0

    def look_again(self, setup: RunSetup) -> None:
        self._setup, self._has_news = setup, True

    async def leave(self, grace: float) -> None:
        if self._runner is not None and grace:
            finishing = asyncio.ensure_future(self._runner.barrier.close())
            await asyncio.wait([finishing, self.task], timeout=grace, return_when=asyncio.FIRST_COMPLETED)
            finishing.cancel()
        await asyncio.sleep(0)  # A task that is cancelled before it has begun would hand nothing back.
        if not self.is_ending:
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _keep(self, claimed: Head | None) -> None:
        try:
            with self._log.watch() as watch:
                while self._has_news:
                    self._has_news = False
                    with contextlib.suppress(Deleted):
                        # If the log has moved on since the claim, the run's first write finds that out.
                        head, claimed = claimed, None
                        if head is None or not await self._own(head, watch):
                            await self._see_through(watch)
        except (Exception, asyncio.CancelledError) as error:
            self._is_ending = True
            if isinstance(error, Exception):
                self._log.remember(None)
                self._report(error)
            # An event that cannot be stored would come again at each takeover, and hold up all that is queued.
            await self._hand_back([Stop()] if isinstance(error, OptionsError) else [])
        finally:
            self._is_ending = True
            for waiter in self.waiters:
                waiter.wake()

    async def _see_through(self, watch: Watch) -> None:
        while (head := await self._log.head()).owner is not None:
            if not head.is_held:
                # The page is empty, but the last owner has not seen it, and so can add no other.
                await self._log.append(self._log.page(head, [], head.owner_for(self._name), self._log.lease))
            elif not self._is_ours(head):
                watch.stamp = head.stamp
                await watch.wait(head.lease_left)
            elif await self._own(head, watch):
                return

    async def _own(self, head: Head, watch: Watch) -> bool:
        """Whether all the work is done."""
        self._has_news = False
        head, reader = await self._log.latest(head)
        if not (head.is_held and self._is_ours(head)):
            return False
        self._runner = Runner(self._setup, self._log, watch, head, reader, self._tick)
        try:
            return await self._runner.run()
        finally:
            self._runner = None

    def _is_ours(self, head: Head) -> bool:
        return head.owner == head.owner_for(self._name)

    async def _hand_back(self, stops: list[Stop]) -> None:
        self._log.on_fault, written = None, [(each, dump_control(each)) for each in stops]
        with contextlib.suppress(StoreError):  # Then the lease runs out by itself.
            while self._is_ours(head := await self._log.head()):
                if await self._log.append(self._log.page(head, written, head.owner, lease=0)):
                    return

    async def _outlast(self, error: StoreError) -> None:
        self._report(error)
        await asyncio.sleep(_RETRY_SECONDS)

    def _report(self, error: Exception) -> None:
        if str(error) != self._last_fault:
            self._last_fault = str(error)
            logger.error("The conversation %r cannot go on for now", self._log.id, exc_info=error)
        for waiter in self.waiters:
            waiter.fail(error)
