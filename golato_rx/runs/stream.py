"""The entry points that give a `Run`, or wait for one."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any, TypeVar, Unpack, overload

from reactivex import Observable
from typing_extensions import TypeForm

from golato_rx.loop.on_tool_batch_complete import on_tool_batch_complete
from golato_rx.models.model import Model
from golato_rx.reactive.cleanup import dispose_and_collect
from golato_rx.reactive.link import either, ignore
from golato_rx.reactive.loops import LoopScheduler, wait_for_tasks
from golato_rx.readers.accumulate import Accumulation
from golato_rx.readers.parse import parser
from golato_rx.runs.observe import answer_of, pipeline
from golato_rx.runs.params import Params, PlainPrompt, Prompt
from golato_rx.runs.run import Deciders, Run
from golato_rx.state.one_run import one_run
from golato_rx.structured.instruct import Instruct
from golato_rx.values.checks import require
from golato_rx.values.events import Event
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.results import Result

T = TypeVar("T")


def start(events: Observable[Event]) -> Run[AssistantMessage]:
    """Start a `Run` on any unfiltered event stream, such as that of `loop` or a bare `model(request)`."""
    require(isinstance(events, Observable), "events", "an observable", events)
    return Run(one_run(events, stays_on_loop=True))


@overload
def stream(model: Model, prompt: Instruct[T], **params: Unpack[Params]) -> Run[T]: ...
@overload
def stream(model: Model, prompt: PlainPrompt = None, *, output: Json, **params: Unpack[Params]) -> Run[Any]: ...
@overload
def stream(model: Model, prompt: PlainPrompt = None, *, output: TypeForm[T], **params: Unpack[Params]) -> Run[T]: ...
@overload
def stream(model: Model, prompt: PlainPrompt = None, **params: Unpack[Params]) -> Run[AssistantMessage]: ...
def stream(model: Model, prompt: Prompt = None, *, output: Any = None, **params: Unpack[Params]) -> Run[Any]:
    """Start a run, and give a `Run` with which to loop over its events, get its result or cancel it."""
    deciders = Deciders()
    events = pipeline(model, prompt, params, output, on_tool_batch_complete(deciders))
    return _run(events, answer_of(prompt, output), deciders)


def _run(events: Observable[Event], answer: Any, deciders: Deciders | None = None) -> Run[Any]:
    return Run(events, None if answer is None else parser(answer), deciders)


@overload
def generate(model: Model, prompt: Instruct[T], **params: Unpack[Params]) -> Coroutine[Any, Any, Result[T]]: ...
@overload
def generate(
    model: Model, prompt: PlainPrompt = None, *, output: Json, **params: Unpack[Params]
) -> Coroutine[Any, Any, Result[Any]]: ...
@overload
def generate(
    model: Model, prompt: PlainPrompt = None, *, output: TypeForm[T], **params: Unpack[Params]
) -> Coroutine[Any, Any, Result[T]]: ...
@overload
def generate(
    model: Model, prompt: PlainPrompt = None, **params: Unpack[Params]
) -> Coroutine[Any, Any, Result[AssistantMessage]]: ...
def generate(
    model: Model, prompt: Prompt = None, *, output: Any = None, **params: Unpack[Params]
) -> Coroutine[Any, Any, Result[Any]]:
    """Run a model until it has answered, and give the `Result` when awaited.

    A failed run gives an `Err`, and does not raise. Cancelling the await cancels the run. `Params` lists the keywords.
    """
    # This is no coroutine function itself, so that a wrong parameter is raised at the call.
    return _result_of(pipeline(model, prompt, params, output), answer_of(prompt, output))


async def _result_of(events: Observable[Event], answer: Any) -> Result[Any]:
    """Subscribe and wait for the result. This makes no `Run`, since nobody could listen to it."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[Result[Any] | BaseException] = loop.create_future()

    def end(outcome: Result[Any] | BaseException) -> None:
        if not ended.done():
            ended.set_result(outcome)

    run = Accumulation(events, None if answer is None else parser(answer), ignore)
    run.stays_on_loop = True
    del events  # Each object that a waiting run holds adds to the garbage collector's work.
    try:
        contextvars.copy_context().run(run.attach, end, either(end), LoopScheduler(loop, run.report))
        outcome = await ended
    finally:
        run.scheduler = None  # It points back at the run, and the cycle would keep its history alive.
        if not run.disposed:
            await wait_for_tasks(dispose_and_collect(run))
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


@overload
def generate_sync(model: Model, prompt: Instruct[T], **params: Unpack[Params]) -> Result[T]: ...
@overload
def generate_sync(
    model: Model, prompt: PlainPrompt = None, *, output: Json, **params: Unpack[Params]
) -> Result[Any]: ...
@overload
def generate_sync(
    model: Model, prompt: PlainPrompt = None, *, output: TypeForm[T], **params: Unpack[Params]
) -> Result[T]: ...
@overload
def generate_sync(model: Model, prompt: PlainPrompt = None, **params: Unpack[Params]) -> Result[AssistantMessage]: ...
def generate_sync(model: Model, prompt: Prompt = None, *, output: Any = None, **params: Unpack[Params]) -> Result[Any]:
    """Run a model as `generate` does, but block until the `Result`. This suits scripts, threads and notebooks.

    Ctrl-C cancels the run, and then raises `KeyboardInterrupt` as usual.
    """
    with _run(pipeline(model, prompt, params, output), answer_of(prompt, output)) as run:
        return run.wait()
