"""The operator that sums up each attempt, for metrics."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from reactivex import Observable

from golato_rx.reactive.link import Link, linked
from golato_rx.state.ledger import UsageEntry, UsageLedger
from golato_rx.state.one_run import one_run
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted, GolatoError
from golato_rx.values.results import Err, Ok, Result
from golato_rx.values.tally import Tally
from golato_rx.values.usage import Usage


@dataclass(frozen=True, slots=True)
class AttemptSummary:
    """One request to one model, after it has ended. `error` is that attempt's own, or `None` if it succeeded.

    `first_token` is the seconds until its first content, or `None` if it showed none. `seconds` is its whole time.
    `cost` is in dollars, or `None` if that is not known.
    """

    model: str
    service: str | None
    error: GolatoError | None
    first_token: float | None
    seconds: float
    usage: Usage | None
    cost: Decimal | None


def attempts() -> Callable[[Observable[ev.Event | Result[Any]]], Observable[AttemptSummary]]:
    """Emit an `AttemptSummary` as each attempt of one run or one model ends, also those of its inner runs.

    Times are measured when the events reach this operator. It completes even if the run fails, so the streams of many
    runs can be merged.
    """
    return lambda run: linked(_Summarizing, one_run(run))


@dataclass(slots=True)
class _Timing:
    """What the run's ledger does not keep of an attempt in flight."""

    service: str | None
    started: float
    first_token: float | None = None


class _Summarizing(Link[Any, AttemptSummary]):
    def begin(self) -> None:
        self._run = _AttemptsOfRun()
        super().begin()

    def on_next(self, event: Any, /) -> None:
        for summary in self._run.add(event, self.clock):
            self.emit(summary)

    def on_error(self, error: Exception) -> None:
        if not isinstance(error, GolatoError):
            return self.fail(error)
        for summary in self._run.end_all(error, self.clock()):
            self.emit(summary)
        return self.complete()


class _AttemptsOfRun:
    """The attempts in flight of one run, and those of its inner runs. Each method gives the ones that it has ended."""

    def __init__(self) -> None:
        self._ledger = UsageLedger()
        self._in_flight: dict[UsageEntry, _Timing] = {}
        self._inner: defaultdict[str, _AttemptsOfRun] = defaultdict(_AttemptsOfRun)

    def add(self, event: Any, clock: Callable[[], float]) -> Sequence[AttemptSummary]:
        if type(event) in ev.PART_EVENTS:
            timing = self._ledger.answering and self._in_flight.get(self._ledger.answering)
            if timing and timing.first_token is None:
                timing.first_token = clock() - timing.started
            return ()
        if type(event) is ev.Nested:
            ended = self._inner[event.id].add(event.event, clock)
            if isinstance(event.event, Ok | Err):
                del self._inner[event.id]
            return ended
        if isinstance(event, ev.RunStart):  # In `converse` runs follow each other, so forget the last one.
            self._ledger = UsageLedger()
        attempt = self._ledger.add(event)
        match event:
            case ev.AttemptStart() | ev.StepStart() if attempt:  # A hand-written model may begin with the second.
                service = event.info.service if isinstance(event, ev.AttemptStart) else None
                self._in_flight.setdefault(attempt, _Timing(service, clock()))
            case ev.AttemptDiscarded() if attempt:
                return self._end(attempt, event.error, clock())
            case ev.StepComplete() if attempt:
                return self._end(attempt, None, clock()) + self.end_all(Aborted("another attempt answered"), clock())
            case ev.Failed():
                return self.end_all(event.own_error, clock())
            case ev.Stopped():
                return self.end_all(Aborted(f"stopped: {event.reason}"), clock())
        return ()

    def end_all(self, error: GolatoError, now: float) -> list[AttemptSummary]:
        """End the run's own attempts. An inner run ends by its own events."""
        return [summary for attempt in list(self._in_flight) for summary in self._end(attempt, error, now)]

    def _end(self, attempt: UsageEntry, error: GolatoError | None, now: float) -> list[AttemptSummary]:
        if (timing := self._in_flight.pop(attempt, None)) is None:
            return []
        seconds, cost = now - timing.started, Tally([attempt.as_spent()] if attempt.has_begun else []).cost
        return [AttemptSummary(attempt.model, timing.service, error, timing.first_token, seconds, attempt.usage, cost)]
