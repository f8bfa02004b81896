"""Adding up the decisions on calls that wait, and keeping the answers when those calls are given up."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from golato_rx.conversation.inputs import Decisions, Input
from golato_rx.values import events as ev
from golato_rx.values.checks import require
from golato_rx.values.decisions import Approval
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import AssistantMessage, Message, ToolCall, ToolMessage, ToolResult, UserMessage, Waiting
from golato_rx.values.waiting import give_up_waiting


def innermost(item: object) -> object:
    """Give the event that a `Nested` carries, however deep. Anything else is given as it is."""
    while type(item) is ev.Nested:
        item = item.event
    return item


def call_of(nested: ev.Nested) -> str:
    """Give the id of the call whose inner run this reports, if that is an `as_tool`'s. Its own id begins with that."""
    return nested.id.rpartition("_")[0]


def decisions_in(inputs: Iterable[Input]) -> dict[str, Approval]:
    return {id: each for input in inputs if isinstance(input.content, Mapping) for id, each in input.content.items()}


def about_to_wait(events: Iterable[ev.Event]) -> dict[str, Waiting]:
    """Give, by id, the calls of a run under way that wait already or are running, and so may take an early answer."""
    calls: dict[str, Waiting] = {}
    for event in map(innermost, events):
        if isinstance(event, ev.ToolExecStart):
            calls[event.id] = Waiting(ToolCall(event.id, event.name, event.parameters), "answer")
        elif isinstance(event, ev.ToolExecComplete | ev.ToolExecError):
            calls.pop(event.id, None)
            if isinstance(event, ev.ToolExecComplete):
                calls |= {each.call.id: each for each in event.result.waiting}
    return calls


def check_fit(decisions: Mapping[str, object], calls: Mapping[str, Waiting]) -> None:
    """Raise `OptionsError` unless each decision is for one of these calls, and of the kind that it waits for."""
    for id, decision in decisions.items():
        require(isinstance(decision, Approval), "a decision", "True, False, Deny, Edit or Answer", decision)
        if id not in calls:
            raise OptionsError(f"there is a decision for {id!r}, but the calls that may wait for one are {list(calls)}")
        calls[id].check(decision)


def fits(decisions: object, calls: Mapping[str, Waiting]) -> bool:
    with contextlib.suppress(OptionsError):
        if isinstance(decisions, Mapping) and decisions:
            check_fit(decisions, calls)
            return True
    return False


def start_giving_up(history: Sequence[Message], decisions: Decisions, *prompt: UserMessage) -> ev.RunStart:
    """Give the start of a run that first gives up the calls that wait. Their results are its first message."""
    settled = give_up_waiting(history, decisions)
    if settled and isinstance(settled[-1], ToolMessage) and settled[-1] is not history[-1]:
        return ev.RunStart(settled[:-1], (settled[-1], *prompt))
    return ev.RunStart(settled, prompt)


def with_answers(given_up: ToolMessage, waiting: Mapping[str, ToolResult], decisions: Decisions) -> ToolMessage:
    """Put early answers into the results of a batch that was cancelled. `waiting` has its placeholders by call id."""
    results = []
    for result in given_up.results:
        placeholder = waiting.get(result.call_id, result)
        if answers := {id: decisions[id] for each in placeholder.waiting if (id := each.call.id) in decisions}:
            batch = AssistantMessage((ToolCall(result.call_id, result.name, {}),)), ToolMessage((placeholder,))
            settled = give_up_waiting(batch, answers)[-1]
            result = settled.results[0] if isinstance(settled, ToolMessage) else result
        results.append(result)
    return replace(given_up, results=tuple(results))
