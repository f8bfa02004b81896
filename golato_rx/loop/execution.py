"""Running the calls of one batch."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

from golato_rx.loop.stage_context import StageContext
from golato_rx.reactive.bridge import Emit
from golato_rx.reactive.enclosing import enclose
from golato_rx.reactive.loops import call_on
from golato_rx.state.batch import Batch
from golato_rx.tools.approval import needs_approval
from golato_rx.tools.context import ToolContext
from golato_rx.tools.invoke import OnToolCall, invoke
from golato_rx.tools.registry import ToolRegistry
from golato_rx.values import events as ev
from golato_rx.values.errors import ToolError
from golato_rx.values.messages import ToolCall, not_approved, not_offered
from golato_rx.values.request import ToolLike
from golato_rx.values.usage import Usage


@dataclass(frozen=True, slots=True)
class ToolSetup:
    """The settings of `run_tools` in one run."""

    registry: ToolRegistry
    on_tool_call: OnToolCall | None
    concurrency: int | None
    deps: object
    stages: StageContext | None

    async def needs_approval(self, call: ToolCall) -> bool:
        tool = self.registry.get(call.name)
        verdict = tool is not None and needs_approval(tool, call)
        return verdict if isinstance(verdict, bool) else await verdict


class Execution:
    """`cleared` has, by call id, the tools that were found to need no approval."""

    def __init__(
        self, setup: ToolSetup, start: ev.ToolResultsStart, cleared: Mapping[str, ToolLike], emit: Emit[ev.Event]
    ) -> None:
        self._setup = setup
        self._start = start
        self._cleared = cleared
        self._emit = emit
        self._batch = Batch(start)
        self._slots = asyncio.Semaphore(setup.concurrency) if setup.concurrency else contextlib.nullcontext()
        self._task = asyncio.current_task()
        self._fatal: ToolError | None = None

    async def announce_and_run(self) -> None:
        self._emit(self._start)
        await self.run()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for call in [call for call in self._start.calls if call.id not in self._batch.results]:
                    group.create_task(self._answer(call))
        except* ToolError:
            pass
        for event in self._batch.closing("another call of the batch failed fatally"):
            self._report(event)
        if self._fatal is not None:
            self._emit(ev.Failed(self._fatal))
            raise self._fatal

    def _report(self, event: ev.Event) -> None:
        self._batch.add(event)
        self._emit(event)

    @property
    def _is_ending(self) -> bool:
        """Cancellation takes a turn of the loop to arrive. No call may begin in that gap."""
        return self._fatal is not None or (self._task is not None and self._task.cancelling() > 0)

    async def _answer(self, call: ToolCall) -> None:
        async with self._slots:
            # Checked only now, since an earlier call may have put a tool that needs approval in this one's place.
            may_run = call.id in self._start.approved or self._cleared.get(call.id) is self._setup.registry.get(
                call.name
            )
            if not call.offered:
                self._batch.results[call.id] = not_offered(call, self._setup.registry.names)
            elif not may_run and await self._setup.needs_approval(call):
                self._batch.results[call.id] = not_approved(call)
            elif not self._is_ending:
                await self._execute(call)

    async def _execute(self, call: ToolCall) -> None:
        self._report(ev.ToolExecStart(call.id, call.name, call.arguments or {}))
        if self._setup.stages is not None:
            await self._setup.stages.until_passed(call.id)
        if self._is_ending:
            return
        try:
            context = self._context(call)
            result = await enclose(invoke(call, context, self._setup.on_tool_call), context.emit, self._task)
        except ToolError as error:
            self._fatal = self._fatal or error
            reported = ToolError(str(error), type="fatal", fatal=True)
            self._report(ev.ToolExecError(call.id, call.name, reported, self._batch.usage.get(call.id)))
            raise
        self._report(ev.ToolExecComplete(call.id, call.name, result, self._batch.usage.get(call.id)))

    def _context(self, call: ToolCall) -> ToolContext[object]:
        loop = asyncio.get_running_loop()

        def on_chunk(chunk: object) -> None:
            event: ev.Event = chunk if isinstance(chunk, ev.Nested) else ev.ToolExecDelta(call.id, call.name, chunk)
            if isinstance(chunk, ev.Spent):
                event = replace(chunk, call_id=call.id)
            # An abandoned sync tool goes on in its thread, but is no longer heard.
            call_on(loop, lambda: self._report(event) if call.id in self._batch.running else None)

        def on_usage(usage: Usage, model: str | None) -> None:
            on_chunk(ev.Spent(model or call.name, usage))

        return ToolContext(self._setup.deps, call.id, self._setup.registry, on_chunk, on_usage)
