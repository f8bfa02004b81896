"""The stage that answers a response's tool calls."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from reactivex import Observable

from golato_rx.loop import stage_context
from golato_rx.loop.after_step import after_step
from golato_rx.loop.execution import Execution, ToolSetup, pause_for
from golato_rx.loop.opening import batch_start
from golato_rx.loop.step import Stage
from golato_rx.reactive.bridge import deferred, from_task, just
from golato_rx.tools.approval import can_be_judged
from golato_rx.tools.context import BeforeInnerRequest, BeforeToolCall
from golato_rx.tools.invoke import OnToolCall
from golato_rx.tools.registry import ToolRegistry
from golato_rx.tools.tool import describe
from golato_rx.values import events as ev
from golato_rx.values.checks import as_tuple, check_callable, check_count
from golato_rx.values.messages import ToolCall
from golato_rx.values.request import ToolLike


def run_tools(
    tools: Iterable[ToolLike] | ToolRegistry,
    *,
    on_tool_call: OnToolCall | None = None,
    concurrency: int | None = None,
    deps: object = None,
    before_tool_call: BeforeToolCall | None = None,
    before_inner_request: BeforeInnerRequest | None = None,
) -> Stage:
    """Run the calls of a whole response as one batch, at most `concurrency` at a time. Results keep call order.

    Only a call that its request offered runs. `on_tool_call(name, arguments, context)` is asked first, and `None` from
    it falls through to the tool. `before_tool_call(call_id)` is awaited even before that, and also for the calls inside
    an `as_tool`, so that a store can first record that the call begins. `before_inner_request()` is awaited before each
    request inside an `as_tool`. A call that waits ends the run with `Stopped`.
    """
    if concurrency is not None:
        check_count("tool concurrency", concurrency)
    if on_tool_call is not None:
        check_callable("on_tool_call", on_tool_call)
    if before_inner_request is not None:
        check_callable("before_inner_request", before_inner_request)
    if before_tool_call is not None:
        check_callable("before_tool_call", before_tool_call)
    if not isinstance(tools, ToolRegistry):
        tools = as_tuple("tools", tools)
        ToolRegistry(tools)  # Refuses a bad tool now, not in the middle of a run.

    def stage(step: Observable[ev.Event]) -> Observable[ev.Event]:
        registry = tools if isinstance(tools, ToolRegistry) else ToolRegistry(tools)
        context = stage_context.current.get() or stage_context.StageContext()
        setup = ToolSetup(registry, on_tool_call, before_tool_call, before_inner_request, concurrency, deps, context)
        return after_step(step, functools.partial(_answer, setup))

    return stage


def _answer(setup: ToolSetup, last: ev.Event) -> Observable[ev.Event] | None:
    """Give the events that follow `last`: a batch, a pause for approval, or nothing."""
    if isinstance(last, ev.ToolResultsComplete) and last.message.waiting:
        return just(pause_for(last.message))
    if isinstance(last, ev.ToolResultsStart):  # The run resumes on this batch.
        return from_task(lambda emit: Execution(setup, last, {}, emit).run())
    if not (isinstance(last, ev.StepComplete) and last.message.is_whole and (calls := last.message.tool_calls)):
        return None
    tools = {call.id: tool for call in calls if call.offered and (tool := setup.registry.get(call.name)) is not None}
    rules = {id: describe(tool).settings.approval for id, tool in tools.items()}

    def pause_or_run(pending: list[ToolCall]) -> Observable[ev.Event]:
        if pending:
            return just(ev.Stopped("approval", tuple(pending)))
        cleared = {
            call.id: tools[call.id] for call in calls if call.id in tools and can_be_judged(tools[call.id], call)
        }
        return from_task(
            lambda emit: Execution(
                setup, batch_start(calls, {}, setup.registry.names), cleared, emit
            ).announce_and_run()
        )

    async def after_asking() -> Observable[ev.Event]:
        return pause_or_run([call for call in calls if call.offered and await setup.needs_approval(call)])

    if any(map(callable, rules.values())):
        return deferred(after_asking)
    return pause_or_run([call for call in calls if rules.get(call.id)])
