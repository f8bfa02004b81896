"""One extraction job: a window of rows that moves only as results are taken."""

from __future__ import annotations

import asyncio
import itertools
from collections import OrderedDict, deque
from collections.abc import AsyncIterable, Sized
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Generic, TypeVar

from golato_rx.extraction import rows as reading
from golato_rx.extraction.answering import Answering
from golato_rx.extraction.checkpoint import SeenKeys
from golato_rx.extraction.plan import Plan
from golato_rx.extraction.progress import ProgressBar
from golato_rx.extraction.row import Row
from golato_rx.extraction.runner import JobRunner
from golato_rx.extraction.tally import JobTally
from golato_rx.reactive.bridge import from_async
from golato_rx.reactive.link import ignore, link_to
from golato_rx.reactive.loops import wait_for_tasks
from golato_rx.reactive.mailbox import ENDED, NOT_YET, Inbox, NoItem, Waiters, visible_to_a_loop
from golato_rx.values.errors import OptionsError
from golato_rx.values.quick_init import quick_init
from golato_rx.values.results import Err, Result
from golato_rx.values.short_repr import ShortRepr

R_co = TypeVar("R_co", covariant=True)
T_co = TypeVar("T_co", covariant=True)

_ROWS_PER_TURN = 32
_MOST_EXTRA_ROWS = 8
_MOST_BEHIND_A_PACK = 20_000  # Memory stays flat, though so many stored rows stand between two that need sending.
_MOST_SHARING = 1_000  # So many rows that wait for another's response take no place in the window.


@quick_init
@dataclass(frozen=True, slots=True, repr=False)
class Extracted(ShortRepr, Generic[R_co, T_co]):
    """One row's outcome. `replayed` says that it came from the checkpoint or an equal row, and so cost nothing."""

    key: Any
    row: R_co
    result: Result[T_co]
    replayed: bool = field(default=False, kw_only=True)

    @property
    def cost(self) -> Decimal | None:
        """The dollars that this run paid for the row, or `None` if the price is not known."""
        return Decimal(0) if self.replayed else self.result.cost


