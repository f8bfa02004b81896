"""Where a run begins: on a new prompt, on calls that were waiting for decisions, or where a stored run was cut."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from golato_rx.state.run_state import RunState
from golato_rx.tools.context import UnfinishedRun, call_id_of
from golato_rx.tools.tool import Settings, describe
from golato_rx.values import events as ev
from golato_rx.values.decisions import Approval, Edit
from golato_rx.values.errors import StreamClosedBeforeTerminal
from golato_rx.values.messages import AssistantMessage, ToolCall, ToolMessage, new_id, not_offered
from golato_rx.values.request import ToolLike
from golato_rx.values.results import Err, Ok
from golato_rx.values.waiting import OpenBatch, given_up, open_batch, put_results, result_of

_CUT = "the run was cut off, and has been resumed"


def first_events(start: ev.RunStart, approvals: Mapping[str, Approval] | None) -> list[ev.Event]:
    """Give a new run's `RunStart`, and the start of the batch that its decisions let go on, if there is one.

    Without decisions, calls that wait at the end of the history are given up, since no provider takes them unanswered.
    """
    batch = open_batch((*start.history, *start.messages))
    if batch is None:
        return [start]
    if approvals is not None and _can_resume(batch.response):
        return [start, _resumed(batch, approvals)]
    results, history = given_up(batch, {}), list(start.history)
    if open_batch(history) != batch:  # The calls are among the run's own messages, so the history needs no repair.
        return [start]
    if history[-1] is batch.response or history[-1] is batch.results:
        # The results are the run's first message, so a caller who appends `result.messages` has them too.
        return [ev.RunStart(tuple(history if batch.results is None else history[:-1]), (results, *start.messages))]
    put_results(results, history)  # A user's message follows the calls, and the results must go before that.
    return [replace(start, history=tuple(history))]


def _can_resume(response: AssistantMessage) -> bool:
    """A decision names a call by its id, so an id must name only one."""
    return response.is_whole and len({call.id for call in response.tool_calls}) == len(response.tool_calls)


def batch_start(
    calls: Sequence[ToolCall], approvals: Mapping[str, Approval], tool_names: Sequence[str] = ()
) -> ev.ToolResultsStart:
    """Give the event that begins a batch. It has the decisions, and a result for each call that will not run."""
    edited, approved, results = list(calls), [], []
    for at, call in enumerate(calls):
        decision = approvals.get(call.id)
        if result := result_of(call, decision) if call.offered else not_offered(call, tool_names):
            results.append(result)
        elif decision is not None:
            approved.append(call.id)
            if isinstance(decision, Edit):
                edited[at] = replace(call, arguments=dict(decision.arguments), raw_arguments="")
    return ev.ToolResultsStart(new_id("results"), tuple(edited), tuple(approved), tuple(results))


def _resumed(batch: OpenBatch, approvals: Mapping[str, Approval]) -> ev.ToolResultsStart:
    """Give the start of an open batch, with the decisions put to work at every depth."""
    if batch.results is None:
        return batch_start(batch.response.tool_calls, approvals)
    results, resumed = [], []
    for result in batch.results.results:
        decided = [each.call for each in result.waiting if each.call.id in approvals]
        if decided and (inner := open_batch(result.inner_history)) is not None:
            resumed.append((result.call_id, _resumed(inner, approvals)))
        else:
            results.append((decided and result_of(decided[0], approvals[decided[0].id])) or result)
    return ev.ToolResultsStart(batch.results.id, batch.response.tool_calls, (), tuple(results), tuple(resumed))


def unfinished_runs(state: RunState, past: Sequence[ev.Event]) -> dict[str, UnfinishedRun]:
    """Find the runs that `as_tool` has to go on with, by the id of each one's call. `state` is the fold of `past`.

    A run that was cut off goes on from its `Nested` events. One that had paused goes on from the history in its call's
    placeholder, and from the start of the batch that has its decisions.
    """
    if (batch := state.batch) is None:
        return {}
    begin = max(at for at, each in enumerate(past) if type(each) is ev.ToolResultsStart)
    seen: dict[str, list[ev.Event]] = {}
    for each in past[begin:]:
        if type(each) is ev.Nested and not isinstance(each.event, Ok | Err):
            seen.setdefault(each.id, []).append(each.event)
    runs = {
        call_id: UnfinishedRun(id, tuple(events), reported=len(events))
        for id, events in seen.items()
        if (call_id := call_id_of(id)) in batch.running
    }
    paused = open_batch(state.history)
    histories = (
        {each.call_id: each.inner_history for each in paused.results.results} if paused and paused.results else {}
    )
    for call_id, inner_start in batch.start.resumed:
        run = runs.get(call_id, UnfinishedRun(None, (), reported=0))
        if run.reported < 2:  # The stream lacks its `RunStart` or its batch's start, so both are made anew.
            runs[call_id] = replace(run, events=(ev.RunStart(histories[call_id]), inner_start))
    return runs


def giving_up(state: RunState, tools: Sequence[ToolLike], runs: Mapping[str, UnfinishedRun]) -> Iterator[ev.Event]:
    """Give the events that give up what a stored run had under way. The inner `runs` are left to go on."""
    going_on = {each.id for each in runs.values()}
    cut = StreamClosedBeforeTerminal(_CUT)
    yield from [each for each in state.closing_inner_runs(cut) if each.id not in going_on]
    if (batch := state.batch) is None:
        yield from state.discards(cut)
    elif batch.running:
        settings = {each.definition.name: each.settings for each in map(describe, tools)}
        for id, name in list(batch.running.items()):
            tool = settings.get(name, Settings())
            # An `as_tool` that has reported neither events nor tokens has run no tool, so it can start over.
            if not (id in runs or tool.idempotent or (tool.kind == "agent" and id not in batch.usage)):
                yield batch.interruption(id, _CUT)


def unfinished_step(state: RunState, past: Sequence[ev.Event]) -> ev.Event | None:
    """Give the event that the stages have yet to act on, or `None` if the run goes on with a request."""
    if state.batch is not None:
        return replace(state.batch.start, results=tuple(state.batch.results.values()))
    if (batch := open_batch(state.history)) is not None and isinstance(batch.results, ToolMessage):
        return ev.ToolResultsComplete(batch.results)  # The run was cut before it could say that it waits.
    last = next(each for each in reversed(past) if type(each) not in ev.REPORT_EVENTS)
    return last if isinstance(last, ev.StepComplete | ev.ToolResultsComplete) else None
