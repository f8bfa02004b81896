"""Running a conversation while this process holds its lease: the log feeds `Turns`, and `Turns` feeds the log."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from golato_rx.conversation.controls import Control, is_control
from golato_rx.conversation.inputs import Input, Stop
from golato_rx.conversation.log import Deleted, Log
from golato_rx.conversation.pages import PageReader
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.stores.database import Append, Head
from golato_rx.conversation.stores.watches import Watch
from golato_rx.conversation.turns import Output, Turns
from golato_rx.conversation.write_barrier import TOOL_EVENTS, WriteBarrier
from golato_rx.conversation.write_buffer import WriteBuffer
from golato_rx.reactive.loops import scheduler_for
from golato_rx.values import events as ev
from golato_rx.values.results import Err, Ok


class Runner:
    """Events that nobody waits for are stored `tick()` seconds after the last page, or at once if that is past."""

    def __init__(
        self, setup: RunSetup, log: Log, watch: Watch, head: Head, reader: PageReader, tick: Callable[[], float]
    ) -> None:
        self._log, self._watch, self._head, self._cursor, self._tick = log, watch, head, reader.cursor, tick
        self._name, self._past = head.owner, reader.events or []
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._is_renewal_due = False
        self._renewal = self._loop.call_later(head.lease_left - log.lease * 2 / 3, self._renew_soon)
        self._buffer = WriteBuffer()
        self._is_write_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._last_sent = self._loop.time()
        self._in_flight: tuple[Append, tuple[Control, ...]] | None = None
        hook = setup.params.get("on_tool_call")
        barrier = self.barrier = WriteBarrier(self._buffer, self._write_now, self._read_now, hook, log.lease)
        setup = replace(setup, params=setup.params | {"on_tool_call": barrier.before_call})
        self._turns = Turns(setup, self._cursor.state.history, scheduler_for(), self._add, _log_bug, barrier.after_step)

    async def run(self) -> bool:
        """True once nothing is left to run, and false if another has taken the lease."""
        state, turns = self._cursor.state, self._turns
        try:
            turns.restore(state.queue, state.awaits_decision, self._past)
            for input in state.arrivals:
                turns.take(input)
            while self._head.owner == self._name:
                await self._work()
            return self._head.owner is None
        except asyncio.CancelledError:
            self._log.on_fault = None
            turns.dispose()
            await self._store_the_rest()
            raise
        finally:
            turns.dispose()
            self._renewal.cancel()
            if self._timer is not None:
                self._timer.cancel()

    async def _work(self) -> None:
        buffer = self._buffer
        if self._log.lock.locked():
            async with self._log.lock:  # An input that this event loop is storing came first, and so goes first.
                pass
        if self._watch.is_stale:
            await self._read_inputs()
            self._release_barrier()
        elif self._is_write_due and buffer.has_page:
            await self._write()
        elif buffer.is_empty and self._turns.is_idle:
            await self._append(self._log.page(self._head, [], None))
        elif self._is_renewal_due:
            self._is_renewal_due = False
            await self._log.renew(self._name or "")
        else:
            await self._watch.wait()

    def _renew_soon(self) -> None:
        self._is_renewal_due = True
        self._renewal = self._loop.call_later(self._log.lease / 3, self._renew_soon)
        self._watch.wake()

    def _add(self, item: Output) -> None:
        if self._task is not None and self._task.cancelling():
            # The event loop is ending, and has cancelled the run's tasks too. That is no end of the run.
            self._turns.dispose()
            return
        kind = type(item)
        if kind in TOOL_EVENTS and not self.barrier.admits(item):
            return
        self._buffer.add(item)
        # The last call's result goes with the end of its step, which follows at once.
        if kind is Ok or kind is Err or (kind is ev.ToolExecComplete and self.barrier.has_calls):
            self._write_now()
        elif self._timer is None:
            self._start_timer()

    def _start_timer(self) -> None:
        self._timer = self._loop.call_at(self._last_sent + self._tick(), self._on_tick, self._last_sent)

    def _on_tick(self, counted_from: float) -> None:
        self._timer = None
        if self._buffer.is_empty:
            return
        if counted_from == self._last_sent:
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
        page = self._log.page(self._head, written, None if is_done else self._name, self._log.lease)
        return self._append(page, tuple([item for item, _ in written if is_control(item)]))

    async def _append(self, page: Append, entries: tuple[Control, ...] = ()) -> None:
        self._in_flight, self._watch.stamp, self._last_sent = (page, entries), page.stamp, self._loop.time()
        is_stored, self._in_flight = await self._log.append(page), None
        if is_stored:
            self._head = page.head_after(self._head)
            self._cursor = self._cursor.with_own(page, entries)
            self._log.remember(self._cursor)
            self._buffer.page_was_stored()
        else:
            self._is_write_due = True
        # After a stall, the lease may be another's.
        if not is_stored or self._loop.time() > self._last_sent + self._log.lease:
            await self._read_inputs()
        self._release_barrier()

    def _release_barrier(self) -> None:
        if self._head.owner == self._name:
            self.barrier.release()

    async def _read_inputs(self) -> None:
        """While the lease is ours, what others have added is only inputs."""
        self._watch.is_stale = False
        self.barrier.reads_begun += 1
        while True:
            self._head, pages = await self._log.read(self._cursor)
            if self._head.owner != self._name:
                return
            reader, self._watch.stamp = PageReader(self._cursor), self._head.stamp
            inputs = [item for page in pages for item in reader.read(page) if isinstance(item, Input | Stop)]
            self._cursor = reader.cursor
            for input in inputs:
                if not self._buffer.holds_an_end:
                    self._turns.take(input)
                elif isinstance(input, Input):
                    self._turns.enqueue(input)
            if self._cursor.number == self._head.number:
                return

    async def _store_the_rest(self) -> None:
        held = self.barrier.held_calls
        with contextlib.suppress(Deleted):
            if self._in_flight is not None:
                await self._append(*self._in_flight)
            self._buffer.withdraw_starts(held)
            while self._buffer.has_page and self._head.owner == self._name:
                await self._write()


def _log_bug(error: Exception) -> None:
    logging.getLogger("golato_rx").error("A run of a conversation raised", exc_info=error)
