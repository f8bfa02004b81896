"""Requests that wait their turn, in order, across threads and loops. `rate_limit` and `metered` say when it comes."""

import itertools
import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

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

_CLOCK_TICK = 1e-6  # Virtual time is kept in whole microseconds.
_NO_TIMER = Disposable()
_NOBODY = Observer[StepEvent](on_error=lambda _: None)
# The requests on whose behalf the code runs, as when the check of a `validate` asks a judge.
_enclosing: "ContextVar[tuple[weakref.ref[Claim], ...]]" = ContextVar("enclosing", default=())


class Claim(Protocol):
    """What one request needs and uses. All but `show` are called under the line's lock."""

    def wait(self, now: float) -> float:
        """Seconds until it may go, or infinity to wait for another's end. A `GolatoError` refuses it."""

    def begin(self, now: float) -> None:
        """It goes."""

    def show(self, event: StepEvent) -> None:
        """It gave content."""

    def note(self, event: StepEvent, now: float) -> GolatoError | None:
        """It gave any other event. An error ends it there."""

    def end(self, error: Exception | None, now: float) -> None:
        """It is over, however that came about."""


class Line:
    def __init__(self) -> None:
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self.in_flight: set[Claim] = set()
        self.waiting: OrderedDict[_Turn, None] = OrderedDict()
        self._timer = SerialDisposable()

    def send(self, model: Model, request: Request, claim: Callable[[], Claim]) -> Observable[StepEvent]:
        """The model's response, once its turn has come. Each subscription makes a claim of its own."""
        return rx.create(lambda observer, scheduler: _Turn(self, model, request, claim(), observer, scheduler).join())

    @property
    def is_stuck(self) -> bool:
        """Whether none in flight can end, since each has made a request of its own that waits here."""
        inner = itertools.takewhile(lambda turn: turn.enclosing, self.waiting)
        return self.in_flight <= {claim() for turn in inner for claim in turn.enclosing}

    def advance(self, now: float, newcomer: "_Turn | None" = None) -> None:
        """Let go all who may. Each goes on its own loop, but for the newcomer, who is there already."""
        while first := next(iter(self.waiting), None):
            is_gone = first.is_closed
            try:
                wait = 0 if is_gone else first.claim.wait(now)
            except GolatoError as error:
                wait, first.refusal = 0, error
            if wait > _CLOCK_TICK:
                self._timer.disposable = first.after(wait, first.ask_again) if wait < math.inf else _NO_TIMER
                return
            self.waiting.pop(first, None)
            if first.refusal is None and not is_gone:
                first.claim.begin(now)
                self.in_flight.add(first.claim)
            if first is not newcomer:
                first.after(0, first.go)
        self._timer.disposable = _NO_TIMER


class _Turn(Dispatcher):
    refusal: GolatoError | None = None

    def __init__(
        self,
        line: Line,
        model: Model,
        request: Request,
        claim: Claim,
        observer: ObserverBase[StepEvent],
        scheduler: SchedulerBase | None,
    ) -> None:
        super().__init__(scheduler)
        self.claim = claim
        self._line = line
        self._model = model
        self._request = request
        self._observer = observer
        self._work = CompositeDisposable()
        self._outside = tuple([each for each in _enclosing.get() if each()])

    def join(self) -> DisposableBase:
        with self._line.lock:
            self.enclosing = [each for each in self._outside if each() in self._line.in_flight]
            self._line.waiting[self] = None
            if self.enclosing:  # Those ahead of it may be waiting for the request that it serves.
                self._line.waiting.move_to_end(self, last=False)
            self._line.advance(self.now(), self)
            must_wait = self in self._line.waiting
        if must_wait:
            self._work.add(self.watch_loop(self._fail))
        else:
            self.go()
        return Disposable(self._dispose)

    def ask_again(self) -> None:
        with self._line.lock:
            self._line.advance(self.now())

    def go(self) -> None:
        if self._work.is_disposed:
            return
        token = _enclosing.set((*self._outside, weakref.ref(self.claim)))
        try:
            if self.refusal is not None:
                self._refuse(self.refusal)
            else:
                response = self._model(self._request)
                self._work.add(response.subscribe(self._pass, self._fail, self._complete, scheduler=self.scheduler))
        except Exception as error:
            self._fail(error)
        finally:
            _enclosing.reset(token)

    def _pass(self, event: StepEvent) -> None:
        if type(event) in PART_EVENTS:
            self.claim.show(event)
        else:
            with self._line.lock:
                refusal = self.claim.note(event, self.now()) if self.claim in self._line.in_flight else None
            if refusal is not None:
                return self._refuse(refusal)
        token = _enclosing.set(self._outside)  # The response does not wait for what its readers ask.
        try:
            return self._observer.on_next(event)
        finally:
            _enclosing.reset(token)

    def _refuse(self, error: GolatoError) -> None:
        self._observer.on_next(Failed(error))
        self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._leave(error)
        self._observer.on_error(error)

    def _complete(self) -> None:
        self._leave()
        self._observer.on_completed()

    def _dispose(self) -> None:
        self._observer = _NOBODY  # It refers to this, and the request must not wait for the garbage collector.
        try:
            self._work.dispose()
        finally:
            self._leave()

    def _leave(self, error: Exception | None = None) -> None:
        line = self._line
        with line.lock:
            if self.claim in line.in_flight:
                line.in_flight.remove(self.claim)
                self.claim.end(error, self.now())
            elif self in line.waiting:
                del line.waiting[self]
            else:
                return
            line.advance(self.now())
