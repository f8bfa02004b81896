"""A run inside another, started by a flow's function, a check, a `prepare` function or a tool."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Coroutine
from typing import Any, TypeVar, Unpack, overload

from reactivex import Observable, Subject
from typing_extensions import TypeForm

from golato_rx.flows.metered import within_budgets
from golato_rx.loop.interrupt import interrupt_on
from golato_rx.models.model import Model
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.reactive.enclosing import enclosing_run
from golato_rx.reactive.loops import scheduler_for
from golato_rx.readers.nested import nested
from golato_rx.runs.observe import observe
from golato_rx.runs.params import Params
from golato_rx.structured.instruct import Instruct
from golato_rx.values.errors import Aborted, GolatoError
from golato_rx.values.events import Nested, Spent
from golato_rx.values.messages import AssistantMessage, UserMessage
from golato_rx.values.results import Err, Ok, Result

T = TypeVar("T")


@overload
def delegate(
    model: Model, prompt: Instruct[T], *, name: str, **params: Unpack[Params]
) -> Coroutine[Any, Any, Result[T]]: ...
@overload
def delegate(
    model: Model,
    prompt: str | UserMessage | None = None,
    *,
    name: str,
    output: dict[str, Any],
    **params: Unpack[Params],
) -> Coroutine[Any, Any, Result[Any]]: ...
@overload
def delegate(
    model: Model, prompt: str | UserMessage | None = None, *, name: str, output: TypeForm[T], **params: Unpack[Params]
) -> Coroutine[Any, Any, Result[T]]: ...
@overload
def delegate(
    model: Model, prompt: str | UserMessage | None = None, *, name: str, **params: Unpack[Params]
) -> Coroutine[Any, Any, Result[AssistantMessage]]: ...
def delegate(
    model: Model,
    prompt: str | UserMessage | Instruct[Any] | None = None,
    *,
    name: str,
    output: Any = None,
    **params: Unpack[Params],
) -> Coroutine[Any, Any, Result[Any]]:
    """Run a model as `generate` does, but from inside a flow's function, a check, a `prepare` function or a tool.

    The inner run's events reach the enclosing run as `Nested` under `name`, and its tokens count there as they are
    reported. It is cancelled if your function ends first. If it pauses, the enclosing run does not: you get a `Result`
    with `stopped` set.
    """
    # This is no coroutine function itself, so that a wrong parameter is raised at the call.
    stops = Subject[GolatoError]()
    params.setdefault("is_conversation", False)  # A judge reads a chat, but no later request repeats its question.
    run = interrupt_on(stops)(observe(within_budgets(model), prompt, output=output, **params))
    return result_of_inner_run(nested(name, output=prompt if isinstance(prompt, Instruct) else output)(run), stops)


async def result_of_inner_run(reports: Observable[Nested | Spent], stops: Subject[GolatoError]) -> Result[Any]:
    """Pass an inner run's reports to the enclosing run, and wait for its result. An error in `stops` cancels it."""
    enclosing = enclosing_run()
    ended: asyncio.Future[Result[Any] | BaseException] = asyncio.Future()

    def end(outcome: Result[Any] | BaseException) -> None:
        if not ended.done():
            ended.set_result(outcome)

    def report(event: Nested | Spent) -> None:
        enclosing.report(event)
        if type(event) is Nested and (type(event.event) is Ok or type(event.event) is Err):
            end(event.event)

    stop = functools.partial(Dispatcher().call, stops.on_next, Aborted("the function that delegated it has ended"))
    subscription = reports.subscribe(report, end, scheduler=scheduler_for(on_error=end))
    try:
        enclosing.add_inner(ended, stop)
        outcome = await asyncio.shield(ended)
    except asyncio.CancelledError:
        stop()
        await asyncio.shield(ended)  # The run still reports what it spent, and its result.
        raise
    finally:
        subscription.dispose()
        ended.cancel()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
