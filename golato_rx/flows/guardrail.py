"""A check of the prompt that runs beside the model."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable
from reactivex.scheduler import ImmediateScheduler

from golato_rx.flows.fallback import fallback
from golato_rx.flows.flow import TRANSPARENT, Flow, flow
from golato_rx.models.model import Model
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.reactive.threads import call_off_loop
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.checks import check_callable, check_model
from golato_rx.values.errors import GolatoError, OptionsError, ValidationFailed
from golato_rx.values.messages import UserMessage
from golato_rx.values.request import Request
from golato_rx.values.response_error import note_response_error
from golato_rx.values.verdicts import first_refusal, withheld

_Check = Callable[[Request], object]


def guardrail(model: Model, check: Callable[[Request], object]) -> Model:
    """Make a model that checks each prompt with `check(request)`, sync or async, while `model` starts to answer.

    Only a request that ends on a user's message is checked. The response is held until the check has passed, so none of
    its calls runs before then. The verdict is read as in `validate`. A refusal cancels the request with a
    `ValidationFailed` whose `of_prompt` is set.
    """
    check_model(model)
    check_callable("check", check)
    return Flow(functools.partial(_guarded, model, check), (model,), TRANSPARENT, request_check=check)


def _guarded(model: Model, check: _Check, request: Request) -> Observable[ev.StepEvent]:
    if not isinstance(request.messages[-1], UserMessage):
        return flow(model)(request)

    def subscribe(observer: ObserverBase[ev.StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
        home = Dispatcher(scheduler)
        verdict = flow(functools.partial(_judge if home.loop is None else _judge_off_loop, check))(request)
        # A `fallback` of one makes any model's events follow the grammar, on which holding them relies.
        return _GuardedResponse(observer, home).start(verdict, fallback(flow(model))(request))

    return rx.create(subscribe)


def _judge(check: _Check, request: Request) -> Observable[ev.StepEvent]:
    """Ask a sync check in place, as virtual time needs."""
    why = first_refusal([(check, request)])
    if not isinstance(why, str | None):
        raise OptionsError("an async check cannot run on virtual time")
    return _as_stream(why)


async def _judge_off_loop(check: _Check, request: Request) -> Observable[ev.StepEvent]:
    """Ask a check. A sync one gets a thread, so that the model does not wait for it."""
    questions = [(check, request)]
    why = first_refusal(questions) if inspect.iscoroutinefunction(check) else call_off_loop(first_refusal, questions)
    return _as_stream(await why if inspect.isawaitable(why) else why)


def _as_stream(refusal: str | None) -> Observable[ev.StepEvent]:
    """A verdict as the end of a stream: it completes if the prompt has passed."""
    if refusal is not None:
        raise ValidationFailed(f"the prompt was refused: {refusal}", of_prompt=True)
    return rx.empty(ImmediateScheduler())


class _GuardedResponse:
    """Holds a response's content, its inner runs and its end until the verdict. Other reports go on at once."""

    def __init__(self, observer: ObserverBase[ev.StepEvent], home: Dispatcher) -> None:
        self._observer, self._home = observer, home
        self._held: list[ev.StepEvent | Exception | None] | None = []  # `None` in it is the completion.
        self._state = RunState()
        self._work = CompositeDisposable()

    def start(self, verdict: Observable[ev.StepEvent], response: Observable[ev.StepEvent]) -> DisposableBase:
        def on_loop(method: Callable[..., None]) -> Callable[..., None]:
            return functools.partial(self._home.call, method)

        scheduler, take = self._home.scheduler, on_loop(self._take)
        judging = on_loop(self._report), on_loop(self._fail), on_loop(self._release)
        self._work.add(verdict.subscribe(*judging, scheduler=scheduler))
        if not self._work.is_disposed:
            self._work.add(response.subscribe(take, take, lambda: take(None), scheduler=scheduler))
        return self._work

    def _report(self, event: ev.StepEvent) -> None:
        """Pass on an event of the check's own inner runs."""
        if isinstance(event, ev.Nested | ev.Spent):
            self._observer.on_next(event)

    def _take(self, item: ev.StepEvent | Exception | None) -> None:
        if self._held is None:
            return self._give(item)
        if item is not None and not isinstance(item, Exception | ev.Nested):
            self._state.add(item)
        if isinstance(item, ev.AttemptDiscarded):
            self._held = [each for each in self._held if isinstance(each, ev.Nested)]
            return self._give(replace(item, shown=False))
        is_held = isinstance(item, ev.Nested) or not isinstance(item, ev.ReportEvent)
        return self._held.append(item) if is_held else self._give(item)

    def _give(self, item: ev.StepEvent | Exception | None) -> None:
        if item is None:
            self._observer.on_completed()
        elif isinstance(item, Exception):
            self._observer.on_error(item)
        else:
            self._observer.on_next(item)

    def _release(self) -> None:
        held, self._held = self._held or [], None
        for item in held:
            self._give(item)

    def _fail(self, error: Exception) -> None:
        """Cancel the request, and keep nothing of its response but the usage."""
        self._work.dispose()
        if isinstance(error, GolatoError) and not isinstance(error, OptionsError):
            for start in [each for each in self._held or () if isinstance(each, ev.StepStart)]:
                self._give(start)
            ended = self._state.failed.message if self._state.failed else self._state.final
            note_response_error(error)
            self._give(withheld(ev.Failed(error, ended or self._state.failure(error).message)))
        self._give(error)
