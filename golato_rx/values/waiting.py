"""The calls that wait at the end of a history: finding them, checking decisions for them, and giving them up.

A history waits in one of two ways. It ends on a response whose calls have no results, since some need approval. Or it
ends on a `ToolMessage` in which some results are placeholders, which have `waiting` set.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from golato_rx.values.checks import require
from golato_rx.values.decisions import Answer, Approval, Deny
from golato_rx.values.errors import OptionsError, Paused
from golato_rx.values.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
    Waiting,
    as_messages,
    interrupted,
    not_approved,
    not_run,
)
from golato_rx.values.quick_init import quick_init


@quick_init
@dataclass(frozen=True, slots=True)
class OpenBatch:
    """The calls of `response`, which do not all have their results. `results` is `None` if none has begun."""

    response: AssistantMessage
    results: ToolMessage | None


def open_batch(messages: Sequence[Message]) -> OpenBatch | None:
    """Find the calls that the messages end on, apart from users' messages, unless all of them have their results."""
    results = None
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            return OpenBatch(message, results) if message.tool_calls else None
        if isinstance(message, ToolMessage) and results is None:
            if not message.waiting:
                return None
            results = message
    return None


def waiting_in(history: Iterable[Message]) -> tuple[Waiting, ...]:
    """List the calls that wait at the end of a history, at all depths.

    A history does not say which calls of an unanswered response need approval, so all are listed. A result's `pending`
    has only those that do.
    """
    if (batch := open_batch(as_messages(history))) is None:
        return ()
    if batch.results is not None:
        return batch.results.waiting
    return tuple(Waiting(call, "approval") for call in batch.response.tool_calls)


def paused_error(calls: Sequence[ToolCall]) -> Paused:
    """Give the error of a typed run that has paused for `calls`."""
    names = ", ".join(dict.fromkeys(call.name for call in calls))
    return Paused(f"the run has no answer yet: it waits for a decision on {names}. Resume it with approvals=")


def check_decisions(decisions: Mapping[str, Approval], history: Sequence[Message]) -> None:
    """Raise `OptionsError` unless each decision is for a call that waits, and is of the kind that it waits for."""
    fits = isinstance(decisions, Mapping) and all(isinstance(each, Approval) for each in decisions.values())
    wanted = "a dict from call ids to True, False, gx.Deny(...), gx.Edit(...) or gx.Answer(...)"
    require(fits, "approvals", wanted, decisions)
    waiting = {each.call.id: each for each in waiting_in(history)}
    for id, decision in decisions.items():
        if id not in waiting:
            raise OptionsError(f"there is a decision for {id!r}, but the calls that wait for one are {list(waiting)}")
        waiting[id].check(decision)


def result_of(call: ToolCall, decision: Approval | None) -> ToolResult | None:
    """Give the result that a decision is, or `None` if there is no decision or it lets the call run."""
    if isinstance(decision, Answer):
        return replace(decision.result, call_id=call.id, name=call.name)
    if decision is False or isinstance(decision, Deny):
        return not_approved(call, decision.reason if decision else "")
    return None


def give_up_waiting(history: Iterable[Message], decisions: Mapping[str, Approval] | None = None) -> tuple[Message, ...]:
    """Give a copy of the history in which each call that waits has a result. No tool runs.

    The answers and denials among `decisions` become results. For any other call, the model reads that it "was not run",
    or that it "may have taken effect" if it had begun.
    """
    messages = list(as_messages(history))
    check_decisions(decisions or {}, messages)
    if (batch := open_batch(messages)) is not None:
        put_results(given_up(batch, decisions or {}), messages)
    return tuple(messages)


def given_up(batch: OpenBatch, decisions: Mapping[str, Approval]) -> ToolMessage:
    """Give the results with which an open batch ends when nothing more will run."""
    if batch.results is not None:
        return replace(batch.results, results=tuple([settled(each, decisions) for each in batch.results.results]))
    results = [result_of(call, decisions.get(call.id)) or not_run(call) for call in batch.response.tool_calls]
    return ToolMessage(tuple(results), f"results_{batch.response.id}")


def settled(result: ToolResult, decisions: Mapping[str, Approval]) -> ToolResult:
    """Give a placeholder's last word. An inner run will never read its answers, so the outer model is told them."""
    if not result.waiting:
        return result
    answers = [answer for each in result.waiting if (answer := result_of(each.call, decisions.get(each.call.id)))]
    if answers and not result.inner_history:
        return answers[0]
    cut = interrupted(result.call_id, result.name)
    told = [part for each in answers for part in (f"Inside it, a call of {each.name} got this result:", *each.parts)]
    return replace(cut, content=(cut.text, *told)) if told else cut


def put_results(results: ToolMessage, messages: list[Message]) -> None:
    """Insert tool results straight after their calls, or in the place of the same batch's placeholders.

    Providers refuse a user's message between calls and results, and a prompt or `Feedback` may have come since.
    """
    at = len(messages)
    while at and isinstance(messages[at - 1], UserMessage):
        at -= 1
    if at and isinstance(last := messages[at - 1], ToolMessage) and last.waiting:
        messages[at - 1] = results
    else:
        messages.insert(at, results)
