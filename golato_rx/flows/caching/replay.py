"""A kept message, played as a new response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reactivex.abc import DisposableBase, ObserverBase
from reactivex.disposable import Disposable

from golato_rx.state.reply import Reply
from golato_rx.tools.tool import tool_info
from golato_rx.values.errors import ToolError
from golato_rx.values.events import Spent, StepComplete, StepEvent
from golato_rx.values.messages import AssistantMessage, Part, Text, Thinking, ToolCall
from golato_rx.values.model_info import ModelInfo
from golato_rx.values.price import FREE
from golato_rx.values.request import Request

REPLAYED = "cache"  # The service of an attempt that sent nothing.


@dataclass(frozen=True, slots=True)
class StoredResponse:
    """A message to replay. A recording also has usage to report again: `own` of its attempt, and `others`."""

    message: AssistantMessage
    own: Spent | None = None
    others: Sequence[Spent] = ()


def replayed_info(model: str) -> ModelInfo:
    return ModelInfo(model, REPLAYED, price=FREE)


def replay(kept: StoredResponse, request: Request, observer: ObserverBase[StepEvent]) -> DisposableBase:
    """Emit a stored response's events. The message and its calls get new ids, since a history must not repeat one."""
    message, own = kept.message, kept.own
    continuities = filter(None, [message.continuity, *[part.continuity for part in message.parts]])
    provider = next((each.provider for each in continuities), "")
    # A flow inside the cache took these tools away, so their calls must not run now either.
    if withheld := {call.name for call in message.tool_calls if not call.offered}:
        tools = [each for each in request.tools if tool_info(each).definition.name not in withheld]
        request = replace(request, tools=tools)
    for spent in kept.others:
        observer.on_next(spent)

    first_usage = message.first_usage or (message.usage if own is None else None)

    def emit(event: StepEvent) -> None:
        if type(event) is StepComplete:
            whole = replace(event.message, vote_share=message.vote_share, first_usage=first_usage)
            event = replace(event, message=whole)
        observer.on_next(event)

    reply = Reply(request, message.model, emit, provider)
    reply.announce(replayed_info(message.model) if own is None else ModelInfo(message.model, price=own.price))
    reply.identify(message.response_id, message.response_model)
    for part in message.parts:
        _play(part, reply, is_paused=message.stop_reason == "pause")
    reply.sources(message.sources)
    if message.logprobs:
        reply.logprobs(message.logprobs.tokens(message.text))
    if message.continuity:
        reply.message_continuity(message.continuity.data)
    if own is not None and message.usage is not None:
        reply.usage(message.usage, own.cost)
    reply.finish(message.stop_reason)
    reply.close()
    observer.on_completed()
    return Disposable()


def _play(part: Part, reply: Reply, is_paused: bool) -> None:
    continuity = None if part.continuity is None else part.continuity.data
    if isinstance(part, Text):
        reply.text(part.text)
        for citation in part.citations:
            reply.cite(citation)
        if continuity is not None:
            reply.text_continuity(continuity)
    elif isinstance(part, Thinking):
        reply.thinking(part.raw or "")
        reply.summary(part.summary or "")
        if continuity is not None:
            reply.thinking_continuity(continuity)
    elif isinstance(part, ToolCall):
        id = reply.begin_call(None, part.name)
        reply.call_arguments(id, part.raw_arguments)
        reply.end_call(id, continuity=continuity)
    else:
        reply.begin_provider_tool(part.id, part.name)
        reply.provider_tool_input(part.id, part.input, continuity)
        if not (is_paused and part.output is part.error is None):
            reply.end_provider_tool(part.id, part.output, None if part.error is None else ToolError(part.error))
    reply.end_part()
