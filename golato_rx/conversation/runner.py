"""Running a conversation while this event loop holds its lease: the log feeds `Turns`, and `Turns` feeds the log."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from golato_rx.conversation.chat_state import Control, is_control
from golato_rx.conversation.inputs import CallerContext, Input, Stop
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.outcomes import Ended
from golato_rx.conversation.pages import PageReader
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.stores.database import Append, Head
from golato_rx.conversation.stores.owner_names import NOBODY, owner_name
from golato_rx.conversation.stores.watches import Watch
from golato_rx.conversation.takeovers import reason_to_give_up
from golato_rx.conversation.turns import Callbacks, Emitted, Turns
from golato_rx.conversation.waiting_calls import innermost
from golato_rx.conversation.write_barrier import BARRIER_EVENTS, WriteBarrier
from golato_rx.conversation.write_buffer import WriteBuffer
from golato_rx.reactive.loops import scheduler_for
from golato_rx.runs.tracing import ConversationSpan
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted
from golato_rx.values.results import Err

_OFFER_SECONDS = 0.5  # How long the sender of the next input has to take the lease, before anyone may.

logger = logging.getLogger("golato_rx")


class Runner:
    """Goes on from where `reader` stands, until nothing is left to run or the lease is another's.

    Events that nobody waits for are stored `tick()` seconds after the last page, or at once if that is past. If the
    next input `belongs_elsewhere`, the last page passes the lease to the input's sender.
    """

    def __init__(
        self,
        setup: RunSetup,
        log: Log,
        watch: Watch,
        head: Head,
        reader: PageReader,
        tick: Callable[[], float],
        origins: dict[int, CallerContext],
        belongs_elsewhere: Callable[[Input], bool],
    ) -> None:
        self._log, self._watch, self._tick, self._origins = log, watch, tick, origins
        self._head, self._cursor, self._owner = head, reader.cursor, head.owner
        self._past, self._give_up = reader.run.events, reason_to_give_up(reader, setup)
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._belongs_elsewhere, self._has_ended_a_run = belongs_elsewhere, False
        self._buffer = WriteBuffer()
        self._is_write_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._last_write_at = self._loop.time()
        self._in_flight: tuple[Append, tuple[Control, ...]] | None = None
        barrier = self.barrier = WriteBarrier(self._buffer, self._write_now, self._read_now, setup.params)
        span = ConversationSpan(log.id, setup.params.get("span"))
        setup = setup.with_params(
            {
                "before_tool_call": barrier.before_call,
                "before_inner_request": barrier.before_inner_request,
                "span": span,
            }
        )
        callbacks = Callbacks(self._add, _log_bug, self.barrier.after_step, self._may_start)
        self._turns = Turns(setup, reader.state.carried, scheduler_for(), callbacks)

    async def run(self) -> bool:
        """Run the conversation. Give true once nothing is left to run, and false if another has the lease."""
        state, turns = self._cursor.state, self._turns
        try:
            queue = tuple(map(self._with_origin, state.queue))
            arrivals = tuple([self._with_origin(each) if isinstance(each, Input) else each for each in state.arrivals])
            turns.restore(state._replace(queue=queue, arrivals=arrivals), self._past, self._give_up)
            while self._head.owner == self._owner:
                await self._work()
            return self._head.owner is None
        except asyncio.CancelledError:
            self._log.on_fault = None
            turns.dispose()
            await self._store_the_rest()
            raise
        finally:
            turns.dispose()
            if self._timer is not None:
                self._timer.cancel()

    def abandon(self) -> None:
        """Cancel the run now. The caller has stored a page that takes the lease, which this has yet to read."""
        self._turns.dispose()
        self._read_now()

    async def _work(self) -> None:
        """Do the most urgent thing: read new inputs, store a page, give up the lease, or wait for a reason to."""
        if self._log.lock.locked():
            async with self._log.lock:  # An input that this event loop is storing came first, and so goes first.
                pass
        if self._watch.is_stale:
            await self._read_inputs()
            self._release_barrier()
        elif self._is_write_due and self._buffer.has_page:
            await self._write()
        elif self._buffer.is_empty and self._turns.is_idle:
            await self._append(self._log.page(self._head, [], *self._next_owner()))
        else:
            await self._watch.wait()

    def _may_start(self, input: Input) -> bool:
        """Whether the input may run here. A new owner always does one run, or the lease could go round for ever."""
        return not (self._has_ended_a_run and self._belongs_elsewhere(input))

    def _next_owner(self) -> tuple[str | None, float]:
        """Give the owner and the lease for the page that is stored when `Turns` is idle."""
        input = self._turns.next_input
        owner = None if input is None else owner_name(input.sender or NOBODY, self._head.number)
        return owner, min(self._log.lease, _OFFER_SECONDS)

    def _with_origin(self, input: Input) -> Input:
        return replace(input, origin=self._origins.pop(input.page, None))

    def _add(self, item: Emitted) -> None:
        if self._task is not None and self._task.cancelling():
            # The event loop is ending, and has cancelled the run's tasks too. That is no end of the run.
            self._turns.dispose()
            return
        kind = type(innermost(item))
        if kind in BARRIER_EVENTS and not self.barrier.admits(item):
            return
        self._buffer.add(item)
        if isinstance(item, Ended):
            self._has_ended_a_run = True
            self._log_failure(item)
            self._write_now()
        elif kind is ev.ToolExecComplete and self.barrier.has_calls:
            self._write_now()  # The last call's result goes with the end of its step, which follows at once.
        elif self._timer is None:
            self._start_timer()

    def _log_failure(self, ended: Ended) -> None:
        """Log a run that failed, since nobody may be waiting for its result."""
        if isinstance(result := ended.result, Err) and not isinstance(result.error, Aborted):
            error = result.error
            logger.warning("A run of the conversation %r failed: %s: %s", self._log.id, type(error).__name__, error)

    def _start_timer(self) -> None:
        self._timer = self._loop.call_at(self._last_write_at + self._tick(), self._on_tick, self._last_write_at)

    def _on_tick(self, counted_from: float) -> None:
        self._timer = None
        if self._buffer.is_empty:
            return
        if counted_from == self._last_write_at:
            self._write_now()
        else:  # A page has gone since, and the wait counts from that one.
            self._start_timer()

    def _write_now(self) -> None:
        self._is_write_due = True
        self._watch.wake()

    def _read_now(self) -> None:
        self._watch.is_stale = True
        self._watch.wake()

    def _write(self) -> Awaitable[None]:
        written = self._buffer.next_page(self._cursor)
        self._is_write_due = self._buffer.has_more_than_that_page
        is_done = self._turns.is_idle and not self._is_write_due
        page = self._log.page(self._head, written, *self._next_owner() if is_done else (self._owner, self._log.lease))
        return self._append(page, tuple([item for item, _ in written if is_control(item)]))

    async def _append(self, page: Append, controls: tuple[Control, ...] = ()) -> None:
        self._in_flight, self._watch.stamp, self._last_write_at = (page, controls), page.stamp, self._loop.time()
        is_stored, self._in_flight = await self._log.append(page), None
        if is_stored:
            self._head = page.head_after(self._head)
            self._cursor = self._cursor.after_storing(page, controls)
            self._log.cache(self._cursor)
            self._buffer.page_was_stored()
        else:
            self._is_write_due = True
        # After a stall, the lease may be another's.
        if not is_stored or self._loop.time() > self._last_write_at + self._log.lease:
            await self._read_inputs()
        self._release_barrier()

    def _release_barrier(self) -> None:
        if self._head.owner == self._owner:
            self.barrier.release()

    async def _read_inputs(self) -> None:
        """Read what others have added. While the lease is ours, that is only inputs."""
        self._watch.is_stale = False
        self.barrier.reads_begun += 1
        while True:
            self._head, pages = await self._log.read(self._cursor)
            if self._head.owner != self._owner:
                return
            reader, self._watch.stamp = PageReader(self._cursor), self._head.stamp
            items = [each.item for page in pages for each in reader.read(page)]
            self._cursor = reader.cursor
            take = self._turns.take_late if self._buffer.holds_an_end else self._turns.take
            for item in items:
                if isinstance(item, Input | Stop):
                    take(self._with_origin(item) if isinstance(item, Input) else item)
            if self._cursor.number == self._head.number:
                return

    async def _store_the_rest(self) -> None:
        """Store what the run had emitted when this was cancelled, so that the next owner goes on from there."""
        held = self.barrier.held_calls
        with contextlib.suppress(Deleted):
            if self._in_flight is not None:
                await self._append(*self._in_flight)
            self._buffer.withdraw_starts(held)
            while self._buffer.has_page and self._head.owner == self._owner:
                await self._write()


def _log_bug(error: Exception) -> None:
    logger.error("A run of a conversation raised", exc_info=error)
