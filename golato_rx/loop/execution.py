"""Running the calls of one batch."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from golato_rx.loop.stage_context import StageContext
from golato_rx.reactive.bridge import Emit
from golato_rx.reactive.enclosing import enclose
from golato_rx.reactive.on_loop import OnLoop
from golato_rx.state.batch import Batch
from golato_rx.tools.approval import needs_approval
from golato_rx.tools.context import BeforeInnerRequest, BeforeToolCall, ToolContext, UnfinishedRun
from golato_rx.tools.invoke import OnToolCall, invoke
from golato_rx.tools.registry import ToolRegistry
from golato_rx.values import events as ev
from golato_rx.values.errors import ToolError
from golato_rx.values.messages import ToolCall, ToolMessage, not_approved, not_offered
from golato_rx.values.quick_init import quick_init
from golato_rx.values.request import ToolLike
from golato_rx.values.usage import Usage


@quick_init
@dataclass(frozen=True, slots=True)
class ToolSetup:
    """The settings of `run_tools` in one run."""

    registry: ToolRegistry
    on_tool_call: OnToolCall | None
    before_tool_call: BeforeToolCall | None
    before_inner_request: BeforeInnerRequest | None
    concurrency: int | None
    deps: object
    stages: StageContext

    async def needs_approval(self, call: ToolCall) -> bool:
        tool = self.registry.get(call.name)
        verdict = tool is not None and needs_approval(tool, call)
        return verdict if isinstance(verdict, bool) else await verdict


def pause_for(results: ToolMessage) -> ev.Stopped:
    """Give the event that ends a run whose batch has calls that wait."""
    waiting = results.waiting
    reason = "approval" if all(each.kind == "approval" for each in waiting) else "pending"
    return ev.Stopped(reason, tuple([each.call for each in waiting]))


class Execution:
    """One batch at work. `cleared` has, by call id, the tools that were found to need no approval."""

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
        """Run each call that has no result yet, and emit the end of the batch. A call that waits then ends the run."""
        try:
            async with asyncio.TaskGroup() as group:
                for call in [call for call in self._start.calls if call.id not in self._batch.results]:
                    group.create_task(self._answer(call))
        except* ToolError:
            pass
        if self._fatal is not None:
            for event in self._batch.closing("another call of the batch failed fatally"):
                self._report(event)
            self._emit(ev.Failed(self._fatal))
            raise self._fatal
        results = self._batch.message()
        self._emit(ev.ToolResultsComplete(results))
        if results.waiting:
            self._emit(pause_for(results))

    def _report(self, event: ev.Event) -> None:
        self._batch.add(event)
        self._emit(event)

    @property
    def _is_ending(self) -> bool:
        """Whether the batch is being cancelled. That takes a turn of the loop to arrive, and no call may begin then."""
        return self._fatal is not None or (self._task is not None and self._task.cancelling() > 0)

    async def _answer(self, call: ToolCall) -> None:
        setup = self._setup
        async with self._slots:
            unfinished = setup.stages.unfinished_runs.pop(call.id, None)
            was_approved = call.id in self._start.approved or unfinished is not None
            # This is checked only now, since an earlier call may have put a tool that needs approval in its place.
            may_run = was_approved or self._cleared.get(call.id) is setup.registry.get(call.name)
            if not call.offered:
                self._batch.results[call.id] = not_offered(call, setup.registry.names)
            elif not may_run and await setup.needs_approval(call):
                self._batch.results[call.id] = not_approved(call)
            elif not self._is_ending:
                await self._execute(call, self._context(call, unfinished), was_approved)

    async def _execute(self, call: ToolCall, context: ToolContext[object], was_approved: bool) -> None:
        setup = self._setup
        self._report(ev.ToolExecStart(call.id, call.name, call.arguments or {}))
        try:
            await setup.stages.until_passed(call.id)
            if setup.before_tool_call is not None and not self._is_ending:
                await setup.before_tool_call(call.id)
            if self._is_ending:
                return
            work = invoke(call, context, setup.on_tool_call, was_approved=was_approved)
            result = await enclose(work, context.on_chunk, self._task)
        except ToolError as error:
            self._fatal = self._fatal or error
            reported = ToolError(str(error), type="fatal", fatal=True)
            self._report(ev.ToolExecError(call.id, call.name, reported, self._batch.usage.get(call.id)))
            raise
        self._report(ev.ToolExecComplete(call.id, call.name, result, self._batch.usage.get(call.id)))

    def _context(self, call: ToolCall, unfinished: UnfinishedRun | None) -> ToolContext[object]:
        loop, setup = asyncio.get_running_loop(), self._setup

        def report(chunk: object) -> None:
            if call.id not in self._batch.running:  # An abandoned sync tool goes on in its thread, but is not heard.
                return
            if type(chunk) is ev.Spent:
                self._report(replace(chunk, call_id=call.id))
            else:
                self._emit(chunk if type(chunk) is ev.Nested else ev.ToolExecDelta(call.id, call.name, chunk))

        on_chunk = functools.partial(OnLoop(loop).call, report)

        def on_usage(usage: Usage, model: str | None) -> None:
            on_chunk(ev.Spent(model or call.name, usage))

        return ToolContext(
            setup.deps,
            call.id,
            setup.registry,
            on_chunk,
            on_usage,
            setup.before_tool_call,
            unfinished,
            setup.before_inner_request,
        )
