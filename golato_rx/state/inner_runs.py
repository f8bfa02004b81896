"""The inner runs that have begun and not ended, so that each can be given its `Result` when a stream is cut."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from golato_rx.values.errors import Aborted, GolatoError
from golato_rx.values.events import Nested
from golato_rx.values.results import Err, Ok

if TYPE_CHECKING:
    from golato_rx.state.run_state import RunState

_RESULTS = frozenset({Ok, Err})


class InnerRuns:
    """Keeps the events of each open inner run. They are folded only if it is cut, which is rare."""

    __slots__ = ("_open",)

    def __init__(self) -> None:
        self._open: dict[str, list[Nested]] = {}

    def add(self, nested: Nested) -> None:
        if type(nested.event) in _RESULTS:
            self._open.pop(nested.id, None)
        elif nested.id in self._open:
            self._open[nested.id].append(nested)
        else:
            self._open[nested.id] = [nested]

    def closing(self, error: GolatoError, new_state: Callable[[], "RunState"]) -> Iterator[Nested]:
        """The events that end each open run as cancelled, because the run around it ends with `error`."""
        aborted = error if isinstance(error, Aborted) else Aborted("the run around it has ended")
        for id, events in list(self._open.items()):
            state, name = new_state(), events[0].name
            for each in events:
                if not isinstance(each.event, Ok | Err):
                    state.add(each.event)
            for event in () if state.failed else list(state.closing(aborted)):
                state.add(event)
                yield Nested(name, id, event)
            yield Nested(name, id, state.result())
