"""The operator that gives a run's text piece by piece."""

from collections.abc import Callable
from typing import Any

from reactivex import Observable

from golato_rx.reactive.link import Link, linked
from golato_rx.state.one_run import one_run
from golato_rx.values import events as ev
from golato_rx.values.results import Result


def deltas() -> Callable[[Observable[ev.Event | Result[Any]]], Observable[str]]:
    """Emit each new piece of the text of a run's responses. Thinking and inner runs are left out.

    A piece cannot be taken back. Where a response may be discarded after it has shown text, use `text`.
    """
    return lambda run: linked(_Deltas, one_run(run))


class NewText:
    """Finds the text that each event adds. That is a delta, or what an end event has beyond the deltas before it."""

    def __init__(self) -> None:
        self._pieces: list[str] = []  # The text of the current response.
        self._part_start = 0  # Where in that list its current part begins.

    def in_event(self, event: object) -> str:
        """Take the next event, and return its new text, which is mostly none."""
        match event:
            case ev.TextDelta():
                self._pieces.append(event.delta)
                return event.delta
            case ev.TextEnd():
                return self._rest_of(event.final, self._part_start)
            case ev.StepComplete():
                return self._rest_of(event.message.text, 0)
            case ev.StepStart():
                self._pieces, self._part_start = [], 0
        return ""

    def _rest_of(self, whole: str, start: int) -> str:
        given = "".join(self._pieces[start:])
        rest = whole[len(given) :] if whole.startswith(given) else ""
        self._pieces.append(rest)
        self._part_start = len(self._pieces)
        return rest


class _Deltas(Link[ev.Event | Result[Any], str]):
    def begin(self) -> None:
        self._text = NewText()
        super().begin()

    def on_next(self, event: ev.Event | Result[Any], /) -> None:
        if piece := self._text.in_event(event):
            self.emit(piece)
