"""Operators that end a run from outside, and still give the events that close it properly."""

from reactivex import Observable

from golato_rx.loop.step import Stage
from golato_rx.reactive.link import Link, either, link_to, linked
from golato_rx.state.guard import Guard
from golato_rx.values.checks import check_number, require
from golato_rx.values.errors import GolatoError, TimedOut
from golato_rx.values.events import Event


def interrupt_on(errors: Observable[GolatoError]) -> Stage:
    """Cancel a run or a response at the first of `errors`, and fail with it, keeping what was shown and finished."""
    require(isinstance(errors, Observable), "errors", "an observable", errors)
    return lambda run: linked(lambda: _Interruptible(run, errors))


def deadline(seconds: float) -> Stage:
    """Cancel a run with `TimedOut` if it lasts `seconds` from the subscription. Its messages so far are kept."""
    check_number("deadline", seconds)
    return interrupt_on(linked(lambda: _Timer(seconds)))


class _Timer(Link[None, GolatoError]):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    def begin(self) -> None:
        message = f"the run passed its deadline of {self._seconds:g} s"
        self.after(self._seconds, lambda: self.emit(TimedOut(message, retryable=False)))


class _Interruptible(Guard[Event]):
    """Passes a run on until the first error comes. One that comes before the run has begun is acted on once it has."""

    confined = stays_on_loop = True

    _error: GolatoError | None = None

    def __init__(self, run: Observable[Event], errors: Observable[GolatoError]) -> None:
        super().__init__(run)
        self._errors = link_to(errors, stays_on_loop=True)

    def begin(self) -> None:
        self._errors.attach(self._signal, either(self._signal), self.scheduler)
        super().begin()
        self._act()

    def accept(self, event: Event) -> None:
        super().accept(event)
        self._act()

    def _act(self) -> None:
        if self._error is not None:
            self.interrupt(self._error, at_once=False)  # One of our own events may have caused it.

    def _signal(self, error: object) -> None:
        if not isinstance(error, GolatoError):
            self.run_safely(self._refuse, error)
        else:
            self._error = self._error or error
            self.run_safely(self._act)

    def _refuse(self, error: object) -> None:
        require(isinstance(error, Exception), "an item of interrupt_on", "an error, such as gx.Aborted()", error)
        raise error  # type: ignore[misc]

    def release(self) -> None:
        super().release()
        self._errors.dispose()
