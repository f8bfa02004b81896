"""Requests that wait their turn, in order, across threads and loops. `rate_limit` and `metered` say when it comes."""

import math
import threading
import weakref
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextvars import ContextVar

import reactivex as rx
from reactivex import Observable, Observer
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable, SerialDisposable

from golato_rx.models.model import Model
from golato_rx.reactive.dispatcher import Dispatcher
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import PART_EVENTS, Failed, StepEvent
from golato_rx.values.forks import watch_forks
from golato_rx.values.request import Request
from golato_rx.values.response_error import note_response_error

_CLOCK_TICK = 1e-6  # Virtual time is kept in whole microseconds.
_NO_TIMER = Disposable()
_NOBODY = Observer[StepEvent](on_error=lambda _: None)
# The claims of the requests on whose behalf the code runs, as when the check of a `validate` asks a judge.
_enclosing_claims: "ContextVar[tuple[weakref.ref[Claim], ...]]" = ContextVar("enclosing", default=())


class Claim(ABC):
    """One request's claim on what a queue rations. All methods but `on_content` are called under the queue's lock."""

    @abstractmethod
    def wait(self, now: float) -> float:
        """Give the seconds until the request may go, or infinity to wait for another's end. Raise to refuse it."""

    @abstractmethod
    def begin(self, now: float) -> None:
        """Note that the request is sent."""

    def on_content(self, event: StepEvent) -> None:
        """Take a part event of the response, such as a delta."""
        return

    def on_event(self, event: StepEvent, now: float) -> GolatoError | None:
        """Take any other event of the response. Returning an error ends the response there."""
        return None

    @abstractmethod
    def end(self, error: Exception | None, now: float) -> None:
        """Note that the request has completed, failed or been cancelled."""


def enclosing_claims() -> list[Claim]:
    """Give the claims, in any queue, of the requests on whose behalf the calling code runs."""
    return [claim for each in _enclosing_claims.get() if (claim := each())]


class RequestQueue:
    """Sends each request once its claim allows that and all before it have gone."""

    def __init__(self) -> None:
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        """Begin empty. A forked child has none of its parent's requests, and must not inherit a held lock."""
        self.lock = threading.RLock()
        self.in_flight: set[Claim] = set()
        self.waiting: OrderedDict[_QueuedRequest, None] = OrderedDict()  # An ordered set, with inner requests first.
        # The requests in flight that cannot end, each with the number of its own requests that wait here.
        self.blocked = Counter[Claim]()
        self._timer = SerialDisposable()

    def send(
        self, model: Model, request: Request, new_claim: Callable[[], Claim], on_behalf_of: Claim | None = None
    ) -> Observable[StepEvent]:
        """Give the model's response, once the request's turn has come. Each subscription makes a claim of its own.

        The request is made on behalf of the subscriber's `enclosing_claims`, and also `on_behalf_of` that one.
        """

        def subscribe(observer: ObserverBase[StepEvent], scheduler: SchedulerBase | None) -> DisposableBase:
            return _QueuedRequest(self, model, request, new_claim(), observer, scheduler).join(on_behalf_of)

        return rx.create(subscribe)

    @property
    def is_stuck(self) -> bool:
        """Whether all requests in flight are `blocked`."""
        return all(each in self.blocked for each in self.in_flight)

    def add_waiting(self, queued: "_QueuedRequest") -> None:
        """Put a request at the end of the queue, or at its front if a request in flight waits for it."""
        self.waiting[queued] = None
        if queued.blocks:  # Those ahead of it may be waiting for the request that it serves.
            self.waiting.move_to_end(queued, last=False)
            self.blocked.update(queued.blocks)

    def remove_waiting(self, queued: "_QueuedRequest") -> None:
        """Take a request out of the queue, if it is still there."""
        if queued in self.waiting:
            del self.waiting[queued]
            for claim in queued.blocks:
                self.blocked[claim] -= 1
                if not self.blocked[claim]:
                    del self.blocked[claim]

    def advance(self, now: float, newcomer: "_QueuedRequest | None" = None) -> None:
        """Send the requests whose turn has come, each on its own loop. `newcomer` is left to its caller."""
        while first := next(iter(self.waiting), None):
            is_abandoned = first.dispatcher.is_closed
            try:
                wait = 0 if is_abandoned else first.claim.wait(now)
            except GolatoError as error:
                wait, first.refusal = 0, error
            if wait > _CLOCK_TICK:
                self._timer.disposable = first.dispatcher.after(wait, first.ask_again) if wait < math.inf else _NO_TIMER
                return
            self.remove_waiting(first)
            if first.refusal is None and not is_abandoned:
                first.claim.begin(now)
                self.in_flight.add(first.claim)
            if first is not newcomer:
                first.dispatcher.after(0, first.go)
        self._timer.disposable = _NO_TIMER


