"""Finds what a client's decisions and outputs answer in a stored chat."""

from collections.abc import AsyncIterator, Collection, Iterable
from typing import NamedTuple

from golato_rx.conversation.logged import Decided, Logged, Rewound
from golato_rx.integrations.ai_sdk.log_entries import begins_run, prompt_of
from golato_rx.integrations.ai_sdk.posted import PostedDecision
from golato_rx.values import events as ev
from golato_rx.values.decisions import Answer, Approval
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import AssistantMessage, Waiting
from golato_rx.values.results import Err, Ok


class Answered(NamedTuple):
    """The point of the log that a post answers.

    Its UI message begins after the position `after`, and the client has it up to `position`. That is the result of a
    run that paused, unless the post `is_early`. `new` has the decisions that are still to be stored, by call id.
    """

    after: int
    position: int
    new: dict[str, Approval]
    is_early: bool = False


async def find_answered(
    log: AsyncIterator[Logged], posted: list[PostedDecision], browser_tools: Collection[str]
) -> Answered:
    """Find the last pause that the post answers, or else the calls under way that it gives the outputs of."""
    found, after, response, position = None, 0, AssistantMessage(), 0
    running: dict[str, Waiting] = {}  # These are the calls that could come to wait for an answer.
    async for entry in log:
        event, position = entry.event, entry.position
        after = position - 1 if prompt_of(entry) else after
        if found and (begins_run(entry) or isinstance(event, Rewound)):
            found.new.clear()
        match event:
            case ev.StepComplete(message=response):
                running = {call.id: Waiting(call, "answer") for call in response.tool_calls}
            case ev.ToolExecComplete() if not event.result.waiting:
                running.pop(event.id, None)
            case Decided():
                for id in event.decisions:
                    running.pop(id, None)
                    found and found.new.pop(id, None)
            case Ok() | Err():
                running = {}
                if decisions := _decisions_on(event.pending, response, posted, browser_tools):
                    found = Answered(after, position, decisions)
    if early := _decisions_on(running.values(), response, posted, browser_tools):
        return Answered(after, position, early, is_early=True)
    if found is None:
        raise OptionsError("the posted message answers no request for approval, and no call of a browser's tool")
    return found


def _decisions_on(
    waits: Iterable[Waiting], response: AssistantMessage, posted: list[PostedDecision], browser_tools: Collection[str]
) -> dict[str, Approval]:
    """Pick the decisions that the client may make on these waits. Call ids can repeat, so the response must match."""
    by_id = {each.call.id: each for each in waits}

    def fits(each: PostedDecision, wait: Waiting) -> bool:
        if isinstance(each.decision, Answer):
            return wait.kind == "answer" and wait.call.name in browser_tools and each.made_for in ("", response.id)
        return wait.kind == "approval" and each.made_for.startswith(response.id)

    return {each.call_id: each.decision for each in posted if each.call_id in by_id and fits(each, by_id[each.call_id])}
