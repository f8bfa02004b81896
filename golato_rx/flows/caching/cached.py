"""A model in front of a shelf of responses."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Sequence
from typing import Any, Protocol

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase

from golato_rx.flows.caching.flight import Flight, Flights
from golato_rx.flows.caching.replay import Kept, replay
from golato_rx.flows.flow import flow
from golato_rx.flows.identity import Origin, origins_of, request_identity
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.state.run_state import RunState
from golato_rx.values.events import StepEvent
from golato_rx.values.jsontext import Json, digest
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request


class Shelf(Protocol):
    def key(self, origins: Sequence[Origin], request: Request) -> str: ...

    def find(self, key: str, request: Request, now: float) -> Kept | None: ...

    def miss(self, key: str, request: Request) -> None:
        """The request is about to be sent, unless this raises."""

    def keep(self, key: str, request: Request, state: RunState, now: float) -> None:
        """It is offered each response that ended well."""


def identity_of(origins: Sequence[Origin], request: Request, *, address: bool = True) -> Json:
    identity = {"models": [each.identity(request.options, address=address) for each in origins]}
    identity |= request_identity(request)
    # Encrypted reasoning and search results shape an answer too. They are replayed, so a repeated loop still hits.
    hidden = [
        [at, message.model, message.stop_reason == "pause", [each and each.data for each in continuities]]
        for at, message in enumerate(request.messages)
        if isinstance(message, AssistantMessage)
        and any(continuities := [message.continuity, *[part.continuity for part in message.parts]])
    ]
    return identity | ({"continuity": digest(hidden)} if hidden else {})


class Cached:
    def __init__(self, model: Model, shelf: Shelf) -> None:
        self._model, self._shelf = model, shelf
        self._origins = origins_of(model)
        self._flights = Flights()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cached, (self._model, self._shelf)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return self._response(self._shelf.key(self._origins, request), request)

    def _response(self, key: str, request: Request, may_replay: bool = True) -> Observable[StepEvent]:
        def subscribe(observer: ObserverBase[StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
            home = Dispatcher(scheduler)
            with self._flights.lock:  # Or a response that lands between the two looks would be paid for again.
                if shared := self._flights.by_key.get(key):
                    return shared.follow(observer, self._response(key, request), scheduler)
                kept = self._shelf.find(key, request, home.date()) if may_replay else None
                if kept is None:
                    self._shelf.miss(key, request)
                    flight = Flight(self._flights, key, observer, home)
            if kept is None:
                response = flow(self._model)(request)
                return flight.lead(response, lambda state: self._shelf.keep(key, request, state, home.date()))
            makers = [each for each in self._origins if _may_have_made(each.model, kept.message)] or self._origins
            if not all(each.has_checks for each in makers):
                return replay(kept, request, observer)
            judged = flow(functools.partial(self._judged, key, kept, makers))
            return judged(request).subscribe(observer, scheduler=scheduler)

        return rx.create(subscribe)

    def _judged(
        self, key: str, kept: Kept, makers: list[Origin], request: Request
    ) -> Observable[StepEvent] | Awaitable[Observable[StepEvent]]:
        """Replay a response only if the checks of one of its makers still pass it, since they may have changed."""
        if not makers:
            return self._response(key, request, may_replay=False)

        def response_after(refusal: str | None) -> Observable[StepEvent]:
            if refusal is None:
                return rx.create(lambda observer, _: replay(kept, request, observer))
            return flow(functools.partial(self._judged, key, kept, makers[1:]))(request)

        async def response_later(refusal: Awaitable[str | None]) -> Observable[StepEvent]:
            return response_after(await refusal)

        refusal = makers[0].refusal(kept.message, request)
        return response_later(refusal) if inspect.isawaitable(refusal) else response_after(refusal)


def _may_have_made(model: Model, message: AssistantMessage) -> bool:
    return not isinstance(model, NamedModel) or model.name == message.model
