"""Refusing the merged events of overlapping runs, whose fold would mix their text and miscount their tokens."""

from typing import Any, TypeVar

from reactivex import Observable

from golato_rx.reactive.link import Link, linked
from golato_rx.values import events as ev
from golato_rx.values.errors import OptionsError

T = TypeVar("T")

_WATCHED = frozenset(
    {
        *(ev.RunStart, ev.StepRequest, ev.StepStart, ev.StepComplete, ev.AttemptDiscarded, ev.Failed),
        *(ev.ToolResultsStart, ev.ToolResultsComplete),
    }
)
_OVERLAP = (
    "these are the events of runs that overlap, and this operator reads one run at a time: "
    "pipe each run through gx.nested(name) before you merge them, or merge their results"
)


def one_run(events: Observable[T], *, stays_on_loop: bool = False) -> Observable[T]:
    """Pass the events on, but fail with an `OptionsError` once they show that two runs overlap."""
    return linked(_OneRun, events, stays_on_loop)


def is_overlap(error: Exception) -> bool:
    """Whether this is the error that `one_run` fails with."""
    return isinstance(error, OptionsError) and str(error) == _OVERLAP


class _OneRun(Link[Any, Any]):
    def __init__(self, events: Observable[Any], stays_on_loop: bool) -> None:
        super().__init__(events)
        self.stays_on_loop = stays_on_loop
        self._check = OverlapCheck()

    def on_next(self, event: ev.Event, /) -> None:
        if type(event) in _WATCHED:
            self.run_safely(self._check.add, event)
        self.emit(event)


class OverlapCheck:
    """A run may take the place of an unfinished one, as under `switch_latest`. They overlap only if both go on."""

    def __init__(self) -> None:
        self._runs = self._step = 0
        self._is_answered = False  # Whether the last request has its whole response.
        self._open: str | None = None  # The id of the response or the batch that is under way.
        self._replaced: set[str | None] = set()  # The ids of those that another took the place of.

    def add(self, event: ev.Event) -> None:
        """Take the next event, and raise an `OptionsError` if it shows an overlap."""
        if type(event) in _WATCHED and self._shows_overlap(event):
            raise OptionsError(_OVERLAP)

    def _shows_overlap(self, event: ev.Event) -> bool:
        follows_a_run, was_open, self._open = self._runs > 1, self._open, None
        was_answered, self._is_answered = self._is_answered, False
        match event:
            case ev.RunStart():
                self._runs, self._step = self._runs + 1, 0
                self._replaced.add(was_open)
            case ev.StepRequest():
                last, self._step = self._step, event.number
                return follows_a_run and (was_open is not None or (was_answered and event.number <= last))
            case ev.StepStart() | ev.ToolResultsStart():
                self._open = event.id
                self._replaced.add(was_open)
                self._replaced.discard(event.id)
                return follows_a_run and (was_open is not None or (was_answered and type(event) is ev.StepStart))
            case ev.StepComplete() | ev.ToolResultsComplete():
                self._is_answered = True
                return event.message.id in self._replaced
        return False
