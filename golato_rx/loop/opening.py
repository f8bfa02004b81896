"""Where a run picks up: on a new prompt, on calls that were waiting for decisions, or where a stored run was cut."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from golato_rx.state.run_state import RunState
from golato_rx.tools.tool import tool_info
from golato_rx.values import events as ev
from golato_rx.values.checks import require
from golato_rx.values.decisions import Approval, Deny, Edit
from golato_rx.values.errors import OptionsError, StreamClosedBeforeTerminal
from golato_rx.values.messages import (
    AssistantMessage,
    ToolCall,
    ToolMessage,
    new_id,
    not_approved,
    not_offered,
    not_run,
    unanswered,
)
from golato_rx.values.request import ToolLike


def check_approvals(approvals: Mapping[str, Approval], start: ev.RunStart) -> None:
    fits = isinstance(approvals, Mapping) and all(isinstance(each, Approval) for each in approvals.values())
    require(fits, "approvals", "a dict from call ids to True, False, gx.Deny(...) or gx.Edit(...)", approvals)
    response = unanswered(start.history)
    waiting = [call.id for call in response.tool_calls] if response else []
    if strays := [id for id in approvals if id not in waiting]:
        raise OptionsError(f"approvals has a decision for {strays[0]!r}, but the calls that wait for one are {waiting}")


def batch_start(
    calls: Sequence[ToolCall], approvals: Mapping[str, Approval], tool_names: Sequence[str] = ()
) -> ev.ToolResultsStart:
    """The event that begins a batch. It has the decisions, and a result for each call that will not run."""
    edited, approved, results = list(calls), [], []
    for at, call in enumerate(calls):
        decision = approvals.get(call.id)
        if not call.offered:
            results.append(not_offered(call, tool_names))
        elif decision is False or isinstance(decision, Deny):
            results.append(not_approved(call, decision.reason if decision else ""))
        elif decision is not None:
            approved.append(call.id)
            if isinstance(decision, Edit):
                edited[at] = replace(call, arguments=dict(decision.arguments), raw_arguments="")
    return ev.ToolResultsStart(new_id("results"), tuple(edited), tuple(approved), tuple(results))


def new_run(
    start: ev.RunStart, approvals: Mapping[str, Approval] | None
) -> tuple[ev.RunStart, ev.ToolResultsStart | None]:
    """The run's first event, and the batch that it begins with, if it does."""
    response = unanswered((*start.history, *start.messages))
    if response is None:
        return start, None
    if approvals is not None and _can_resume(response):
        return start, batch_start(response.tool_calls, approvals)
    if start.history and response is start.history[-1]:
        start = replace(start, messages=(ToolMessage(tuple(map(not_run, response.tool_calls))), *start.messages))
    return start, None


def _can_resume(response: AssistantMessage) -> bool:
    """A decision names a call by its id, so it must name only one."""
    return response.is_whole and len({call.id for call in response.tool_calls}) == len(response.tool_calls)


def giving_up(state: RunState, tools: Sequence[ToolLike]) -> Sequence[ev.Event]:
    """The events that give up what was under way when a stored run was cut: a response, or calls not safe to repeat."""
    why = "the run was cut off, and has been resumed"
    if (batch := state.batch) is None:
        return state.discards(StreamClosedBeforeTerminal(why))
    repeatable = {each.name for each in map(tool_info, tools) if each.idempotent}
    return [batch.interruption(id, why) for id, name in batch.running.items() if name not in repeatable]


def unfinished_step(state: RunState, past: Sequence[ev.Event]) -> ev.Event | None:
    """The event of a stored run that its stages had yet to act on."""
    if state.batch is not None:
        return replace(state.batch.start, results=tuple(state.batch.results.values()))
    last = next(each for each in reversed(past) if not isinstance(each, ev.ReportEvent))
    return last if isinstance(last, ev.StepComplete | ev.ToolResultsComplete) else None
