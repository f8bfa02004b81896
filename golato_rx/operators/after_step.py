"""The shape of every stage that acts once its step has ended."""

from collections.abc import Callable

from reactivex import Observable

from golato_rx.reactive.bridge import from_call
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
            self.complete()
        else:
            self.follow(more, self.emit, self.complete)


def just(*events: ev.Event) -> Observable[ev.Event]:
    """Emits during `subscribe`. The stock `of` goes through the scheduler, which costs a loop turn or a tick."""
    return from_call(lambda: events, iter)
