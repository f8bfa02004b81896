"""A run as a part of another's stream."""

from collections.abc import Callable
from typing import Any

from reactivex import Observable

from golato_rx.reactive.link import Link, linked
from golato_rx.readers.accumulate import with_result
from golato_rx.state.spending import NewSpending
from golato_rx.values.checks import require
from golato_rx.values.events import PART_EVENTS, Event, Nested, Spent
from golato_rx.values.messages import new_id


def nested(
    name: str, *, output: Any = None, id: str | None = None
) -> Callable[[Observable[Event]], Observable[Nested | Spent]]:
    """Wrap each event of a run in a `Nested`, and report its tokens as `Spent`. Such streams can be merged.

    The last `Nested` carries the run's `Result`, parsed as `output` if that is given, so a failed run's stream
    completes. Each subscription has a new id, unless `id` gives the one of an inner run that is being resumed.
    """
    require(isinstance(name, str) and name, "the name of an inner run", "text", name)
    require(isinstance(id, str | None), "id", "text", id)
    to_result: Callable[[Observable[Event]], Observable[Any]] = with_result(output)
    return lambda run: linked(_Nesting, to_result(run), name, id)


class _Nesting(Link[Any, Nested | Spent]):
    def __init__(self, events_and_result: Observable[Any], name: str, id: str | None) -> None:
        super().__init__(events_and_result)
        self._name, self._id = name, id or new_id("run")
        self._spending = NewSpending()

    def on_next(self, event: Any, /) -> None:
        # The tokens go first, so that they count even if the event makes a consumer cancel.
        if type(event) not in PART_EVENTS and (spent := self._spending.add(event)) is not None:
            self.emit(spent)
        self.emit(Nested(self._name, self._id, event))
