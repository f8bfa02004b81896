"""Asking several models without showing what they say, and going on once all have ended."""

import functools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable

from golato_rx.flows.fallback import fallback
from golato_rx.flows.flow import flow
from golato_rx.models.model import Model
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted, GolatoError, ModelError, ParseError, ValidationFailed
from golato_rx.values.events import PART_EVENTS
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.usage import Usage

Continuation: TypeAlias = Observable[ev.StepEvent] | Awaitable[Observable[ev.StepEvent]]
Choose: TypeAlias = Callable[[Sequence["HeldResponse"]], Continuation]


class HeldModel:
    """A model that `ask_all` can ask. A `fallback` of one makes its events follow the grammar, on which we rely."""

    def __init__(self, model: Model) -> None:
        self.respond = fallback(flow(model))
        self.name = name if isinstance(name := getattr(model, "name", None), str) else None


class HeldResponse:
    """One member's response. Its reports go on at once, so its tokens count whatever becomes of the request.

    When it has ended, it has a `message` if that went well, and otherwise an `error`.
    """

    def __init__(self, member: HeldModel, report: Callable[[ev.StepEvent], None]) -> None:
        self.message: AssistantMessage | None = None
        self.error: GolatoError | None = None
        self._member, self._report = member, report
        self._held: list[ev.StepEvent] = []
        self._state = RunState()  # It never hears the last event, so it still has the attempt as one in flight.
        self._reported: dict[str, Usage] = {}
        self._last_message: AssistantMessage | None = None

    def add(self, event: ev.StepEvent) -> None:
        if type(event) in PART_EVENTS:
            return self._held.append(event)
        if isinstance(event, ev.StepComplete | ev.Failed):
            return self._end(event)
        self._state.add(event)
        if isinstance(event, ev.StepStart):
            return self._held.append(event)
        if isinstance(event, ev.AttemptDiscarded):  # A flow inside the member begins again.
            self._held.clear()
            event = replace(event, shown=False)
        elif isinstance(event, ev.UsageReported):
            self._reported[event.id] = event.usage
        return self._report(event)

    def _end(self, event: ev.StepComplete | ev.Failed) -> None:
        self._held.append(event)
        message = event.message
        if isinstance(event, ev.Failed):
            self.error = event.error
        else:
            self.message = event.message
            if event.usage not in (None, event.message.usage):
                message = replace(event.message, usage=event.usage)
        self._last_message = message
        # A hand-written model may tell its usage only in its last event, which a cancel would lose.
        for each in self._state.discards(Aborted(), message):
            if each.id and each.model and each.usage and each.usage != self._reported.get(each.id):
                self._report(ev.UsageReported(each.id, each.model, each.usage))

    def discards(self, why: GolatoError) -> list[ev.StepEvent]:
        """Give the events that give this response up. One that failed names its own error in place of `why`."""
        last = self._held[-1] if self._held else None
        error = last.own_error if isinstance(last, ev.Failed) else why
        discards = self._state.discards(error, self._last_message)
        if not discards and self.error is not None:
            discards = [ev.AttemptDiscarded(self._member.name, error)]
        return [*self._state.closing_inner_runs(error), *discards]

    def shown(self, after: Iterable[ev.StepEvent] = (), vote_share: float | None = None) -> Observable[ev.StepEvent]:
        """Play this as the flow's response, `after` the events that give up the others."""
        events = [*after, *self._held]
        if vote_share is not None and isinstance(last := events[-1], ev.StepComplete):
            events[-1] = replace(last, message=replace(last.message, vote_share=vote_share))

        def subscribe(observer: ObserverBase[ev.StepEvent], _: object) -> DisposableBase:
            for event in events:
                observer.on_next(event)
            observer.on_completed() if self.error is None else observer.on_error(self.error)
            return Disposable()

        return rx.create(subscribe)

    def replaced(self, why: GolatoError, response: Observable[ev.StepEvent]) -> Observable[ev.StepEvent]:
        """Give this up, and go on with another `response`."""

        def subscribe(observer: ObserverBase[ev.StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
            for event in self.discards(why):
                observer.on_next(event)
            return response.subscribe(observer, scheduler=scheduler)

        return rx.create(subscribe)


def ask_all(members: Sequence[HeldModel], request: Request, choose: Choose) -> Observable[ev.StepEvent]:
    """Ask all members at once, and go on with what `choose` makes of their responses, in the order that they ended.

    `choose` is called as a flow's function is, so it may give an awaitable, and `delegate`.
    """

    def subscribe(observer: ObserverBase[ev.StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
        asking = _Asking(request, choose, observer, Dispatcher(scheduler))
        asking.home.call(asking.start, members)
        return asking.work

    return rx.create(subscribe)


class _Asking:
    """One subscription to `ask_all`. All its methods run on the subscription's event loop."""

    def __init__(
        self, request: Request, choose: Choose, observer: ObserverBase[ev.StepEvent], home: Dispatcher
    ) -> None:
        self.home, self.work = home, CompositeDisposable()
        self._request, self._choose, self._observer = request, choose, observer
        self._running: list[HeldResponse] = []
        self._ended: list[HeldResponse] = []

    def start(self, members: Sequence[HeldModel]) -> None:
        responses = [HeldResponse(each, self._observer.on_next) for each in members]
        self._running += responses
        for member, response in zip(members, responses, strict=True):
            if not self.work.is_disposed:
                add = self._on_loop(response.add)
                end = self._on_loop(functools.partial(self._end, response))
                self.work.add(member.respond(self._request).subscribe(add, end, end, scheduler=self.home.scheduler))

    def _on_loop(self, method: Callable[..., None]) -> Callable[..., None]:
        return functools.partial(self.home.call, method)

    def _end(self, response: HeldResponse, error: Exception | None = None) -> None:
        if self.work.is_disposed:
            return
        self._running.remove(response)
        if error is not None and not (_another_may_answer(error) and error is response.error):
            self._fail(response, error)
            return
        self._ended.append(response)
        if not self._running:
            ended, self._ended, choose = self._ended, [], self._choose
            chosen = flow(lambda _: choose(ended))(self._request)
            self.work.add(chosen.subscribe(self._observer, scheduler=self.home.scheduler))

    def _fail(self, response: HeldResponse, error: Exception) -> None:
        """End the request with an error that is no failure of one model, such as a bug or a refused prompt."""
        self.work.dispose()
        if error is not response.error:
            self._observer.on_error(error)
            return
        why = Aborted(f"another member ended the request: {error}")
        discards = [event for each in (*self._ended, *self._running) for event in each.discards(why)]
        response.shown(discards).subscribe(self._observer)


def _another_may_answer(error: Exception) -> bool:
    return isinstance(error, ModelError | ParseError) and not (isinstance(error, ValidationFailed) and error.of_prompt)
