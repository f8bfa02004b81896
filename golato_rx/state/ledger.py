"""Counting which requests were made and what each used. Several events report on one attempt, which counts once."""

from dataclasses import dataclass, replace
from decimal import Decimal

from golato_rx.values import events as ev
from golato_rx.values.price import ListPrice, Price
from golato_rx.values.usage import NO_USAGE, Usage, charge


@dataclass(slots=True, eq=False)
class UsageEntry:
    """What one attempt or side call has used. It is paid for once it `has_begun`."""

    id: str | None
    model: str
    price: Price | ListPrice | None = None
    time: float | None = None
    usage: Usage | None = None
    cost: Decimal | None = None
    response_model: str | None = None
    has_begun: bool = False

    def as_spent(self) -> ev.Spent:
        usage, model = self.usage or NO_USAGE, self.response_model
        return ev.Spent(
            self.model, usage, price=self.price, cost=self.cost, time=self.time, response_model=model, id=self.id
        )


class UsageLedger:
    """The fold of a run's reports: an entry for each attempt and side call, and their total `usage`."""

    __slots__ = ("_by_id", "_last_priced", "answering", "entries", "open", "usage")

    def __init__(self) -> None:
        self.entries: list[UsageEntry] = []
        self.open: list[UsageEntry] = []  # The attempts in flight.
        self.answering: UsageEntry | None = None  # The one whose `StepStart` has come.
        self.usage: Usage | None = None
        self._by_id: dict[str | None, UsageEntry] = {}
        self._last_priced: dict[str, UsageEntry] = {}  # By model.

    def add(self, event: ev.Event) -> UsageEntry | None:
        """Take an event, and give the entry that it is about, if any."""
        entry: UsageEntry | None = None
        if type(event) is ev.AttemptStart:
            entry = self._enter(UsageEntry(event.id, event.info.name, event.info.price, event.time), is_open=True)
        elif type(event) is ev.StepStart:
            entry = self._find(event.id, event.model) or self._enter(UsageEntry(event.id, event.model), is_open=True)
            entry.has_begun, self.answering = True, entry
        elif type(event) is ev.UsageReported:
            entry = self._by_id.get(event.id) or self._enter(UsageEntry(event.id, event.model), is_open=True)
            self._set_usage(entry, event.usage)
            entry.cost = entry.cost if event.cost is None else event.cost
        elif type(event) is ev.StepComplete or type(event) is ev.Failed:
            if (message := event.message) is not None:
                entry = self.answering or self._find(message.id, message.model)
                entry = entry or self._enter(UsageEntry(message.id, message.model))
                self._set_usage(entry, (event.usage if type(event) is ev.StepComplete else None) or message.usage)
                entry.has_begun, entry.response_model = True, message.response_model
            self.open, self.answering = [], None
        elif type(event) is ev.AttemptDiscarded:
            entry = self._discard(event)
        elif type(event) is ev.Spent:
            entry = self._spend(event)
        return entry

    @property
    def usage_by_model(self) -> dict[str, Usage]:
        by_model: dict[str, Usage] = {}
        for entry in self.entries:
            charge(by_model, entry.model, entry.usage)
        return by_model

    @property
    def spent(self) -> tuple[ev.Spent, ...]:
        """A `Spent` for each entry that began."""
        return tuple([self.priced(each).as_spent() for each in self.entries if each.has_begun])

    def priced(self, entry: UsageEntry) -> UsageEntry:
        """Give an entry with no price that of this run's last request to a model of the same name."""
        known = self._last_priced.get(entry.model) if entry.price is None and entry.time is None else None
        return entry if known is None else replace(entry, price=known.price, time=known.time)

    def _enter(self, entry: UsageEntry, is_open: bool = False) -> UsageEntry:
        self.entries.append(entry)
        if entry.price is not None:
            self._last_priced[entry.model] = entry
        if entry.id is not None:
            self._by_id[entry.id] = entry
        if is_open:
            self.open.append(entry)
        return entry

    def _find(self, id: str | None, model: str | None) -> UsageEntry | None:
        """Find an attempt in flight by its id, or else by its model, since a flow may have given it another id."""
        if (entry := self._by_id.get(id)) in self.open:
            return entry
        return next((each for each in self.open if each.model == model), None)

    def _set_usage(self, entry: UsageEntry, usage: Usage | None) -> None:
        if usage is not None and usage is not entry.usage:
            more = usage if entry.usage is None else usage - entry.usage
            self.usage = more if self.usage is None else self.usage + more
            entry.usage, entry.has_begun = usage, True

    def _discard(self, event: ev.AttemptDiscarded) -> UsageEntry | None:
        entry = self._by_id.get(event.id) or self.answering
        if entry is None and event.usage is not None:
            entry = self._find(None, event.model) or self._enter(UsageEntry(event.id, event.model or ""))
        if entry is not None:
            self._set_usage(entry, event.usage)
            self.open = [each for each in self.open if each is not entry]
        self.answering = None
        return entry

    def _spend(self, event: ev.Spent) -> UsageEntry:
        entry = self._by_id.get(event.id) or self._enter(UsageEntry(event.id, event.model, event.price, event.time))
        entry.has_begun, entry.response_model = True, event.response_model or entry.response_model
        if event.usage != NO_USAGE:
            self._set_usage(entry, event.usage + (entry.usage or NO_USAGE))
        if event.cost is not None:
            entry.cost = event.cost + (entry.cost or 0)
        return entry
