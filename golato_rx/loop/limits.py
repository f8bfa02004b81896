"""Stages that refuse a step before anything is sent."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from golato_rx.loop.prepare import prepare
from golato_rx.loop.step import Stage
from golato_rx.state.estimate import estimate_tokens
from golato_rx.values.checks import check_count
from golato_rx.values.events import StepRequest, Stopped
from golato_rx.values.messages import AssistantMessage, Message


def max_steps(limit: int) -> Stage:
    """Make a stage that stops the run with `"max-steps"` before it sends more than `limit` requests."""
    check_count("max_steps", limit)
    return _max_steps(limit)


@functools.lru_cache(16)  # The stage has no state, and nearly every run has one.
def _max_steps(limit: int) -> Stage:
    return prepare(lambda step: Stopped("max-steps") if step.number > limit else None)


def max_context_tokens(limit: int) -> Stage:
    """Make a stage that stops the run with `"token-limit"` before a request would reach `limit` tokens.

    The first request is always sent. The size of a later one is the last step's reported input and output, plus an
    estimate of what was added since.
    """
    check_count("max_context_tokens", limit)

    def check(step: StepRequest) -> Stopped | None:
        if step.number == 1:
            return None
        tokens = _from_last_report(step.request.messages) or estimate_tokens(step.request)
        return Stopped("token-limit") if tokens >= limit else None

    return prepare(check)


def _from_last_report(messages: Sequence[Message]) -> int | None:
    """Add an estimate of the newest messages to the last response's tokens, if its provider reported them."""
    for at in reversed(range(len(messages))):
        if isinstance(response := messages[at], AssistantMessage):
            return response.usage.total_tokens + estimate_tokens(messages[at + 1 :]) if response.usage else None
    return None
