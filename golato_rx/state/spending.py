"""Turning a side call's usage into events for the run that made it."""

from collections.abc import Callable
from dataclasses import replace

from reactivex import Observable

from golato_rx.reactive.link import Link, linked
from golato_rx.state.ledger import UsageEntry, UsageLedger
from golato_rx.state.one_run import one_run
from golato_rx.values.events import PART_EVENTS, Event, Nested, Spent, StepStart
from golato_rx.values.messages import new_id


def spending() -> Callable[[Observable[Event]], Observable[Spent]]:
    """Emit a priced `Spent` for the new tokens in each usage report of a run or a response. Errors pass on."""
    return lambda events: linked(_Spending, one_run(events))


class NewSpending:
    """Works out what each event adds to the spending that has been reported so far.

    The id of each `Spent` is new, since a hand-written model may repeat its own. After a slash it ends in the id of
    the attempt that spent the tokens, by which a budget knows those that it has charged already.
    """

    def __init__(self) -> None:
        self._ledger = UsageLedger()
        self._told: dict[UsageEntry, Spent] = {}

    def add(self, event: Event) -> Spent | None:
        entry = None if type(event) is Nested else self._ledger.add(event)
        if entry is None or not entry.has_begun or isinstance(event, StepStart):
            return None
        before = self._told.get(entry)
        id = before.id if before else f"{new_id('spent')}/{(entry.id or '').rpartition('/')[2]}"
        now = self._told[entry] = replace(self._ledger.priced(entry).as_spent(), id=id)
        if before is None or now == before:
            return None if before else now
        cost = None if now.cost is None else now.cost - (before.cost or 0)
        return replace(now, usage=now.usage - before.usage, cost=cost)


class _Spending(Link[Event, Spent]):
    def __init__(self, events: Observable[Event]) -> None:
        super().__init__(events)
        self._spending = NewSpending()

    def on_next(self, event: Event, /) -> None:
        if type(event) not in PART_EVENTS and (spent := self._spending.add(event)) is not None:
            self.emit(spent)
