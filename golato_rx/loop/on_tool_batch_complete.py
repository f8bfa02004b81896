"""The stage that lets the caller end a run after a batch."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

from reactivex import Observable

from golato_rx.loop.after_step import after_step
from golato_rx.loop.step import Stage
from golato_rx.reactive.bridge import from_call
from golato_rx.values.checks import check_callable, require
from golato_rx.values.events import Event, Stopped, ToolResultsComplete
from golato_rx.values.messages import ToolMessage

Decision: TypeAlias = Literal["continue", "finish"]
"""What an `on_tool_batch_complete` callback returns, to let the run go on or to end it."""
OnToolBatchComplete: TypeAlias = Callable[[ToolMessage], Decision | Awaitable[Decision]]


def on_tool_batch_complete(callback: OnToolBatchComplete) -> Stage:
    """Make a stage that calls `callback`, sync or async, after each batch of tool calls.

    The next step waits for it. If it gives `"finish"`, the run ends.
    """
    check_callable("on_tool_batch_complete", callback)
    return lambda step: after_step(step, functools.partial(_ask, callback))


def _ask(callback: OnToolBatchComplete, last: Event) -> Observable[Event] | None:
    if not isinstance(last, ToolResultsComplete) or (answer := callback(last.message)) == "continue":
        return None
    return from_call(lambda: answer, lambda said: [Stopped("finish")] if finishes(said) else [])


def finishes(decision: object) -> bool:
    known = decision in ("continue", "finish", None)
    require(known, "the answer of on_tool_batch_complete", '"continue" or "finish"', decision)
    return decision == "finish"
