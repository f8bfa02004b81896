"""The base of every stage that acts once its step has ended."""

from collections.abc import Callable

from reactivex import Observable

from golato_rx.loop.step import staged
from golato_rx.reactive.link import Link
from golato_rx.values import events as ev

_ENDINGS = frozenset({ev.StepComplete, ev.ToolResultsStart, ev.ToolResultsComplete})
_NO_ENDINGS = frozenset({ev.StepRequest, ev.Failed, ev.Stopped})

Then = Callable[[ev.Event], Observable[ev.Event] | None]


def after_step(step: Observable[ev.Event], then: Then) -> Observable[ev.Event]:
    """Pass a step's events on, and then those of `then(last)`, if it gives any.

    `last` is the event that ended the response, or that began or ended the batch. A step that failed or was stopped has
    none. `Feedback` from an earlier stage comes last, so the order of the two stages does not matter.
    """
    return staged(step, _AfterStep, then)


class _AfterStep(Link[ev.Event, ev.Event]):
    stays_on_loop = True

    _last: ev.Event | None = None
    _feedback: tuple[ev.Feedback, ...] = ()

    def __init__(self, step: Observable[ev.Event], then: Then) -> None:
        super().__init__(step)
        self._then = then

    def on_next(self, event: ev.Event, /) -> None:
        if type(event) in _ENDINGS:
            self._last = event
        elif type(event) in _NO_ENDINGS:
            self._last = None
        elif type(event) is ev.Feedback and self._last is not None:
            self._feedback += (event,)
            return
        self.emit(event)

    def on_completed(self) -> None:
        if self._last is not None and (more := self._then(self._last)) is not None:
            self.follow(more, self.emit, self._finish)
        else:
            self._finish()

    def _finish(self) -> None:
        for event in self._feedback:
            self.emit(event)
        self.complete()
