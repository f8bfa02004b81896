"""The operator that traces a run. Where a run passes through several of them, only the innermost records it."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from opentelemetry import context
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase
from reactivex.disposable import CompositeDisposable, Disposable

from golato_rx.readers.tracing.parents import as_context
from golato_rx.readers.tracing.recorder import Recorder
from golato_rx.state.one_run import OverlapCheck
from golato_rx.values.errors import Aborted, OptionsError
from golato_rx.values.events import AttemptStart, Event, Nested, RunStart, StepRequest, StepStart

_OPENINGS = frozenset({RunStart, StepRequest, AttemptStart, StepStart})


@dataclass(slots=True)
class _TracedSubscription:
    """The state that a subscription shares with others on its run. `passing` is the event that it is emitting."""

    content: bool
    has_begun: bool = False
    records: bool = True
    passing: Event | None = None
    name: str | None = None  # The name under which the run around this one has it.

    def leave_recording_to(self, inner: "_TracedSubscription") -> None:
        self.records = False
        inner.content |= self.content


# This is set while a subscription subscribes to its source, and while it emits an opening event. The first lets two of
# them find each other whatever operators lie between, and the second does so when the run is already live.
_caller: ContextVar[_TracedSubscription | None] = ContextVar("tracing subscription", default=None)
# This is set for all that a run's source does, such as its flows and stages, and is put back for its subscribers.
_enclosing: ContextVar[Recorder | None] = ContextVar("enclosing traced run", default=None)


def trace_run(
    run: Observable[Event], *, content: bool = False, parent: object = None, replayed: int = 0
) -> Observable[Event]:
    """Pass a run's events on, and record them as spans. The first `replayed` events were recorded before."""
    given = as_context(parent)

    def subscribe(observer: ObserverBase[Event], scheduler: SchedulerBase | None) -> DisposableBase:
        own, enclosing, overlap = _TracedSubscription(content), _enclosing.get(), OverlapCheck()
        under = context.get_current() if enclosing is None else enclosing.parent_of_inner_run()
        recorder = Recorder(under if given is None else given, lambda: own.content, replayed)

        def outside(deliver: Callable[..., None], *item: object) -> None:
            token = _enclosing.set(enclosing)
            try:
                deliver(*item)
            finally:
                _enclosing.reset(token)

        def on_opening(event: Event) -> None:
            # Once this run has begun, an inner operator can only be a traced model's, which records just a part of it.
            inner = _caller.get()
            if inner and inner.passing is event and (isinstance(event, RunStart) or not own.has_begun):
                own.leave_recording_to(inner)
            own.has_begun = True
            if not own.records:
                return outside(observer.on_next, event)
            recorder.add(event)
            token, own.passing = _caller.set(own), event
            try:
                return outside(observer.on_next, event)
            finally:
                own.passing = None
                _caller.reset(token)
                recorder.name_run(own.name)

        def on_next(event: Event) -> None:
            try:
                if own.records:
                    overlap.add(event)
            except OptionsError as error:
                return on_error(error)
            if type(event) in _OPENINGS:
                return on_opening(event)
            if type(event) is Nested and (inner := _caller.get()) and inner.passing is event.event:
                inner.name = event.name
            if own.has_begun and own.records:
                recorder.add(event)
            return outside(observer.on_next, event)

        def on_error(error: Exception) -> None:
            recorder.end(error)
            outside(observer.on_error, error)

        def on_completed() -> None:
            recorder.end(None)
            outside(observer.on_completed)

        if (outer := _caller.get()) and not outer.has_begun:
            outer.leave_recording_to(own)
        token, enclosing_token = _caller.set(own), _enclosing.set(recorder)
        try:
            subscription = run.subscribe(on_next, on_error, on_completed, scheduler=scheduler)
        finally:
            _caller.reset(token)
            _enclosing.reset(enclosing_token)
        return CompositeDisposable(subscription, Disposable(lambda: recorder.end(Aborted())))

    return Observable(subscribe)
