"""The task that sees a conversation's work done: it runs it, or stands by to take over from whoever does."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import Callable

from golato_rx.conversation.chat_state import ChatState, Control, HandBack
from golato_rx.conversation.inputs import CallerContext, Input, Stop
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.pages import PageReader, PageWriter
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.runner import Runner
from golato_rx.conversation.stores.database import Head, Page, Renew
from golato_rx.conversation.stores.owner_names import is_same_loop, owner_id_of
from golato_rx.conversation.stores.watches import Watch
from golato_rx.conversation.takeovers import CHECKS_PER_LEASE, StallCheck, next_takeover
from golato_rx.values.errors import OptionsError, StoreError

_RETRY_SECONDS = 0.25

logger = logging.getLogger("golato_rx")


class Supervisor:
    """One event loop's task for one conversation. It ends when nothing is left to run.

    If it is cancelled, as when its event loop ends, it hands its lease back. While the store fails, it tells `waiters`
    and tries again. The run pauses meanwhile, and nothing of it is lost.

    `claimed` is the head with which its event loop has just taken an idle conversation's lease, if it has.
    """

    def __init__(
        self, log: Log, owner_id: str, setup: RunSetup, tick: Callable[[], float], claimed: Head | None
    ) -> None:
        self.waiters: weakref.WeakSet[Watch] = weakref.WeakSet()  # They are woken when it ends.
        self.origins: dict[int, CallerContext] = {}  # Those of the inputs that this event loop stored, by page.
        self._log, self._owner_id, self._setup, self._tick = log, owner_id, setup, tick
        self._runner: Runner | None = None
        self._gone: set[str] = set()  # The owner ids that have let a lease run out.
        self._has_news = True
        self._last_fault = ""
        self._is_ending = False
        log.on_fault = self._wait_out
        self.task = asyncio.create_task(self._supervise(claimed), name="golato_rx conversation")

    @property
    def is_ending(self) -> bool:
        return self._is_ending or self.task.cancelling() > 0

    def look_again(self, setup: RunSetup) -> None:
        """Say that there may be new work, so that this does not end before it has read the head again."""
        self._setup, self._has_news = setup, True

    def abandon_run(self) -> None:
        if self._runner is not None:
            self._runner.abandon()

    async def leave(self, grace: float) -> None:
        """Give running tools `grace` seconds, hand the lease back, and end."""
        if self._runner is not None and grace:
            finishing = asyncio.ensure_future(self._runner.barrier.close())
            await asyncio.wait([finishing, self.task], timeout=grace, return_when=asyncio.FIRST_COMPLETED)
            finishing.cancel()
        await asyncio.sleep(0)  # A task that is cancelled before it has begun would hand nothing back.
        if not self.is_ending:
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _supervise(self, claimed: Head | None) -> None:
        try:
            with self._log.watch() as watch:
                while self._has_news:
                    self._has_news = False
                    with contextlib.suppress(Deleted):
                        # If the log has moved on since the claim, the run's first write finds that out.
                        head, claimed = claimed, None
                        if head is None or not await self._own(head, watch, is_takeover=False):
                            await self._own_or_stand_by(watch)
        except asyncio.CancelledError:
            await self._hand_back([HandBack()])
        except Exception as error:
            self._is_ending = True
            self._log.forget()
            self._report(error)
            # An event that cannot be stored would come again at each takeover, and hold up all that is queued.
            await self._hand_back([Stop(str(error))] if isinstance(error, OptionsError) else [])
        finally:
            self._is_ending = True
            for waiter in self.waiters:
                waiter.wake()

    async def _own_or_stand_by(self, watch: Watch) -> None:
        """Until no work is left: run it if the lease is ours, take the lease if it is free, or else wait."""
        log, check = self._log, StallCheck(self._log, None)
        while (head := await log.head()).owner is not None:
            check = check if check.owner == head.owner else StallCheck(log, head.owner)
            if head.is_held and self._is_ours(head):
                if await self._own(head, watch, is_takeover=True):
                    return
            elif not head.is_held or await check.has_stalled(head, self._setup):
                self._gone.add(owner_id_of(head.owner))
                # The page is empty, but the last owner has not seen it, and so can add no other.
                await log.append(log.page(head, [], head.owner_for(self._owner_id), log.lease))
            else:
                watch.stamp = head.stamp
                await watch.wait(min(head.lease_left, log.lease / CHECKS_PER_LEASE))

    async def _own(self, head: Head, watch: Watch, is_takeover: bool) -> bool:
        """Run the conversation under the lease that `head` shows, and give whether all its work is done."""
        self._has_news, owner = False, head.owner or ""
        with self._log.client.renewing(Renew(self._log.key, owner, self._log.lease)):
            head, reader = await self._log.latest(head)
            if is_takeover:
                head, reader = await self._record_takeover(owner, head, reader)
            if not (head.is_held and head.owner == owner):
                return False
            self._runner = Runner(
                self._setup, self._log, watch, head, reader, self._tick, self.origins, self._belongs_elsewhere
            )
            try:
                return await self._runner.run()
            finally:
                self._runner = None

    async def _record_takeover(self, owner: str, head: Head, reader: PageReader) -> tuple[Head, PageReader]:
        """Store a `Takeover` before anything runs, since the run may be what killed the last owner."""
        while head.owner == owner:
            page = self._log.page(head, PageWriter(reader.state).write([next_takeover(reader)]), owner, self._log.lease)
            if await self._log.append(page):
                reader.read(Page(page.number, page.stamp, page.position, page.data))
                return page.head_after(head), reader
            head, reader = await self._log.latest(None, reader)
        return head, reader

    def _belongs_elsewhere(self, input: Input) -> bool:
        """Whether the input's run should be offered to the event loop that sent it.

        That loop may be waiting for the run, while this one may end at any moment, and would then cut its tools. It
        cannot end while a caller on it waits for the whole conversation.
        """
        if input.sender is None or input.sender in self._gone:
            return False
        has_caller_until_idle = any(not each.wants_news for each in self.waiters)  # That is a `result()` with no `of`.
        return not (has_caller_until_idle or is_same_loop(input.sender, self._owner_id))

    def _is_ours(self, head: Head) -> bool:
        return head.owner == head.owner_for(self._owner_id)

    async def _hand_back(self, controls: list[Control]) -> None:
        """Store the controls and end the lease, if it is ours. The head keeps its owner, to say that work is left."""
        self._is_ending, self._log.on_fault = True, None
        written = PageWriter(ChatState()).write(controls)
        with contextlib.suppress(StoreError):  # Then the lease runs out by itself.
            while self._is_ours(head := await self._log.head()):
                if await self._log.append(self._log.page(head, written, head.owner, lease=0)):
                    return

    async def _wait_out(self, error: StoreError) -> None:
        self._report(error)
        await asyncio.sleep(_RETRY_SECONDS)

    def _report(self, error: Exception) -> None:
        if str(error) != self._last_fault:
            self._last_fault = str(error)
            logger.error("The conversation %r cannot go on for now", self._log.id, exc_info=error)
        for waiter in self.waiters:
            waiter.fail(error)
