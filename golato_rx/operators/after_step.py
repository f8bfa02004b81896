"""The shape of every stage that acts once its step has ended."""

from collections.abc import Callable

from reactivex import Observable
from reactivex.abc import ObserverBase
from reactivex.disposable import Disposable

from golato_rx.reactive.link import Link, linked
from golato_rx.values import events as ev

_BOUNDARIES = frozenset(
    {ev.StepRequest, ev.StepComplete, ev.Failed, ev.ToolResultsStart, ev.ToolResultsComplete, ev.Feedback, ev.Stopped}
)

Sequel = Callable[[ev.Event], Observable[ev.Event] | None]


def after_step(step: Observable[ev.Event], sequel: Sequel) -> Observable[ev.Event]:
    """The step's events, then those of `sequel(last)`, where `last` is the event that says how the step ended."""
    return linked(lambda: _AfterStep(step, sequel))


class _AfterStep(Link[ev.Event, ev.Event]):
    def __init__(self, step: Observable[ev.Event], sequel: Sequel) -> None:
        super().__init__(step)
        self._sequel = sequel
        self._last: ev.Event | None = None

    def on_next(self, event: ev.Event, /) -> None:
        if type(event) in _BOUNDARIES:
            self._last = event
        self.emit(event)

    def on_completed(self) -> None:
        more = None if self._last is None else self._sequel(self._last)
        if more is None:
            self.observer.on_completed()
        else:
            self.follow(more, self.emit, self.observer.on_completed)


def just(*events: ev.Event) -> Observable[ev.Event]:
    """Emits during `subscribe`. The stock `of` goes through the scheduler, which costs a loop turn or a tick."""

    def subscribe(observer: ObserverBase[ev.Event], _: object) -> Disposable:
        for event in events:
            observer.on_next(event)
        observer.on_completed()
        return Disposable()

    return Observable(subscribe)