class _QueuedRequest:
    """One subscription, from its wait in the queue to the end of its response."""

    def __init__(
        self,
        queue: RequestQueue,
        model: Model,
        request: Request,
        claim: Claim,
        observer: ObserverBase[StepEvent],
        scheduler: SchedulerBase | None,
    ) -> None:
        self.dispatcher = Dispatcher(scheduler)
        self.claim = claim
        self.refusal: GolatoError | None = None
        self.blocks: list[Claim] = []  # The enclosing requests that are in flight in this queue, and wait for this one.
        self._queue = queue
        self._model = model
        self._request = request
        self._observer = observer
        self._work = CompositeDisposable()
        self._enclosing = tuple([each for each in _enclosing_claims.get() if each()])

    def join(self, on_behalf_of: Claim | None) -> DisposableBase:
        """Enter the queue, and go at once if the claim allows that."""
        queue = self._queue
        if on_behalf_of is not None:
            self._enclosing += (weakref.ref(on_behalf_of),)
        with queue.lock:
            self.blocks = [claim for each in self._enclosing if (claim := each()) and claim in queue.in_flight]
            queue.add_waiting(self)
            queue.advance(self.dispatcher.now(), self)
            must_wait = self in queue.waiting
        if must_wait:
            self._work.add(self.dispatcher.watch_loop(self._fail))
        else:
            self.go()
        return Disposable(self._dispose)

    def ask_again(self) -> None:
        with self._queue.lock:
            self._queue.advance(self.dispatcher.now())

    def go(self) -> None:
        """Send the request, or emit its refusal. Requests that the model makes meanwhile are enclosed by this one."""
        if self._work.is_disposed:
            return
        token = _enclosing_claims.set((*self._enclosing, weakref.ref(self.claim)))
        try:
            if self.refusal is not None:
                self._refuse(self.refusal)
            else:
                response, scheduler = self._model(self._request), self.dispatcher.scheduler
                self._work.add(response.subscribe(self._pass, self._fail, self._complete, scheduler=scheduler))
        except Exception as error:
            self._fail(error)
        finally:
            _enclosing_claims.reset(token)

    def _pass(self, event: StepEvent) -> None:
        if type(event) in PART_EVENTS:
            self.claim.on_content(event)
        else:
            with self._queue.lock:
                is_in_flight = self.claim in self._queue.in_flight
                refusal = self.claim.on_event(event, self.dispatcher.now()) if is_in_flight else None
            if refusal is not None:
                return self._refuse(refusal)
        token = _enclosing_claims.set(self._enclosing)  # The response does not wait for requests that its readers make.
        try:
            return self._observer.on_next(event)
        finally:
            _enclosing_claims.reset(token)

    def _refuse(self, error: GolatoError) -> None:
        note_response_error(error)
        self._observer.on_next(Failed(error))
        self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._leave(error)
        self._observer.on_error(error)

    def _complete(self) -> None:
        self._leave()
        self._observer.on_completed()

    def _dispose(self) -> None:
        self._observer = _NOBODY  # This breaks a reference cycle, so the request is freed at once.
        try:
            self._work.dispose()
        finally:
            self._leave()

    def _leave(self, error: Exception | None = None) -> None:
        """Give up the place in flight or in the queue, and let the next requests go."""
        queue = self._queue
        with queue.lock:
            if self.claim in queue.in_flight:
                queue.in_flight.remove(self.claim)
                self.claim.end(error, self.dispatcher.now())
            elif self in queue.waiting:
                queue.remove_waiting(self)
            else:
                return
            queue.advance(self.dispatcher.now())
