"""Telling when a prompt was refused, so that later turns do not send it again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from golato_rx.conversation.summary import NO_SUMMARY
from golato_rx.values.errors import (
    Aborted,
    BadRequest,
    ContextOverflow,
    ModelError,
    UnsupportedRequest,
    ValidationFailed,
)
from golato_rx.values.messages import AssistantMessage, Message, ToolMessage
from golato_rx.values.results import Ok, Result

PROVIDER_REFUSALS = (BadRequest, ContextOverflow, UnsupportedRequest)
_NO_RESULT = "[This call ran, but its result was left out, since the provider refused it.]"


def has_response(messages: Sequence[Message]) -> bool:
    return any(map(is_response, messages))


def is_refused_by_provider(result: Result[Any]) -> bool:
    """Whether the run ended on a request that its provider refused, with an error or an empty filtered response."""
    return not is_response(result.final) if isinstance(result, Ok) else isinstance(result.error, PROVIDER_REFUSALS)


def refused_prompts(result: Result[Any], prompts: Sequence[Message], has_sent: bool) -> tuple[int, ...]:
    """Give the indexes, in `result.messages`, of the `prompts` that the run ended on, if it ended on a refusal.

    `has_sent` says whether any request of the run got past its stages.
    """
    if not _ends_on_refusal(result, has_sent):
        return ()
    refused = []
    for at, message in reversed(list(enumerate(result.messages))):
        if isinstance(message, ToolMessage) or is_response(message):
            break
        if any(message is each for each in prompts):
            refused.append(at)
    return tuple(reversed(refused))


def without(history: Sequence[Message], last: Sequence[Message]) -> tuple[Message, ...]:
    """Give `history` without the `last` messages of its run. A compaction may have taken some of them already."""
    kept = list(history)
    for message in reversed(last):
        if kept and kept[-1] == message:
            kept.pop()
    return tuple(kept)


def without_content(message: ToolMessage) -> ToolMessage:
    results = [each if each.is_error else replace(each, content=_NO_RESULT) for each in message.results]
    return replace(message, results=tuple(results))


def _ends_on_refusal(result: Result[Any], has_sent: bool) -> bool:
    if isinstance(result, Ok):
        return not is_response(result.final)
    error = result.error
    if isinstance(error, BadRequest) and error.code == NO_SUMMARY:
        return False
    if isinstance(error, PROVIDER_REFUSALS) or (isinstance(error, ValidationFailed) and error.of_prompt):
        return True
    # A stage refuses by stopping the run or by raising. A cancel, a timeout or an outage is no verdict on the prompt.
    is_verdict = isinstance(error, ValidationFailed) or not isinstance(error, Aborted | ModelError)
    return not has_sent and (result.stopped is not None or is_verdict)


def is_response(message: Message) -> TypeGuard[AssistantMessage]:
    """Some providers refuse a request with an empty, filtered message, which is no response."""
    if not isinstance(message, AssistantMessage):
        return False
    return message.stop_reason != "content_filter" or bool(message.text.strip())
