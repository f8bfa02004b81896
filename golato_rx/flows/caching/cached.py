"""A model that replays stored responses, and sends only the other requests."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Sequence
from typing import Any, Protocol

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase

from golato_rx.flows.caching.replay import StoredResponse, replay
from golato_rx.flows.caching.shared import SharedResponse, SharedResponses
from golato_rx.flows.flow import flow
from golato_rx.flows.identity import Origin, origins_of, request_identity
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.state.run_state import RunState
from golato_rx.values.events import StepComplete, StepEvent
from golato_rx.values.jsontext import Json, digest
from golato_rx.values.lru import LruCache
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request
from golato_rx.values.verdicts import after_verdict

_REMEMBERED = 4_096


class ResponseStore(Protocol):
    """Where `Cached` looks responses up and puts them: a cache's store, or a test's recording."""

    def key(self, origins: Sequence[Origin], request: Request) -> str:
        """Give the key under which the response to `request` belongs."""

    def find(self, key: str, request: Request, now: float) -> StoredResponse | None:
        """Give the response to replay, if there is one."""

    def miss(self, key: str, request: Request) -> None:
        """Hear that the request is about to be sent. Raising prevents that."""

    def keep(self, key: str, request: Request, state: RunState, now: float) -> None:
        """Store a response that has ended well, if it is worth that."""

    def forget(self, key: str, now: float) -> None:
        """Hear that a `validate` has refused the response under `key`."""


def identity_of(origins: Sequence[Origin], request: Request, *, address: bool = True, headers: bool = True) -> Json:
    """Describe all that shapes the answer to `request`. Without `address`, the URL and the headers are left out."""
    headers = headers and address
    identity = {"models": [each.identity(request.options, address=address, headers=headers) for each in origins]}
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
    """The function of a flow that replays from `store`, and lets equal requests in flight share one response."""

    def __init__(self, model: Model, store: ResponseStore) -> None:
        self._model, self._store = model, store
        self._origins = origins_of(model)
        self._shared = SharedResponses()
        self._given: LruCache[str, tuple[str, float]] = LruCache(_REMEMBERED)  # The key and time of each message id.

    def __reduce__(self) -> tuple[Any, ...]:
        return Cached, (self._model, self._store)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        key = self._store.key(self._origins, request)

        def subscribe(observer: ObserverBase[StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
            def on_next(event: StepEvent) -> None:
                if type(event) is StepComplete:
                    self._given.put(event.message.id, (key, Dispatcher(scheduler).date()))
                observer.on_next(event)

            response = self._response(key, request)
            return response.subscribe(on_next, observer.on_error, observer.on_completed, scheduler=scheduler)

        return rx.create(subscribe)

    def forget(self, message: AssistantMessage) -> None:
        """Drop a response that this has given."""
        if given := self._given.get(message.id):
            self._store.forget(*given)

    def _response(self, key: str, request: Request, may_replay: bool = True) -> Observable[StepEvent]:
        def subscribe(observer: ObserverBase[StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
            home = Dispatcher(scheduler)
            with self._shared.lock:  # Otherwise a response that ends between the two looks is paid for again.
                if shared := self._shared.by_key.get(key):
                    return shared.follow(observer, self._response(key, request), scheduler)
                kept = self._store.find(key, request, home.date()) if may_replay else None
                if kept is None:
                    self._store.miss(key, request)
                    sent = SharedResponse(self._shared, key, observer, home)
            if kept is None:
                response = flow(self._model)(request)
                return sent.lead(response, lambda state: self._store.keep(key, request, state, home.date()))
            makers = [each for each in self._origins if _may_have_made(each.model, kept.message)] or self._origins
            if not all(each.has_checks for each in makers):
                return replay(kept, request, observer)
            judged = flow(functools.partial(self._judged, key, kept, makers))
            return judged(request).subscribe(observer, scheduler=scheduler)

        return rx.create(subscribe)

    def _judged(
        self, key: str, kept: StoredResponse, makers: list[Origin], request: Request
    ) -> Observable[StepEvent] | Awaitable[Observable[StepEvent]]:
        """Replay a response only if the checks of one of its makers still pass it, since they may have changed."""
        if not makers:
            return self._response(key, request, may_replay=False)

        def response_after(refusal: str | None) -> Observable[StepEvent]:
            if refusal is None:
                return rx.create(lambda observer, _: replay(kept, request, observer))
            return flow(functools.partial(self._judged, key, kept, makers[1:]))(request)

        return after_verdict(makers[0].refusal(kept.message, request), response_after)


def _may_have_made(model: Model, message: AssistantMessage) -> bool:
    return not isinstance(model, NamedModel) or model.name == message.model
