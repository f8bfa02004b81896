"""Requests spread over equivalent models, around those that are down."""

import math
import threading
from dataclasses import dataclass
from typing import Any

import reactivex as rx
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable

from golato_rx.flows.fallback import fallback
from golato_rx.flows.flow import TRANSPARENT, Flow, flow, models_in
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.values import errors
from golato_rx.values.checks import check_model, check_number
from golato_rx.values.events import PART_EVENTS, Failed, StepComplete, StepEvent
from golato_rx.values.forks import watch_forks
from golato_rx.values.lru import LruCache
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request

_REMEMBERED = 20_000  # Sessions and answers.
_FAULTS_OF_THE_REQUEST = (errors.BadRequest, errors.ContextOverflow)
_OWN_REFUSALS = (errors.BudgetExceeded, errors.UnsupportedRequest, errors.ValidationFailed, errors.LeakedToolCall)


def pool(*models: Model, cooldown: float = 30) -> Model:
    """Send each request to the model with the fewest in flight, and keep a conversation on one while it is well.

    One that fails before any content hands over at once, and rests for its `Retry-After` or `cooldown` seconds. One
    trial request then brings it back. `BadRequest` and `ContextOverflow` stand.
    """
    if not models:
        raise errors.OptionsError("pool needs at least one model")
    for model in models:
        check_model(model)
    check_number("cooldown", cooldown, zero=True)
    # A `fallback` of one turns each failure that is followed by another response into an `AttemptDiscarded`.
    return Flow(fallback(flow(_Pool(models, cooldown), *models)), models, TRANSPARENT)


@dataclass(slots=True, eq=False)
class _Member:
    model: Model
    in_flight: int = 0
    last_turn: int = 0
    rests_until: float | None = None  # Set until a trial has succeeded.
    trial: object = None

    def is_ready(self, now: float) -> bool:
        return self.rests_until is None or (self.rests_until <= now and self.trial is None)


class _Pool:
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
        return rx.create(lambda observer, scheduler: _Routing(self, request, observer, scheduler).start())

    def choose(self, request: Request, tried: list[_Member], may_wake: bool, now: float) -> _Member | None:
        untried = [each for each in self._members if each not in tried]
        ready = [each for each in untried if each.is_ready(now)]
        if (member := self._home_of(request)) not in ready:
            member = min(ready, key=lambda each: (each.in_flight, each.last_turn), default=None)
        if member is None and may_wake:
            member = min(untried, key=lambda each: each.rests_until or -math.inf, default=None)
        if member is not None:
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


class _Routing(Dispatcher):
    """One request, on its way from member to member."""

    def __init__(
        self, pool: _Pool, request: Request, observer: ObserverBase[StepEvent], scheduler: SchedulerBase | None
    ) -> None:
        super().__init__(scheduler)
        self._pool = pool
        self._request = request
        self._observer = observer
        self._work = CompositeDisposable(Disposable(self._release))
        self._tried: list[_Member] = []
        self._member: _Member | None = None
        self._retryable: Exception | None = None
        self._may_wake = True  # One member that rests, when no other is left.
        self._is_trial = self._has_shown = self._has_said_failed = False

    def start(self) -> DisposableBase:
        self._send(self._choose())
        return self._work

    def _choose(self) -> _Member | None:
        with self._pool.lock:
            if self._work.is_disposed:
                return None
            member = self._member = self._pool.choose(self._request, self._tried, self._may_wake, now := self.now())
            if member is not None:
                self._tried.append(member)
                self._may_wake &= member.is_ready(now)
                self._is_trial, self._has_said_failed = member.rests_until is not None, False
                member.trial = self if self._is_trial else None
            return member

    def _send(self, member: _Member | None) -> None:
        if member is not None:
            response = flow(member.model)(self._request)
            self._work.add(response.subscribe(self._pass, self._failed, self._complete, scheduler=self.scheduler))

    def _pass(self, event: StepEvent) -> None:
        if type(event) in PART_EVENTS:
            if not self._has_shown:
                self._has_shown = True
                self._is_well()
        elif isinstance(event, Failed):
            self._has_said_failed = True
        elif isinstance(event, StepComplete) and (member := self._member):
            self._is_well()
            with self._pool.lock:
                self._pool.remember("answer", event.message.id, member)
        self._observer.on_next(event)

    def _is_well(self) -> None:
        if self._is_trial and (member := self._member):  # One sent before it failed proves nothing.
            with self._pool.lock:
                member.rests_until, self._is_trial = None, False

    def _complete(self) -> None:
        self._release()
        self._observer.on_completed()

    def _failed(self, error: Exception) -> None:
        if self._has_shown or isinstance(error, _FAULTS_OF_THE_REQUEST) or not isinstance(error, errors.ModelError):
            self._release()
            return self._observer.on_error(error)
        if not self._has_said_failed:
            self._observer.on_next(Failed(error))
        asked = error.retry_after if isinstance(error, errors.ProviderError) else None
        self._release(None if isinstance(error, _OWN_REFUSALS) else self._pool.cooldown if asked is None else asked)
        self._retryable = error if error.retryable else self._retryable
        if (member := self._choose()) is None:
            # An error that a later try may get past serves the caller better than one that it will not.
            return self._observer.on_error(self._retryable or error)
        return self._send(member)

    def _release(self, rest: float | None = None) -> None:
        with self._pool.lock:
            member, self._member = self._member, None
            if member is not None:
                member.in_flight -= 1
                member.trial = None if member.trial is self else member.trial
                if rest is not None:
                    member.rests_until = max(self.now() + rest, member.rests_until or -math.inf)
