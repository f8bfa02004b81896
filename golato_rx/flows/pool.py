"""Requests spread over equivalent models, around those that are down."""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable

from golato_rx.flows.fallback import fallback
from golato_rx.flows.flow import TRANSPARENT, Flow, flow, models_in
from golato_rx.flows.members import checked_models
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.values import errors
from golato_rx.values.checks import check_number
from golato_rx.values.events import PART_EVENTS, StepComplete, StepEvent
from golato_rx.values.forks import watch_forks
from golato_rx.values.lru import LruCache
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request

_REMEMBERED = 20_000  # Sessions and answers.
_FAULTS_OF_THE_REQUEST = (errors.BadRequest, errors.ContextOverflow)
_OWN_REFUSALS = (errors.BudgetExceeded, errors.UnsupportedRequest, errors.ValidationFailed, errors.ParseError)


def pool(*models: Model, cooldown: float = 30) -> Model:
    """Make a model that sends each request to whichever of `models` has the fewest in flight.

    A conversation stays on one model while that one works. If a model fails before any content, the request goes to
    another at once. The failed one rests for its `Retry-After` or for `cooldown` seconds, and is used again once a
    trial request succeeds. A `BadRequest` or a `ContextOverflow` is not passed on, since each model would refuse it.
    """
    checked_models("pool", models)
    check_number("cooldown", cooldown, zero=True)
    return Flow(_Pool(models, cooldown), models, TRANSPARENT)


@dataclass(slots=True, eq=False)
class _Member:
    """One model of a pool, with its load and its health."""

    model: Model
    in_flight: int = 0
    last_turn: int = 0
    rests_until: float | None = None  # It stays set until a trial has succeeded.
    trial: object = None  # The request that is trying whether it is well again.

    def is_ready(self, now: float) -> bool:
        return self.rests_until is None or (self.rests_until <= now and self.trial is None)


class _Pool:
    """The state that all requests of one pool share. `lock` guards the members."""

    def __init__(self, models: tuple[Model, ...], cooldown: float) -> None:
        self.cooldown = cooldown
        self._members = [_Member(each) for each in models]
        self._homes: LruCache[tuple[str, str], _Member] = LruCache(_REMEMBERED)
        self._turn = 0
        self._by_name: dict[str, set[_Member]] = {}
        for member in self._members:
            for leaf in models_in(member.model):
                if isinstance(leaf, NamedModel):
                    self._by_name.setdefault(leaf.name, set()).add(member)
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        for member in self._members:
            member.in_flight, member.trial = 0, None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pool, (tuple([each.model for each in self._members]), self.cooldown)

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return rx.defer(lambda scheduler: self._fallback(Dispatcher(scheduler).now)(request))

    def _fallback(self, clock: Callable[[], float]) -> Model:
        """One request's way: through the members that are ready, and then one that rests. Each is chosen late."""
        with self.lock:
            tries = min(sum(each.is_ready(clock()) for each in self._members) + 1, len(self._members))
        next_member = functools.partial(self._send_to_next, [], clock)
        return fallback(*[next_member] * tries, when=lambda error: not isinstance(error, _FAULTS_OF_THE_REQUEST))

    def _send_to_next(
        self, tried: list[_Member], clock: Callable[[], float], request: Request
    ) -> Observable[StepEvent]:
        def subscribe(observer: ObserverBase[StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
            with self.lock:
                tried.append(member := self._choose(request, tried, clock()))
                use = _Use(self, member, observer, clock)
            response = flow(member.model)(request)
            subscription = response.subscribe(use.on_next, use.on_error, use.on_completed, scheduler=scheduler)
            return CompositeDisposable(subscription, Disposable(use.release))

        return rx.create(subscribe)

    def _choose(self, request: Request, tried: list[_Member], now: float) -> _Member:
        untried = [each for each in self._members if each not in tried]
        ready = [each for each in untried if each.is_ready(now)]
        member = self._home_of(request)
        if not ready:
            member = min(untried, key=lambda each: each.rests_until or -math.inf)
        elif member is None or member not in ready:
            member = min(ready, key=lambda each: (each.in_flight, each.last_turn))
        self._turn += 1
        member.in_flight, member.last_turn = member.in_flight + 1, self._turn
        if request.session_id is not None:
            self.remember("session", request.session_id, member)
        return member

    def remember(self, kind: str, id: str, member: _Member) -> None:
        self._homes.put((kind, id), member)

    def _home_of(self, request: Request) -> _Member | None:
        """The member whose prompt cache holds the start of this request."""
        if request.session_id is not None and (home := self._homes.get(("session", request.session_id))):
            return home
        last = next((each for each in reversed(request.messages) if isinstance(each, AssistantMessage)), None)
        if last is None:
            return None
        namesakes = self._by_name.get(last.model, ())  # For an answer that another process got.
        return self._homes.get(("answer", last.id)) or (next(iter(namesakes)) if len(namesakes) == 1 else None)


class _Use:
    """One request to one member. It passes the events on, and learns from them whether the member is well."""

    def __init__(
        self, pool: _Pool, member: _Member, observer: ObserverBase[StepEvent], clock: Callable[[], float]
    ) -> None:
        self._pool, self._member, self._observer, self._clock = pool, member, observer, clock
        self._has_content = self._is_released = False
        self._is_trial = member.rests_until is not None
        member.trial = self if self._is_trial else None

    def on_next(self, event: StepEvent) -> None:
        if not self._has_content and (type(event) in PART_EVENTS or type(event) is StepComplete):
            self._has_content = True
            if self._is_trial:  # A request that was sent before the member failed proves nothing.
                with self._pool.lock:
                    self._member.rests_until = None
        if type(event) is StepComplete:
            self._pool.remember("answer", event.message.id, self._member)
        self._observer.on_next(event)

    def on_error(self, error: Exception) -> None:
        is_down = isinstance(error, errors.ModelError) and not isinstance(error, _FAULTS_OF_THE_REQUEST + _OWN_REFUSALS)
        if is_down and not self._has_content:
            asked = error.retry_after if isinstance(error, errors.ProviderError) else None
            until = self._clock() + (self._pool.cooldown if asked is None else asked)
            with self._pool.lock:
                self._member.rests_until = max(until, self._member.rests_until or -math.inf)
        self.release()
        self._observer.on_error(error)

    def on_completed(self) -> None:
        self.release()
        self._observer.on_completed()

    def release(self) -> None:
        with self._pool.lock:
            if not self._is_released:
                self._is_released, member = True, self._member
                member.in_flight -= 1
                member.trial = None if member.trial is self else member.trial
