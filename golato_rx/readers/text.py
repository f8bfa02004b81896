"""The operator that gives snapshots of the answer's text as it grows."""

from collections.abc import Callable

from reactivex import Observable

from golato_rx.reactive.link import Link, linked
from golato_rx.state.one_run import one_run
from golato_rx.values import events as ev


def text() -> Callable[[Observable[ev.Event]], Observable[str]]:
    """Emit the current response's text so far. It restarts with each response, and a discarded one gives `""`."""
    return lambda run: linked(lambda: _Snapshots(one_run(run)))


class _Snapshots(Link[ev.Event, str]):
    _ended_parts = ""
    _shown = ""

    def on_next(self, event: ev.Event, /) -> None:
        if isinstance(event, ev.TextDelta):
            self._show(self._ended_parts + event.accumulated)
        elif isinstance(event, ev.TextEnd):
            self._ended_parts += event.final
            self._show(self._ended_parts)
        elif isinstance(event, ev.StepStart):
            self._ended_parts = ""
        elif isinstance(event, ev.AttemptDiscarded) and event.shown:
            self._show("")
        elif isinstance(event, ev.StepComplete) and not event.message.tool_calls:
            self._show(event.message.text)

    def _show(self, snapshot: str) -> None:
        if snapshot != self._shown:
            self._shown = snapshot
            self.emit(snapshot)
