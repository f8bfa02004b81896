"""Holding tool calls and steps until the store has what came before them."""

import asyncio
from collections.abc import Callable
from typing import Any

from golato_rx.conversation.waiting_calls import call_of
from golato_rx.conversation.write_buffer import WriteBuffer
from golato_rx.runs.params import Params
from golato_rx.values import events as ev

# These tell which calls are running. An inner run's `AttemptStart` shows that its call is an `as_tool`.
BARRIER_EVENTS = frozenset(
    {ev.ToolExecStart, ev.ToolExecComplete, ev.ToolExecError, ev.ToolResultsComplete, ev.AttemptStart}
)


class WriteBarrier:
    """Holds each tool call until its start is stored, and each step until the log has been read for new messages.

    `write_now` asks for the buffer to be stored, and `read_now` for the log to be read. `params` may have the
    user's own hooks. The calls and requests of an `as_tool` run are held too, at any depth.
    """

    def __init__(
        self,
        buffer: WriteBuffer,
        write_now: Callable[[], None],
        read_now: Callable[[], None],
        params: Params,
    ) -> None:
        self._buffer, self._params = buffer, params
        self._write_now, self._read_now = write_now, read_now
        self._stored = self.reads_begun = self._reads_done = 0
        # The calls that run or are about to, each with how many of the buffer's items must be stored first.
        self._calls: dict[str, int] = {}
        self._agents: set[str] = set()  # The running `as_tool` calls, which can be resumed, so `close` leaves them.
        self._left_to_another: set[str] = set()
        self._is_closed = False
        self._changed = asyncio.Event()

    @property
    def has_calls(self) -> bool:
        return bool(self._calls or self._agents)

    @property
    def held_calls(self) -> set[str]:
        return {id for id, count in self._calls.items() if count > self._stored}

    def admits(self, event: Any) -> bool:
        """Note one of `BARRIER_EVENTS`, before it is buffered. Give false if its call is left to the next owner."""
        self._announce()
        while type(event) is ev.Nested:
            if self._calls.pop(call_of(event), None) is not None:
                self._agents.add(call_of(event))
            event = event.event
        if type(event) is ev.AttemptStart:
            return True
        if type(event) is ev.ToolResultsComplete:
            for result in event.message.results:
                self._end_call(result.call_id)
            return True
        if type(event) is not ev.ToolExecStart:
            self._end_call(event.id)
        elif self._is_closed:
            self._left_to_another.add(event.id)
        else:
            self._calls[event.id] = self._buffer.added + 1
        return event.id not in self._left_to_another

    def release(self) -> None:
        """Let the calls and steps go on whose earlier events are now stored."""
        self._stored, self._reads_done = self._buffer.stored, self.reads_begun
        self._announce()

    async def close(self) -> None:
        """Let no other call or step begin, and wait for the running calls."""
        self._is_closed = True
        while self._calls:
            await self._changed.wait()

    async def before_call(self, call_id: str) -> None:
        while call_id not in self._calls:  # Its start is on its way out of the stages, or is left to the next owner.
            await self._changed.wait()
        await self._until_stored(self._calls[call_id])
        if (hook := self._params.get("before_tool_call")) is not None:
            await hook(call_id)

    async def before_inner_request(self) -> None:
        """Wait until the responses and results so far are stored, so that a takeover repeats none of them."""
        await self._until_stored(self._buffer.added)
        while self._is_closed:
            await self._changed.wait()
        if (hook := self._params.get("before_inner_request")) is not None:
            await hook()

    async def after_step(self, last: ev.Event) -> None:
        """Wait until each message that steers has been found, and any results of calls are stored."""
        if type(last) is ev.StepComplete:  # The run will most likely end, and then one page holds this and its result.
            wanted = self.reads_begun + 1
            self._read_now()
            while self._reads_done < wanted:
                await self._changed.wait()
        else:
            await self._until_stored(self._buffer.added)  # A page is stored only after all earlier ones were read.
        while self._is_closed:
            await self._changed.wait()

    def _end_call(self, call_id: str) -> None:
        self._calls.pop(call_id, None)
        self._agents.discard(call_id)

    async def _until_stored(self, count: int) -> None:
        if self._stored < count:
            self._write_now()
        while self._stored < count:
            await self._changed.wait()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()