class Job(Inbox[Extracted[Any, Any]]):
    """Pulls rows while its window has room, gives each to `Answering`, and hands the results to the consumer.

    The window holds the rows that are pulled and not yet taken. `poll` runs where the consumer is, so sync rows are
    read on the consumer's own thread.
    """

    def __init__(self, plan: Plan, loop: asyncio.AbstractEventLoop, tally: JobTally) -> None:
        super().__init__()
        self._plan, self._tally = plan, tally
        self._pulled = self._answered = self._taken = 0
        self._finished: deque[tuple[Row, Result[Any]]] = deque()
        self._ready: OrderedDict[int, Extracted[Any, Any]] = OrderedDict()
        self._room = Waiters()
        self._turns = itertools.count(1)
        self._has_more = True
        self._is_cut_short = self._is_stopped = False
        self._error: BaseException | None = None  # Raised after the rows that were paid for.
        self._extra_row = -1  # The position of a row that may begin though the window is full.
        self._first_position = plan.patience.give_up.last_success + 1  # The rule may have counted an earlier block.
        self._rows = None if isinstance(plan.rows, AsyncIterable) else iter(plan.rows)
        self._window = plan.concurrency * (plan.pack.size if plan.pack else 1)
        self._runner = JobRunner(loop, tally, self._cut_short)
        self._answering = Answering(plan, self._runner, self._finish)
        self._packer = self._answering.packer
        self._seen = None if plan.key is None else SeenKeys()
        self._bar = ProgressBar(plan.progress, len(plan.rows) if isinstance(plan.rows, Sized) else None, tally)
        plan.patience.request_sources.append(self._let_an_extra_row_in)
        if isinstance(rows := plan.rows, AsyncIterable):
            self._runner.run(link_to(from_async(lambda: self._feed(rows))), ignore)

    def has_news(self) -> bool:
        return bool(self._finished) or self._is_over or self._can_pull

    @property
    def _is_over(self) -> bool:
        return self._is_stopped or self._is_cut_short or (not self._has_more and self._taken == self._pulled)

    @property
    def _can_pull(self) -> bool:
        return self._rows is not None and self._has_more and self._has_room()

    def _has_room(self) -> bool:
        if self._packer is not None and self._packer.needs_rows and not self._can_give:
            return True  # The window is full of rows that wait for the open pack, or stand behind one that does.
        if self._plan.patience.give_up.is_reached and self._answered < self._pulled:
            return False
        return self._rows_over_window < (_MOST_EXTRA_ROWS if self._pulled == self._extra_row else 0)

    @property
    def _rows_over_window(self) -> int:
        """How many more rows are pulled and not yet taken than the window holds. With room, it is negative."""
        return self._pulled - self._taken - self._window - min(self._answering.sharing, _MOST_SHARING)

    @property
    def _can_give(self) -> bool:
        """Whether the consumer may find a result to take now."""
        return bool(self._finished) or (self._taken in self._ready if self._plan.ordered else bool(self._ready))

    def poll(self) -> Extracted[Any, Any] | NoItem:
        is_over = self._is_over  # Read first, since a last row may finish in between.
        while self._finished:
            self._make_ready(*self._finished.popleft())
        while self._rows is not None and self._can_pull:
            try:
                if (row := next(self._rows, ENDED)) is ENDED:
                    self._end_input(None)
                else:
                    self._begin(row)
            except Exception as error:
                self._end_input(error)
        ready = self._ready.pop(self._taken if self._plan.ordered else next(iter(self._ready), -1), None)
        if ready is not None and not self._is_stopped:
            self._taken += 1
            self._room.wake_all()
            if isinstance(ready.result, Err):
                self._tally.failures.add(ready.result.error)
            self._bar.count_row()
            return ready
        if not is_over:
            self._room.wake_all()  # An open pack may need more rows, now that there is nothing to give.
            return NOT_YET
        ending, self._error = self._error, None
        if ending is None or self._is_stopped:
            return ENDED
        raise ending

    def _make_ready(self, row: Row, result: Result[Any]) -> None:
        self._ready[row.position] = Extracted(row.key, row.data, result, replayed=row.is_replayed)
        self._answered += 1
        rule, position = self._plan.patience.give_up, self._first_position + row.position
        if not isinstance(result, Err):
            rule.note(position, None)
        elif row.has_sent:
            rule.note(position, result.error)
        if rule.is_reached and self._answered == self._pulled:
            self._end_input(rule.error())

    async def _feed(self, rows: AsyncIterable[Any]) -> None:
        try:
            async for row in rows:
                if not self._has_more:
                    return
                self._begin(row)
                while not self._has_room():
                    if self._packer is not None:
                        self._packer.keep_open()
                    await self._room.wait(self._has_room)
                if self._packer is not None:
                    self._packer.flush_soon()
        except Exception as error:
            self._end_input(error)
        else:
            self._end_input(None)

    def _begin(self, data: Any) -> None:
        plan, key_text = self._plan, ""
        row = Row(self._pulled, self._pulled, data)
        if plan.key is not None and self._seen is not None:
            row.key = reading.key_of(data, plan.key)
            self._seen.add(key_text := reading.key_text(row.key))
        try:
            instruct = reading.instruct_for(data, plan.instruct)
        except OptionsError as error:
            self._pulled += 1
            self._finish(row, Err(error))
        else:
            self._pulled += 1
            try:
                self._answering.answer(row, key_text, instruct)
            except Exception as error:
                self._cut_short(error)
        if self._packer is not None and self._rows_over_window >= _MOST_BEHIND_A_PACK:
            self._packer.flush()

    def _finish(self, row: Row, result: Result[Any]) -> None:
        self._finished.append((row, result))
        self.wake_all()

    def _end_input(self, error: BaseException | None) -> None:
        error = visible_to_a_loop(error, "a function of the job raised")
        self._error, self._has_more = self._error or error, False
        if self._packer is not None:
            self._packer.flush()
        self.wake_all()

    def _cut_short(self, error: BaseException) -> None:
        if not self._is_cut_short:
            self._error = None
            self._answering.close()
            self._end_input(error)
            self._is_cut_short = True
            self.wake_all()

    def _let_an_extra_row_in(self) -> None:
        """Begin the next row even if the window is full, so that `patient` sees whether a new request fails too."""
        self._extra_row = self._pulled
        self._room.wake_all()
        self.wake_all()

    def __next__(self) -> Extracted[Any, Any]:
        try:
            return super().__next__()
        except BaseException:
            self.stop()
            raise

    async def __anext__(self) -> Extracted[Any, Any]:
        try:
            if next(self._turns) % _ROWS_PER_TURN == 0:
                await asyncio.sleep(0)  # Replayed rows wait for nothing, and would starve the loop.
            return await super().__anext__()
        except BaseException:
            await self.aclose()
            raise

    def stop(self) -> None:
        if not self._is_stopped:
            self._is_stopped, self._has_more = True, False
            self._plan.patience.request_sources.remove(self._let_an_extra_row_in)
            for resource in (self._answering, self._seen, self._bar):
                if resource is not None:
                    resource.close()
            self.wake_all()

    async def aclose(self) -> None:
        self.stop()
        await wait_for_tasks(self._runner.cleaning_up)
